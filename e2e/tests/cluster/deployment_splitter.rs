use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Member, Release, condition, ensure_eq,
    scenarios::deployment_splitter::{self as scenario, EXAMPLE, MEMBERS, SPLIT, SYNC_TARGET, WEB},
    text,
};
use quintet::kinds::{DEPLOYMENT, SECRET};
use serde_json::json;

pub async fn core_job() -> Result<()> {
    let (plane, mut members) =
        tokio::try_join!(ControlPlane::start(), futures::future::try_join_all(MEMBERS.map(Member::local)))?;
    let hub = &plane.api;
    let release = Release::install(&plane, "deployment-splitter", json!({})).await?;
    let mut replica = release.run(&plane).await?;
    scenario::core_job(hub, &members).await?;

    // A restart moves nothing, and a new image reaches every member, even beside one that is stuck in deletion.
    let stuck = json!({"finalizers": ["example.com/theirs"], "annotations": {"quintet.dev/namespaces": "apps"}});
    let uid = members[0].api.get(DEPLOYMENT, WEB).await?["metadata"]["uid"].take();
    replica.process.terminate().await?;
    hub.put(SYNC_TARGET, "stuck", json!({"metadata": stuck, "spec": {}})).await?;
    hub.patch_status(SYNC_TARGET, "stuck", hub.get(SYNC_TARGET, "east").await?["status"].take()).await?;
    hub.delete(SYNC_TARGET, "stuck").await?;
    let _replica = release.run(&plane).await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2").await?;
    for (member, share) in members.iter().zip([8, 4, 4]) {
        let updated =
            |copy: &serde_json::Value| copy["spec"]["template"]["spec"]["containers"][0]["image"] == "localhost/web:2";
        ensure_eq!(member.api.until(DEPLOYMENT, WEB, "is updated", updated).await?["spec"]["replicas"], share);
    }
    ensure_eq!(members[0].api.get(DEPLOYMENT, WEB).await?["metadata"]["uid"], uid);

    // Deletion removes the copies, and waits for a member that is down until it is given up.
    members.pop();
    hub.annotate(SYNC_TARGET, "west", "probe", Some("now")).await?;
    hub.until_reason(SYNC_TARGET, "west", "Unreachable").await?;
    hub.delete(SPLIT, WEB).await?;
    hub.until_reason(SPLIT, WEB, "MemberUnreachable").await?;
    members[0].api.ensure_absent(DEPLOYMENT, WEB).await?;
    hub.delete(SYNC_TARGET, "west").await?;
    hub.until_gone(SPLIT, WEB).await
}

pub async fn bad_input_is_explained_on_the_object() -> Result<()> {
    let (plane, member) = tokio::try_join!(ControlPlane::start(), Member::local("east"))?;
    let hub = &plane.api;
    let _replica = Release::install(&plane, "deployment-splitter", json!({})).await?.run(&plane).await?;
    scenario::join(hub, &member).await?;
    for namespace in ["apps", "not-granted"] {
        hub.namespace(namespace).await?;
    }

    hub.apply("not-granted", EXAMPLE).await?;
    hub.until_reason(SPLIT, "not-granted/web", "NoEligibleTarget").await?;

    let (template, _) = EXAMPLE.split_once("---").unwrap_or_default();
    member.api.apply("apps", template).await?;
    hub.apply("apps", EXAMPLE).await?;
    ensure_eq!(hub.until_reason(SPLIT, WEB, "NameTaken").await?["status"]["summary"], "east=0");
    ensure_eq!(member.api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);

    hub.patch(SPLIT, WEB, json!({"spec": {"targets": [{"weight": 1}]}})).await?;
    ensure_eq!(condition(&hub.until_reason(SPLIT, WEB, "InvalidSpec").await?, "Stalled")["status"], "True");

    hub.patch(SPLIT, WEB, json!({"spec": {"templateRef": {"name": "absent"}}})).await?;
    hub.until_reason(SPLIT, WEB, "TemplateNotFound").await?;

    let kubeconfig = member.kubeconfig.replace(r#""token":"#, r#""tokenFile":"#);
    hub.put(SECRET, "quintet/east-kubeconfig", json!({"stringData": {"value": kubeconfig}})).await?;
    let target = hub.until_reason(SYNC_TARGET, "east", "InvalidKubeconfig").await?;
    ensure!(text(&condition(&target, "Ready")["message"]).contains("tokenFile"), "{target}");
    Ok(())
}

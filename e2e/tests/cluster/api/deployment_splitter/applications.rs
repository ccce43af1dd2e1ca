//! Whole applications: what follows a template, groups, overrides and the conversion.

use std::cell::Cell;

use anyhow::{Result, ensure};
use e2e::{
    Api, Kubelet, ThirdParty, condition, ensure_eq, eventually,
    scenarios::deployment_splitter::{SPLIT, SYNC_TARGET, WEB},
    text,
};
use quintet::meta::kinds::{
    AUTOSCALER, CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, INGRESS, NETWORK_POLICY,
    PERSISTENT_VOLUME_CLAIM, SERVICE,
};
use serde_json::{Value, json};

use super::fleet::{
    Fleet, SETTINGS, deploy, image, placement, pod_names, refusal, template, until_message,
    while_running, with_settings,
};

const APPLICATION: &str = include_str!("web.yaml");
const OVERRIDES: &str = include_str!("../../../../../examples/deployment-splitter-overrides.yaml");

async fn until_copied(member: &Api, expected: &str) -> Result<()> {
    let kinds = "services,ingresses,httproutes,poddisruptionbudgets,networkpolicies,roles,rolebindings,persistentvolumeclaims";
    eventually(&format!("the member has {expected}"), async || {
        let listed = member
            .kubectl(&format!(
                "-n apps get {kinds} -l quintet.dev/managed-by -o json"
            ))
            .await?;
        let listed: Value = serde_json::from_str(&listed)?;
        let names = listed["items"].as_array().into_iter().flatten();
        let names = names.map(|item| {
            format!(
                "{}/{}",
                text(&item["kind"]),
                text(&item["metadata"]["name"])
            )
        });
        ensure_eq!(names.collect::<Vec<_>>().join(" "), expected);
        Ok(())
    })
    .await
}

fn service(app: &str) -> Value {
    json!({"spec": {"selector": {"app": app}, "ports": [{"port": 80}]}})
}

pub async fn what_belongs_to_a_template_follows_it_and_what_a_member_has_stays_its_own()
-> Result<()> {
    let mut fleet = Fleet::unjoined(2, json!({"copyRoles": true})).await?;
    let hub = &fleet.hub.clone();
    let [east, north] = [0, 1].map(|index| fleet.members[index].api.clone());
    for api in [hub, &east, &north] {
        ThirdParty::GATEWAY_API.install(api).await?;
    }
    for name in ["east", "north"] {
        fleet.join(name, "--namespaces apps --copy-roles").await?;
    }
    let mut squatter = service("squatter");
    squatter["spec"]["type"] = "NodePort".into();
    squatter["spec"]["ports"][0]["nodePort"] = 30080.into();
    east.put(SERVICE, "apps/squatter", squatter).await?;
    north.put(SERVICE, WEB, service("theirs")).await?;

    hub.apply("apps", APPLICATION).await?;
    let split = json!({"templateRef": {"name": "web"}, "replicas": 4, "copyRoles": true});
    hub.put(SPLIT, WEB, json!({"spec": split})).await?;
    let but_the_service = "Ingress/web HTTPRoute/web PodDisruptionBudget/web NetworkPolicy/deny-all Role/reader RoleBinding/reader PersistentVolumeClaim/data";
    let everything = format!("Service/web {but_the_service}");
    until_copied(&east, &everything).await?;
    until_copied(&north, but_the_service).await?;
    let split = hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(
        placement(&split, "north")["membersOwn"],
        json!(["Service/web"])
    );
    ensure_eq!(
        north.get(SERVICE, WEB).await?["spec"]["selector"]["app"],
        "theirs"
    );
    ensure_eq!(
        east.get(DISRUPTION_BUDGET, WEB).await?["spec"]["minAvailable"],
        1
    );
    ensure_eq!(
        east.get(INGRESS, WEB).await?["metadata"]["annotations"]["example.com/timeout"],
        "5s"
    );
    east.kubectl("-n apps auth can-i get leases --as system:serviceaccount:apps:web")
        .await?;

    // A restart is not taken for news.
    fleet.restart().await?;
    fleet.change(json!({"failback": true})).await?;
    let restarted = hub.until_reason(SPLIT, WEB, "Available").await?;
    let since = |split: &Value| condition(split, "Ready")["lastTransitionTime"].clone();
    ensure_eq!(since(&restarted), since(&split));

    // The member's address and node port outlast a change on the hub, and a replacement there.
    let allocated = |service: &Value| {
        (
            service["spec"]["clusterIP"].clone(),
            service["spec"]["ports"][0]["nodePort"].clone(),
        )
    };
    let before = allocated(&east.get(SERVICE, WEB).await?);
    hub.delete(SERVICE, WEB).await?;
    fleet.change(json!({"failback": null})).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    hub.apply(
        "apps",
        &APPLICATION.replace("port: 80, nodePort", "port: 81, nodePort"),
    )
    .await?;
    let after = east
        .until(SERVICE, WEB, "has the new port", |it| {
            it["spec"]["ports"][0]["port"] == 81
        })
        .await?;
    ensure_eq!(allocated(&after), before);

    east.patch(
        NETWORK_POLICY,
        "apps/deny-all",
        json!({"spec": {"ingress": [{}]}}),
    )
    .await?;
    east.until(NETWORK_POLICY, "apps/deny-all", "is repaired", |it| {
        it["spec"]["ingress"].is_null()
    })
    .await?;
    north.delete(SERVICE, WEB).await?;
    until_copied(&north, &everything).await?;

    // They also outlast a scale to zero. But they go with the member's SyncTarget.
    fleet.change(json!({"replicas": 0})).await?;
    let routes = "Service/web Ingress/web HTTPRoute/web PersistentVolumeClaim/data";
    until_copied(&east, routes).await?;
    until_copied(&north, routes).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    hub.delete(SYNC_TARGET, "north").await?;
    until_copied(&north, "PersistentVolumeClaim/data").await?;
    fleet.change(json!({"replicas": 1})).await?;
    until_copied(&east, &everything).await?;
    ensure_eq!(allocated(&east.get(SERVICE, WEB).await?), before);

    hub.delete(SPLIT, WEB).await?;
    hub.until_gone(SPLIT, WEB).await?;
    until_copied(&east, "PersistentVolumeClaim/data").await?;
    let claim = east.get(PERSISTENT_VOLUME_CLAIM, "apps/data").await?;
    ensure!(
        claim["metadata"]["deletionTimestamp"].is_null() && claim["spec"]["volumeName"].is_null(),
        "{claim}"
    );
    Ok(())
}

pub async fn a_member_with_the_released_rights_keeps_working_until_join_gives_it_the_rest()
-> Result<()> {
    let mut fleet = Fleet::start(1, json!({})).await?;
    let hub = &fleet.hub.clone();
    let east = &fleet.members[0].api.clone();
    let write = ["get", "list", "watch", "create", "patch", "delete"];
    let released = json!([
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": write},
        {"apiGroups": [""], "resources": ["configmaps", "serviceaccounts"], "verbs": write},
        {"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
    ]);
    east.patch(CLUSTER_ROLE, "quintet-copies", json!({"rules": released}))
        .await?;
    fleet.restart().await?;
    hub.put(SERVICE, WEB, service("web")).await?;
    hub.put(
        SERVICE,
        "apps/database",
        json!({"spec": {"type": "ExternalName", "externalName": "db.example.com"}}),
    )
    .await?;
    let mut hidden = service("web");
    hidden["metadata"] = json!({"annotations": {"quintet.dev/hub-only": "true"}});
    hub.put(SERVICE, "apps/hidden", hidden).await?;
    deploy(
        hub,
        WEB,
        json!({}),
        json!({"include": [{"kind": "Service", "name": "database"}]}),
    )
    .await?;

    hub.until_reason(SPLIT, WEB, "Available").await?;
    until_message(
        hub,
        WEB,
        "east: MissingRights: it lacks the rights to copy Service/database and Service/web;",
    )
    .await?;
    let names_them = |target: &Value| {
        let message = text(&condition(target, "Permitted")["message"]);
        message.contains("networkpolicies.networking.k8s.io, services,")
            && message.contains(" in apps")
    };
    hub.until(SYNC_TARGET, "east", "names the rights", names_them)
        .await?;
    fleet
        .until_series(r#"quintet_member_permitted{member="east"} 0"#)
        .await?;

    let pods = pod_names(&fleet.members[0]).await?;
    fleet.join("east", "--namespaces apps").await?;
    east.until_exists(SERVICE, WEB).await?;
    east.until_exists(SERVICE, "apps/database").await?;
    hub.until(SPLIT, WEB, "lacks nothing", |split| {
        placement(split, "east")["reason"].is_null()
    })
    .await?;
    east.ensure_absent(SERVICE, "apps/hidden").await?;
    ensure_eq!(pod_names(&fleet.members[0]).await?, pods);
    Ok(())
}

pub async fn overrides_patch_their_members_and_one_that_does_not_apply_changes_nothing()
-> Result<()> {
    let fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub;
    let [east, north] = [0, 1].map(|index| fleet.members[index].api.clone());
    hub.patch(
        SYNC_TARGET,
        "east",
        json!({"metadata": {"labels": {"tier": null}}}),
    )
    .await?;
    hub.put(CONFIG_MAP, SETTINGS, json!({})).await?;
    deploy(hub, WEB, with_settings(), json!({"replicas": 0})).await?;
    deploy(hub, "apps/sharing", with_settings(), json!({"replicas": 2})).await?;
    hub.apply("apps", OVERRIDES).await?;
    fleet.until_summary("east=2 north=2").await?;
    for key in [WEB, "apps/sharing"] {
        hub.until_reason(SPLIT, key, "Available").await?;
    }
    for (member, expected, cache) in [
        (&east, "localhost/mirror/web:1", None),
        (&north, "localhost/web:1", Some("on")),
    ] {
        ensure_eq!(image(&member.get(DEPLOYMENT, WEB).await?), expected);
        ensure_eq!(
            member.get(CONFIG_MAP, SETTINGS).await?["data"]["cache"].as_str(),
            cache
        );
    }

    let before = east.get(DEPLOYMENT, WEB).await?["spec"]["template"].take();
    hub.apply(
        "apps",
        &OVERRIDES
            .replace("containers/0", "containers/1")
            .replace("replicas: 2", "replicas: 3"),
    )
    .await?;
    hub.kubectl("-n apps set image deployment/web web=localhost/web:2")
        .await?;
    let failure = refusal(fleet.cli("status web -n apps --wait").await)?;
    ensure!(
        failure.contains("OverrideFailed: east: spec.overrides[0]: it does not apply"),
        "{failure}"
    );
    north
        .until(DEPLOYMENT, WEB, "has the new image", |copy| {
            image(copy) == "localhost/web:2"
        })
        .await?;
    let copy = east
        .until(DEPLOYMENT, WEB, "is scaled", |copy| {
            copy["spec"]["replicas"] == 3
        })
        .await?;
    ensure_eq!(copy["spec"]["template"], before);

    hub.apply(
        "apps",
        &OVERRIDES
            .replace("op: replace", "op: add")
            .replace("0/image", "0/imgae"),
    )
    .await?;
    let failure = refusal(fleet.cli("status split/web -n apps --wait").await)?;
    ensure!(
        failure.contains("Rejected: east") && failure.contains("imgae"),
        "{failure}"
    );
    Ok(())
}

pub async fn a_running_application_is_converted_with_no_dip_and_then_moves_as_one() -> Result<()> {
    let mut fleet = Fleet::start(2, json!({})).await?;
    let hub = &fleet.hub.clone();
    fleet.plane.run_controllers("deployment,replicaset")?;
    let _kubelet = Kubelet::start(hub);
    hub.apply("apps", &template(3)).await?;
    hub.apply("apps", &template(1).replace("web", "cart"))
        .await?;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    hub.put(
        AUTOSCALER,
        WEB,
        json!({"spec": {"scaleTargetRef": target, "maxReplicas": 5}}),
    )
    .await?;
    for name in ["web", "cart"] {
        hub.kubectl(&format!("-n apps rollout status deployment/{name}"))
            .await?;
    }

    hub.put(SERVICE, "apps/db", service("db")).await?;
    let failure = refusal(fleet.cli("convert --all -n apps").await)?;
    ensure!(
        failure.contains("the members would lack Service db"),
        "{failure}"
    );
    hub.delete(SERVICE, "apps/db").await?;
    hub.put(
        SERVICE,
        "apps/mail",
        json!({"spec": {"type": "ExternalName", "externalName": "mail.example.com"}}),
    )
    .await?;

    let printed = fleet.cli("convert --all -n apps --print").await?;
    hub.ensure_absent(SPLIT, WEB).await?;
    ensure!(
        printed.contains("set replicas: 0 in: cart, web"),
        "{printed}"
    );
    let mut apis = vec![hub.clone()];
    apis.extend(fleet.members.iter().map(|member| member.api.clone()));
    let convert = async {
        // While the members cannot run the pods, the hub's are left alone.
        fleet.members.iter().for_each(|member| member.set_room(0));
        let failure = refusal(fleet.cli("convert deploy/cart -n apps --timeout 1s").await)?;
        ensure!(failure.contains("The hub's pods still run"), "{failure}");
        for member in &fleet.members {
            member.set_room(usize::MAX);
            member.api.kubectl("-n apps delete pods --all").await?;
        }
        fleet.cli("convert --all -n apps").await?;
        hub.until(DEPLOYMENT, WEB, "has no pods", |it| {
            it["status"]["replicas"].is_null()
        })
        .await
        .map(drop)
    };
    while_running(&Cell::new(4), &apis, convert).await?;
    for split in e2e::chart::objects_in(&printed)? {
        let key = format!("apps/{}", text(&split["metadata"]["name"]));
        ensure_eq!(hub.get(SPLIT, &key).await?["spec"], split["spec"]);
    }
    fleet.members[0].api.get(SERVICE, "apps/mail").await?;
    ensure_eq!(
        hub.get(SPLIT, WEB).await?["spec"]["autoscaling"]["maxReplicas"],
        5
    );
    ensure_eq!(
        hub.get(SPLIT, "apps/cart").await?["status"]["summary"],
        "east=1 north=1"
    );

    hub.patch(
        SPLIT,
        "apps/cart",
        json!({"spec": {"targets": [{"name": "north"}]}}),
    )
    .await?;
    for key in [WEB, "apps/cart"] {
        fleet.members[0].api.until_gone(DEPLOYMENT, key).await?;
    }
    until_message(hub, WEB, "3 replicas are available; east: ExcludedByGroup")
        .await
        .map(drop)
}

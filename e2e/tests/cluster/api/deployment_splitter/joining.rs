//! `join` and `unjoin`, the members' credentials, and ClusterProfiles.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ControlPlane, Member, ThirdParty,
    chart::objects_in,
    condition, ensure_eq, eventually,
    scenarios::deployment_splitter::{self as scenario, SPLIT, SYNC_TARGET, WEB},
    text,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, NAMESPACE, SECRET, SERVICE},
};
use serde_json::{Value, json};

use super::fleet::{Fleet, deploy, never_below, refusal};

const BY_HAND: &str = include_str!("../../../../../examples/deployment-splitter-member.yaml");
const PROFILE: Kind = Kind::new(
    "multicluster.x-k8s.io/v1alpha1",
    "ClusterProfile",
    "clusterprofiles",
);

/// Each right in the ClusterRole whose name ends in `-copies`.
fn rights_for_copies(manifests: &str) -> Result<BTreeSet<String>> {
    let is_it = |object: &Value| {
        object["kind"] == "ClusterRole" && text(&object["metadata"]["name"]).ends_with("-copies")
    };
    let role = objects_in(manifests)?
        .into_iter()
        .find(is_it)
        .context("no such role")?;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        for resource in items(&rule["resources"]) {
            rights.extend(
                items(&rule["verbs"])
                    .iter()
                    .map(|verb| format!("{verb} {resource} {}", rule["apiGroups"])),
            );
        }
    }
    Ok(rights)
}

async fn made_by_join(member: &Api) -> Result<String> {
    member.kubectl("get -A -l quintet.dev/account -o name serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings").await
}

pub async fn join_gives_the_least_rights_and_only_adds_and_unjoin_drains_first() -> Result<()> {
    let fleet = Fleet::unjoined(2, json!({})).await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0].api;
    let printed = fleet
        .join("east", "--namespaces apps --print=member")
        .await?;
    ensure_eq!(rights_for_copies(&printed)?, rights_for_copies(BY_HAND)?);
    ensure_eq!(made_by_join(east).await?, "");
    hub.ensure_absent(SYNC_TARGET, "east").await?;
    east.apply("", &printed).await?;
    let from_git = made_by_join(east).await?;

    let joined = fleet
        .join("east", "--namespaces apps --labels tier=edge")
        .await?;
    ensure_eq!(made_by_join(east).await?, from_git);
    let account = joined.trim().rsplit('/').next().unwrap_or_default();
    let may = async |action: &str| {
        let line =
            format!("auth can-i {action} --as system:serviceaccount:quintet-member:{account}");
        east.kubectl(&line).await.is_ok()
    };
    ensure!(may("create services -n apps").await, "it may not copy");
    for action in [
        "create deployments -n default",
        "get secrets -n apps",
        "create rolebindings -n apps",
        "delete persistentvolumeclaims -n apps",
        "create serviceaccounts/default --subresource=token -n quintet-member",
    ] {
        ensure!(!may(action).await, "it may {action}");
    }

    fleet.join("east", "--namespaces shop").await?;
    let target = hub.get(SYNC_TARGET, "east").await?["metadata"].take();
    ensure_eq!(
        [
            &target["annotations"]["quintet.dev/namespaces"],
            &target["labels"]["tier"]
        ],
        ["apps,shop", "edge"]
    );
    for (line, words) in [
        (
            "join east --member-context north --namespaces apps",
            "another CA",
        ),
        (
            "join itself --member-context test --namespaces apps",
            "the hub itself",
        ),
        ("unjoin east --member-context north", "lacks the account"),
    ] {
        let failure = refusal(fleet.cli(line).await)?;
        ensure!(failure.contains(words), "{failure}");
    }

    hub.put(
        SERVICE,
        WEB,
        json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
    )
    .await?;
    deploy(hub, WEB, json!({}), json!({"replicas": 4})).await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    let unjoin = async {
        let failure = refusal(
            fleet
                .cli("unjoin east --member-context east --timeout 2s")
                .await,
        )?;
        ensure!(failure.contains("it still runs apps/web"), "{failure}");
        fleet.join("north", "--namespaces apps").await?;
        hub.kubectl("wait synctarget/east --for=condition=Drained --timeout=2m")
            .await?;
        for kind in [DEPLOYMENT, SERVICE] {
            east.ensure_absent(kind, WEB).await?;
        }
        fleet
            .cli("unjoin east --member-context east")
            .await
            .map(drop)
    };
    never_below(4, &fleet.members, unjoin).await?;
    ensure_eq!(made_by_join(east).await?, "");
    hub.ensure_absent(SECRET, "quintet/east-kubeconfig").await?;
    east.until_gone(NAMESPACE, "quintet-member").await?;
    fleet.until_summary("north=4").await?;
    let failure = refusal(fleet.cli("unjoin east --member-context east").await)?;
    ensure!(failure.contains("there is no member east"), "{failure}");
    Ok(())
}

async fn expiry(hub: &Api, name: &str) -> Result<Timestamp> {
    Ok(text(&hub.get(SYNC_TARGET, name).await?["status"]["credentialExpiry"]).parse()?)
}

pub async fn a_joined_token_is_renewed_and_another_credentials_end_is_announced() -> Result<()> {
    let values = json!({"extraArgs": ["--token-renewal-period=2s"]});
    let mut fleet = Fleet::unjoined(0, values).await?;
    let hub = &fleet.hub.clone();
    let capped = ControlPlane::with_flags("--service-account-max-token-expiration=1h").await?;
    fleet.members.push(Member::on("east", capped)?);
    let east = &fleet.members[0].api.clone();
    fleet.join("east", "--namespaces apps").await?;
    let first = expiry(hub, "east").await?;
    ensure!(
        first <= Timestamp::now() + SignedDuration::from_hours(1),
        "{first}"
    );
    let until_renewed = async |after: Timestamp| {
        eventually("it is renewed", async || {
            let now = expiry(hub, "east").await?;
            ensure!(now > after, "it ends at {now}");
            Ok(now)
        })
        .await
    };
    let second = until_renewed(first).await?;
    // Only the stored token is left after this.
    fleet.restart().await?;
    until_renewed(second + SignedDuration::from_secs(3)).await?;

    east.kubectl("-n quintet-member delete roles -l quintet.dev/account")
        .await?;
    let gives = |reason: &'static str| {
        move |target: &Value| condition(target, "CredentialValid")["reason"] == reason
    };
    let target = hub
        .until(
            SYNC_TARGET,
            "east",
            "is not renewed",
            gives("RenewalFailed"),
        )
        .await?;
    ensure_eq!(condition(&target, "Ready")["status"], "True");

    let key = rcgen::KeyPair::generate()?;
    let mut parameters = rcgen::CertificateParams::default();
    let ends = Timestamp::now() + SignedDuration::from_hours(72);
    parameters.not_after = std::time::SystemTime::from(ends).into();
    let mut kubeconfig: Value = serde_json::from_str(&fleet.members[0].kubeconfig)?;
    kubeconfig["users"][0]["user"] = json!({
        "client-certificate-data": ByteString(parameters.self_signed(&key)?.pem().into()),
        "client-key-data": ByteString(key.serialize_pem().into()),
    });
    scenario::register(hub, "by-hand", &kubeconfig.to_string(), json!({})).await?;
    hub.until(SYNC_TARGET, "by-hand", "is about to end", gives("Expiring"))
        .await?;
    ensure_eq!(expiry(hub, "by-hand").await?.as_second(), ends.as_second());
    fleet
        .until_series(r#"quintet_member_credential_valid{member="by-hand"} 0"#)
        .await
}

pub async fn cluster_profiles_are_members_by_each_kind_of_access_provider() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let providers = folder.path().join("providers.json");
    let token = folder.path().join("token.json");
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [token]});
    std::fs::write(
        &providers,
        json!({"providers": [{"name": "cloud", "execConfig": exec}]}).to_string(),
    )?;
    let flag = format!("--clusterprofile-provider-file={}", providers.display());
    let fleet = Fleet::unjoined(
        1,
        json!({"clusterProfileNamespace": "quintet", "extraArgs": [flag]}),
    )
    .await?;
    let hub = &fleet.hub;
    let east = &fleet.members[0];
    ThirdParty::CLUSTER_INVENTORY.install(hub).await?;
    east.grant_apps().await?;
    let issued = east.api.token("quintet-member/hub").await?;
    let credential = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "status": {"token": issued}});
    std::fs::write(&token, credential.to_string())?;
    let mut kubeconfig: Value = serde_json::from_str(&east.kubeconfig)?;
    kubeconfig["users"][0]["user"]["token"] = issued.as_str().into();
    let data = json!({"token": format!("{issued}\n"), "config": kubeconfig.to_string()});
    hub.put(SECRET, "quintet/access", json!({"stringData": data}))
        .await?;

    let metadata =
        json!({"labels": {"tier": "edge"}, "annotations": {"quintet.dev/namespaces": "apps"}});
    let spec = json!({"clusterManager": {"name": "fleet"}});
    hub.put(PROFILE, "quintet/plain", json!({"spec": spec}))
        .await?;
    hub.put(
        PROFILE,
        "apps/elsewhere",
        json!({"metadata": metadata, "spec": spec}),
    )
    .await?;
    for (provider, settings) in [
        ("secretreader", json!({"clusterName": "access"})),
        (
            "kubeconfig-secretreader",
            json!({"name": "access", "key": "config"}),
        ),
        ("cloud", json!({})),
    ] {
        let key = format!("quintet/{provider}");
        hub.put(PROFILE, &key, json!({"metadata": metadata, "spec": spec}))
            .await?;
        hub.until_reason(SYNC_TARGET, provider, "NoKubeconfig")
            .await?;
        let mut cluster = kubeconfig["clusters"][0]["cluster"].clone();
        cluster["extensions"] =
            json!([{"name": "client.authentication.k8s.io/exec", "extension": settings}]);
        hub.patch_status(
            PROFILE,
            &key,
            json!({"accessProviders": [{"name": provider, "cluster": cluster}]}),
        )
        .await?;
        hub.until_reason(SYNC_TARGET, provider, "Connected").await?;
        if provider != "cloud" {
            hub.delete(PROFILE, &key).await?;
            hub.until_gone(SYNC_TARGET, provider).await?;
        }
    }
    let targets = json!([{"selector": {"matchLabels": {"tier": "edge"}}}]);
    deploy(
        hub,
        WEB,
        json!({}),
        json!({"replicas": 2, "targets": targets}),
    )
    .await?;
    fleet.until_summary("cloud=2").await?;
    hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(
        hub.kubectl("get synctargets -o jsonpath={.items[*].metadata.name}")
            .await?,
        "cloud"
    );
    Ok(())
}

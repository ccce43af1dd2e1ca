//! A replica of the controller's pool gets a volume, reports its phase, and is destroyed on deletion. Another
//! pool's is ignored.

use anyhow::Result;
use quintet::meta::Kind;
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, ensure_eq, text};

pub const REPLICA: Kind = Kind::new(
    "cstor.openebs.io/v1",
    "CStorVolumeReplica",
    "cstorvolumereplicas",
);
pub const EXAMPLE: &str = include_str!("../../../examples/cstor-replica.yaml");
pub const OWN_REPLICA: &str = "openebs/pvc-ours";

pub fn values(node: &str) -> Value {
    json!({
        "pool": {"node": node, "cspiId": "our-instance", "name": "pool"},
        "engine": {"image": Node::TESTBED, "socketFolder": "/run/quintet-engine"},
        "resyncInterval": 1,
    })
}

pub async fn until_phase(api: &Api, phase: &str) -> Result<Value> {
    let replica = api
        .until(REPLICA, OWN_REPLICA, &format!("is {phase}"), |replica| {
            replica["status"]["phase"] == phase
        })
        .await?;
    let status = &replica["status"];
    show(&format!(
        "phase {}, used {}  {}",
        text(&status["phase"]),
        text(&status["capacity"]["used"]),
        text(&status["message"])
    ));
    Ok(replica)
}

/// `engine` runs a command line of an engine that has the pool. `connect` plays the volume's target.
pub async fn core_job<Connection>(
    api: &Api,
    engine: impl AsyncFn(&str) -> Result<String>,
    connect: impl AsyncFnOnce() -> Result<Connection>,
) -> Result<()> {
    step("Create a replica of another pool, and one of this pool (the engine is a stand-in)");
    api.namespace("openebs").await?;
    api.apply(
        "openebs",
        &EXAMPLE
            .replace("pvc-ours", "pvc-theirs")
            .replace("our-instance", "other-instance"),
    )
    .await?;
    let theirs = api.get(REPLICA, "openebs/pvc-theirs").await?;
    api.apply("openebs", EXAMPLE).await?;
    until_phase(api, "Offline").await?;
    let volumes = engine("zfs list -Hp -o name,volsize,quorum cstor-pool/pvc-ours").await?;
    show(&volumes);
    ensure_eq!(volumes, "cstor-pool/pvc-ours\t5368709120\ton\n");

    step("The volume's target connects");
    let _connection = connect().await?;
    until_phase(api, "Healthy").await?;

    step("Delete this pool's replica");
    api.delete(REPLICA, OWN_REPLICA).await?;
    api.until_gone(REPLICA, OWN_REPLICA).await?;
    let volumes = engine("zfs list -H -r -o name cstor-pool").await?;
    show(&format!("zfs list shows only: {volumes}"));
    ensure_eq!(volumes, "cstor-pool\n");
    ensure_eq!(api.get(REPLICA, "openebs/pvc-theirs").await?, theirs);
    show(&format!(
        "pvc-theirs is untouched, still at resource version {}",
        text(&theirs["metadata"]["resourceVersion"])
    ));
    Ok(())
}

/// Runs a command line in the controller's pod.
pub async fn in_pod(api: &Api, line: &str) -> Result<String> {
    api.kubectl(&format!(
        "-n quintet exec deployment/cstor-replica -c controller -- {line}"
    ))
    .await
}

pub async fn on_node(node: &Node) -> Result<()> {
    let engine = async |line: &str| in_pod(&node.api, line).await;
    engine("zpool create cstor-pool").await?;
    core_job(&node.api, engine, async || {
        engine("zfs set standin:status=Healthy cstor-pool/pvc-ours").await
    })
    .await
}

/// The chart's other forms: a check of the pool that [`on_node`] has left, and an engine of its own for it.
pub async fn check_and_own_engine(node: &Node) -> Result<()> {
    let api = &node.api;
    let mut values = values(&node.name);
    in_pod(api, "zrepl --touch-lock").await?;
    node.uninstall("cstor-replica").await?;
    api.apply("openebs", EXAMPLE).await?;
    (values["checkOnly"], values["watchNamespaces"]) = (true.into(), json!(["openebs"]));
    node.install("cstor-replica", &values).await?;
    let verdicts = async |job: &str| {
        api.kubectl(&format!(
            "-n quintet wait job/{job} --for=condition=Complete --timeout=2m"
        ))
        .await?;
        api.kubectl(&format!("-n quintet logs job/{job} -c check"))
            .await
    };
    ensure_eq!(
        verdicts("cstor-replica-check-1").await?,
        "openebs/pvc-ours: create: pvc-ours, with quorum=on\n"
    );
    node.upgrade("cstor-replica", &json!({"watchNamespaces": ["quintet"]}))
        .await?;
    ensure_eq!(verdicts("cstor-replica-check-2").await?.trim(), "");
    node.uninstall("cstor-replica").await?;

    values["checkOnly"] = false.into();
    values["engine"] = json!({"image": Node::TESTBED, "lockFile": "/run/quintet-engine/zrepl.lock", "deviceFolders": ["/run/quintet-engine"]});
    node.install("cstor-replica", &values).await?;
    until_phase(api, "Offline").await?;
    api.delete(REPLICA, OWN_REPLICA).await?;
    api.until_gone(REPLICA, OWN_REPLICA).await
}

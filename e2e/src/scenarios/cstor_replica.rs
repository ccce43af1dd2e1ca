//! A replica of our pool gets a volume, reports its phase, and is destroyed on deletion. Another
//! pool's is ignored.

use anyhow::Result;
use quintet::Kind;
use serde_json::{Value, json};

use super::{show, step};
use crate::{Api, Node, ensure_eq, text};

pub const REPLICA: Kind = Kind::new("cstor.openebs.io/v1", "CStorVolumeReplica", "cstorvolumereplicas");
pub const EXAMPLE: &str = include_str!("../../../examples/cstor-replica.yaml");
pub const OURS: &str = "openebs/pvc-ours";

pub fn values(node: &str) -> Value {
    json!({
        "pool": {"node": node, "cspiId": "our-instance", "name": "pool"},
        "engine": {"image": Node::TESTBED, "socketFolder": "/run/quintet-engine"},
        "resyncInterval": 1,
    })
}

pub async fn until_phase(api: &Api, phase: &str) -> Result<Value> {
    let replica =
        api.until(REPLICA, OURS, &format!("is {phase}"), |replica| replica["status"]["phase"] == phase).await?;
    let status = &replica["status"];
    show(&format!(
        "phase {}, used {}  {}",
        text(&status["phase"]),
        text(&status["capacity"]["used"]),
        text(&status["message"])
    ));
    Ok(replica)
}

/// `engine` runs a command line of the stand-in for cStor's engine.
pub async fn core_job(api: &Api, engine: impl AsyncFn(&str) -> Result<String>) -> Result<()> {
    step("Create a replica of another pool, and one of ours (the engine is a stand-in)");
    engine("zpool create cstor-pool").await?;
    api.namespace("openebs").await?;
    api.apply("openebs", &EXAMPLE.replace("pvc-ours", "pvc-theirs").replace("our-instance", "other-instance")).await?;
    let theirs = api.get(REPLICA, "openebs/pvc-theirs").await?;
    api.apply("openebs", EXAMPLE).await?;
    until_phase(api, "Offline").await?;
    let volumes = engine("zfs list -H -r -o name,volsize,quorum cstor-pool").await?;
    show(&volumes);
    ensure_eq!(volumes, "cstor-pool\t-\t-\ncstor-pool/pvc-ours\t5368709120\ton\n");

    step("The volume's target connects");
    engine("zfs set standin:status=Healthy cstor-pool/pvc-ours").await?;
    until_phase(api, "Healthy").await?;

    step("Delete our replica");
    api.delete(REPLICA, OURS).await?;
    api.until_gone(REPLICA, OURS).await?;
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

pub async fn on_node(node: &Node) -> Result<()> {
    let exec = "-n quintet exec deployment/cstor-replica -c controller --";
    core_job(&node.api, async |line| node.api.kubectl(&format!("{exec} {line}")).await).await
}

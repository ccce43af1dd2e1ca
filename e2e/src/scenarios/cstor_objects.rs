//! The objects that OpenEBS's operators would write for a pool, a backup and a restore.

use anyhow::Result;
use quintet::meta::{Key, Kind};
use serde_json::{Value, json};

use crate::Api;

const V1: &str = "cstor.openebs.io/v1";
const V1ALPHA1: &str = "openebs.io/v1alpha1";

pub const INSTANCE: Kind = Kind::new(V1, "CStorPoolInstance", "cstorpoolinstances");
pub const BACKUP: Kind = Kind::new(V1, "CStorBackup", "cstorbackups");
pub const COMPLETED_BACKUP: Kind = Kind::new(V1, "CStorCompletedBackup", "cstorcompletedbackups");
pub const RESTORE: Kind = Kind::new(V1, "CStorRestore", "cstorrestores");
pub const BLOCK_DEVICE: Kind = Kind::new(V1ALPHA1, "BlockDevice", "blockdevices");
pub const CLAIM: Kind = Kind::new(V1ALPHA1, "BlockDeviceClaim", "blockdeviceclaims");

const CLUSTER_LABEL: &str = "openebs.io/cstor-pool-cluster";
const CLUSTER_FINALIZER: &str = "cstorpoolcluster.openebs.io/finalizer";

/// An instance on the node `node`, whose pool does not exist yet. `groups` is as in `a b, c d`.
pub fn instance(raid: &str, groups: &str) -> Value {
    json!({
        "metadata": {"labels": {CLUSTER_LABEL: "cluster"}},
        "spec": {"hostName": "node", "poolConfig": {"dataRaidGroupType": raid}, "dataRaidGroups": raid_groups(groups)},
    })
}

/// The raid groups for `a b, c d`.
pub fn raid_groups(groups: &str) -> Value {
    let group = |names: &str| {
        let devices = names
            .split(' ')
            .map(|name| json!({"blockDeviceName": name}));
        json!({"blockDevices": devices.collect::<Value>()})
    };
    groups.split(", ").map(group).collect()
}

/// Makes a BlockDevice of the node `node`, and a claim of the same name.
pub async fn claim_device(
    api: &Api,
    key: &str,
    path: &str,
    predecessor: Option<&str>,
) -> Result<()> {
    let device = json!({
        "metadata": {"labels": {"kubernetes.io/hostname": "node"}},
        "spec": {"path": "/dev/stale", "devlinks": [{"kind": "by-id", "links": [path]}]},
    });
    api.put(BLOCK_DEVICE, key, device).await?;
    api.put(CLAIM, key, claim(&Key::from(key).name, predecessor))
        .await
}

/// The cluster's claim on `device`.
pub fn claim(device: &str, predecessor: Option<&str>) -> Value {
    let mut claim = json!({
        "metadata": {"labels": {CLUSTER_LABEL: "cluster"}, "finalizers": [CLUSTER_FINALIZER]},
        "spec": {"blockDeviceName": device},
    });
    if let Some(predecessor) = predecessor {
        claim["metadata"]["annotations"] = json!({"openebs.io/bd-predecessor": predecessor});
    }
    claim
}

/// A backup of the schedule `daily`. `snapshots` are the base, which may be empty, and the one to send.
pub fn backup(pool: &str, volume: &str, snapshots: [&str; 2], server: &str) -> Value {
    let [base, snapshot] = snapshots;
    let spec = json!({"backupName": "daily", "volumeName": volume, "snapName": snapshot, "prevSnapName": base, "backupDest": server});
    transfer(pool, &spec)
}

pub fn restore(pool: &str, volume: &str, server: &str) -> Value {
    transfer(
        pool,
        &json!({"restoreName": "daily", "volumeName": volume, "restoreSrc": server}),
    )
}

fn transfer(pool: &str, spec: &Value) -> Value {
    json!({"metadata": {"labels": {"cstorpoolinstance.openebs.io/uid": pool}}, "spec": spec, "status": "Pending"})
}

/// The Deployment that cspc-operator would keep for the instance `name`, less its exporter and its
/// probe. The sidecar is a program that does nothing. `devices` is a folder of the node.
pub fn pool_deployment(name: &str, uid: &str, image: &str, devices: &str) -> Value {
    let labels = json!({"app": "cstor-pool", "openebs.io/cstor-pool-instance": name});
    let mounts = json!([
        {"name": "sockfile", "mountPath": "/var/tmp/sock"},
        {"name": "sparse", "mountPath": devices},
        {"name": "storagepath", "mountPath": "/var/openebs/cstor-pool"},
    ]);
    let env = json!([{"name": "OPENEBS_IO_CSPI_ID", "value": uid}, {"name": "OPENEBS_IO_POOL_NAME", "value": "pool"}]);
    let folder = json!({"path": devices, "type": "DirectoryOrCreate"});
    json!({"spec": {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": {"app": "cstor-pool"}},
        "template": {"metadata": {"labels": labels}, "spec": {
            "serviceAccountName": "openebs-cstor-operator",
            "terminationGracePeriodSeconds": 2,
            "containers": [
                {"name": "cstor-pool-mgmt", "image": image, "env": env, "volumeMounts": mounts},
                {"name": "cstor-pool", "image": image, "volumeMounts": mounts},
            ],
            "volumes": [
                {"name": "sparse", "hostPath": folder},
                {"name": "storagepath", "hostPath": folder},
                {"name": "sockfile", "emptyDir": {}},
            ],
        }},
    }})
}

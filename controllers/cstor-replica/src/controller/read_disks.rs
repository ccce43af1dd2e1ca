//! Live reads of an instance's devices and of its pool's disks. The `check` command makes the same reads.

use quintet::{client::Cluster, meta::Key, outcome::Result};

use super::read;
use crate::{
    api::{BlockDevice, BlockDeviceClaim, names::CLUSTER_LABEL},
    devices,
    engine::Engine,
    model::{Device, Group, Layout, PoolObject, Topology},
};

/// The pool's raid groups, with each disk's link followed.
pub async fn topology(engine: &Engine) -> Result<Topology> {
    let mut topology = engine.topology().await?;
    for disk in topology.iter_mut().flat_map(|group| &mut group.members) {
        devices::follow(disk.aliases.last().cloned(), &mut disk.aliases).await;
    }
    Ok(topology)
}

/// The devices of `layout`, and all claims of the instance's cluster.
pub async fn wanted(
    cluster: &Cluster,
    instance: &PoolObject,
    layout: &Layout,
) -> Result<(Vec<Group<Device>>, Vec<BlockDeviceClaim>)> {
    let namespace = &instance.meta.namespace;
    let selector = format!(
        "{CLUSTER_LABEL}={}",
        instance.meta.label(CLUSTER_LABEL).unwrap_or_default()
    );
    let claims: Vec<BlockDeviceClaim> =
        read::list_optional(cluster, BlockDeviceClaim::KIND, namespace, &selector).await?;

    let mut groups = Vec::new();
    for group in layout {
        let mut members = Vec::new();
        for name in &group.members {
            let key = Key::new(namespace, name);
            let object: Option<BlockDevice> = if key.is_valid() {
                cluster.get(BlockDevice::KIND, &key).await?
            } else {
                None
            };
            let mut aliases = object.as_ref().map(BlockDevice::paths).unwrap_or_default();
            devices::follow(aliases.first().cloned(), &mut aliases).await;
            let claim = claims.iter().find(|claim| claim.device() == name).cloned();
            members.push(Device {
                name: name.clone(),
                object,
                claim,
                aliases,
            });
        }
        groups.push(group.with(members));
    }
    Ok((groups, claims))
}

//! ScyllaDBMonitorings that arrive all at once, and that two releases share between them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::{ControlPlane, Release, Replica, Write, ensure_eq, scenarios::scylla_monitoring::MONITORING};
use jiff::Timestamp;
use quintet::Key;
use serde_json::{Value, json};

use crate::{
    ROUNDS,
    fleet::{Fleet, ScyllaMonitoring, until_quiet},
    load,
    process::{Usage, until_at_rest},
    row::{Row, real},
};

const AT_ONCE: usize = 20;

pub async fn at_once() -> Result<Vec<Row>> {
    let (plane, audit) = ControlPlane::audited().await?;
    let (_, release) = ScyllaMonitoring::install(&plane, 0).await?;
    load::make_namespaces(&plane.api).await?;
    let controller = release.run(&plane).await?;
    until_at_rest(&controller).await?;
    let (mut seconds, mut per_child) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (mark, started) = (audit.position()?, Timestamp::now());
        load::pour(&plane.api, (round * AT_ONCE..).take(AT_ONCE).map(load::key), ScyllaMonitoring::objects).await?;
        until_quiet(&[&audit]).await?;
        ensure_built(&plane).await?;
        let mut writes = audit.since(mark)?;
        writes.retain(|write| write.author() != "admin" && !write.is_event());
        let ended = writes.iter().map(|write| write.answered).max().context("it wrote nothing")?;
        seconds.push(ended.duration_since(started).as_secs_f64());
        writes.retain(|write| write.object.subresource != "status");
        let children: BTreeSet<_> = writes.iter().map(|it| (&it.object.resource, &it.object.name)).collect();
        per_child.push(real(writes.len()) / real(children.len()));
    }
    Ok(vec![
        Row::new(format!("scylla-monitoring: {AT_ONCE} stacks at once"), "s", seconds).at_most(6.0),
        Row::new("scylla-monitoring: writes per child", "", per_child).at_most(1.0),
    ])
}

/// Memory is what a process needs for its stacks, beyond what it needed for none.
pub async fn shards() -> Result<Vec<Row>> {
    let (plane, audit) = ControlPlane::audited().await?;
    let (plane, size) = (&plane, ScyllaMonitoring::SIZE);
    ScyllaMonitoring::install(plane, 0).await?;
    load::make_namespaces(&plane.api).await?;
    let namespaces: Vec<String> = (0..load::NAMESPACES).map(load::namespace).collect();
    let (first, second) = namespaces.split_at(load::NAMESPACES / 2);
    let mut releases = Vec::new();
    for (name, part) in [("first", first), ("second", second), ("whole", &namespaces)] {
        let values = json!({"crds": {"enabled": false}, "watchNamespaces": part});
        let release = Release::install_as(plane, name, ScyllaMonitoring::CHART, values).await?;
        releases.push((resident_after_a_start(plane, &release).await?, release));
    }

    let halves: [Replica; 2] = tokio::try_join!(releases[0].1.run(plane), releases[1].1.run(plane))?.into();
    let mark = audit.position()?;
    load::pour(&plane.api, (0..size).map(load::key), ScyllaMonitoring::objects).await?;
    until_quiet(&[&audit]).await?;
    ensure_built(plane).await?;
    let (writes, mut stacks) = (audit.since(mark)?, Vec::new());
    for ((name, part), half) in [("first", first), ("second", second)].into_iter().zip(halves) {
        let its: Vec<&Write> = writes.iter().filter(|write| write.author().starts_with(name)).collect();
        ensure_eq!(its.iter().map(|it| &it.object.namespace).collect::<BTreeSet<_>>(), part.iter().collect());
        let reported = its.iter().filter(|write| write.object.resource == MONITORING.plural);
        let keys: BTreeSet<Key> = reported.map(|it| Key::new(&it.object.namespace, &it.object.name)).collect();
        stacks.push(real(keys.len()));
        half.process.terminate().await?;
    }

    let mut needs = Vec::new();
    for (for_none, release) in &releases {
        for _ in 0..ROUNDS {
            needs.push(resident_after_a_start(plane, release).await? - for_none);
        }
    }
    let (halves, whole) = needs.split_at(2 * ROUNDS);
    Ok(vec![
        Row::new(format!("two releases over {size} stacks: stacks of each"), "", stacks).at_most(real(size / 2)),
        Row::new("two releases: memory of each, above idle", "MiB", halves.to_vec()).beside("one release", whole),
    ])
}

async fn resident_after_a_start(plane: &ControlPlane, release: &Release) -> Result<f64> {
    let controller = release.run(plane).await?;
    until_at_rest(&controller).await?;
    let resident = Usage::of(&controller.process)?.resident;
    controller.process.terminate().await.map(|()| resident)
}

async fn ensure_built(plane: &ControlPlane) -> Result<()> {
    for stack in plane.api.cluster.list::<Value>(MONITORING, "", "").await? {
        ensure!(ScyllaMonitoring::is_done(&stack), "a stack is not built: {}", stack["status"]);
    }
    Ok(())
}

//! ScyllaDBMonitorings that arrive all at once, and that two releases share between them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::{
    Audit, ControlPlane, Daemon, Operator, Release, Replica, Write, ensure_eq, eventually,
    scenarios::scylla_monitoring::MONITORING,
};
use jiff::Timestamp;
use quintet::meta::Key;
use serde_json::{Value, json};

use crate::{
    ROUNDS,
    fleet::{Fleet, ScyllaMonitoring, until_quiet},
    load,
    process::{Usage, until_at_rest, until_idle},
    row::{Row, real},
};

const AT_ONCE: usize = 20;

#[derive(Default)]
struct Waves {
    seconds: Vec<f64>,
    writes_per_child: Vec<f64>,
    /// In MiB, before and after the first wave.
    idle: f64,
    peak: f64,
}

pub async fn at_once() -> Result<Vec<Row>> {
    let (plane, audit) = ControlPlane::audited().await?;
    let (_, release) = ScyllaMonitoring::install(&plane, 0).await?;
    let controller = release.run(&plane).await?;
    until_at_rest(&controller).await?;
    let ours = Waves::against(&controller.process, &plane, &audit, ROUNDS).await?;
    drop((controller, plane));
    let row = |what: &str, unit, samples: &[f64]| {
        Row::new(format!("scylla-monitoring: {what}"), unit, samples.to_vec())
    };
    let seconds = row(&format!("{AT_ONCE} stacks at once"), "s", &ours.seconds).at_most(6.0);
    let writes = row("writes per child", "", &ours.writes_per_child).never_above(1.0);
    if std::env::var_os(Operator::SCYLLA).is_none() {
        return Ok(vec![seconds.quoting("scylla-operator: 60 s"), writes]);
    }

    let (plane, audit) = ControlPlane::audited().await?;
    Operator::install_scylla_crds(&plane.api).await?;
    // Once, as it takes minutes.
    let theirs = Waves::against(
        &Operator::scylla(&plane, "").await?.process,
        &plane,
        &audit,
        1,
    )
    .await?;
    Ok(vec![
        seconds.beside("scylla-operator", &theirs.seconds),
        writes.beside("scylla-operator", &theirs.writes_per_child),
        row("memory before them", "MiB", &[ours.idle]).beside("scylla-operator", &[theirs.idle]),
        row("peak with them", "MiB", &[ours.peak]).beside("scylla-operator", &[theirs.peak]),
    ])
}

impl Waves {
    async fn against(
        controller: &Daemon,
        plane: &ControlPlane,
        audit: &Audit,
        rounds: usize,
    ) -> Result<Self> {
        load::make_namespaces(&plane.api).await?;
        let mut waves = Self::default();
        for round in 0..rounds {
            // scylla-operator makes keys in advance.
            until_idle(controller).await?;
            if round == 0 {
                waves.idle = Usage::of(controller)?.resident;
            }
            let mark = audit.position()?;
            let started = Timestamp::now();
            load::create_all(
                &plane.api,
                (round * AT_ONCE..).take(AT_ONCE).map(load::key),
                ScyllaMonitoring::objects,
            )
            .await?;
            until_built(plane, audit).await?;
            if round == 0 {
                waves.peak = Usage::of(controller)?.peak;
            }
            let mut writes = audit.since(mark)?;
            writes.retain(|write| write.author() != "admin" && !write.is_event());
            // scylla-operator's other controllers write objects that have no namespace.
            writes.retain(|write| !write.object.namespace.is_empty());
            let ended = writes
                .iter()
                .map(|write| write.answered)
                .max()
                .context("it wrote nothing")?;
            waves
                .seconds
                .push(ended.duration_since(started).as_secs_f64());
            writes.retain(|write| write.object.subresource != "status");
            let children: BTreeSet<_> = writes
                .iter()
                .map(|write| (&write.object.resource, &write.object.name))
                .collect();
            waves
                .writes_per_child
                .push(real(writes.len()) / real(children.len()));
        }
        Ok(waves)
    }
}

/// Memory is what a process needs for its stacks, beyond what it needed for none.
pub async fn shards() -> Result<Vec<Row>> {
    let (plane, audit) = ControlPlane::audited().await?;
    let plane = &plane;
    let size = ScyllaMonitoring::SIZE;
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

    let halves: [Replica; 2] =
        tokio::try_join!(releases[0].1.run(plane), releases[1].1.run(plane))?.into();
    let mark = audit.position()?;
    load::create_all(
        &plane.api,
        (0..size).map(load::key),
        ScyllaMonitoring::objects,
    )
    .await?;
    until_built(plane, &audit).await?;
    let writes = audit.since(mark)?;
    let mut stacks = Vec::new();
    for ((name, part), half) in [("first", first), ("second", second)]
        .into_iter()
        .zip(halves)
    {
        let its: Vec<&Write> = writes
            .iter()
            .filter(|write| write.author().starts_with(name))
            .collect();
        ensure_eq!(
            its.iter()
                .map(|write| &write.object.namespace)
                .collect::<BTreeSet<_>>(),
            part.iter().collect()
        );
        let reported = its
            .iter()
            .filter(|write| write.object.resource == MONITORING.plural);
        let keys: BTreeSet<Key> = reported
            .map(|write| Key::new(&write.object.namespace, &write.object.name))
            .collect();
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
        Row::new(
            format!("two releases over {size} stacks: stacks of each"),
            "",
            stacks,
        )
        .never_above(real(size / 2)),
        Row::new(
            "two releases: memory of each, above idle",
            "MiB",
            halves.to_vec(),
        )
        .beside("one release", whole),
    ])
}

async fn resident_after_a_start(plane: &ControlPlane, release: &Release) -> Result<f64> {
    let controller = release.run(plane).await?;
    until_at_rest(&controller).await?;
    let resident = Usage::of(&controller.process)?.resident;
    controller.process.terminate().await.map(|()| resident)
}

async fn until_built(plane: &ControlPlane, audit: &Audit) -> Result<()> {
    until_quiet(&[audit]).await?;
    eventually("every stack is built", async || {
        until_quiet(&[audit]).await?;
        for stack in plane.api.cluster.list::<Value>(MONITORING, "", "").await? {
            ensure!(
                ScyllaMonitoring::is_done(&stack),
                "one has the status {}",
                stack["status"]
            );
        }
        Ok(())
    })
    .await
}

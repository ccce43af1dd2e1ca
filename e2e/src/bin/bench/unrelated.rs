//! Memory in an empty cluster, and among objects that are none of the controller's business.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Replica, eventually,
    proxy::{Proxy, Tap},
};
use tokio::time::Instant;

use crate::{
    ROUNDS,
    fleet::{
        CstorReplica, DeploymentSplitter, Fleet, Installed, ScaleToZero, ScyllaMonitoring,
        VirtualService,
    },
    load,
    process::{Usage, until_at_rest},
    row::Row,
};

const STRANGERS: usize = 10_000;

struct All(
    Installed<ScaleToZero>,
    Installed<DeploymentSplitter>,
    Installed<VirtualService>,
    Installed<ScyllaMonitoring>,
    Installed<CstorReplica>,
);

pub async fn measure() -> Result<Vec<Row>> {
    let plane = &ControlPlane::start().await?;
    let all = All(
        Installed::on(plane, 0).await?,
        Installed::on(plane, 0).await?,
        Installed::on(plane, 0).await?,
        Installed::on(plane, 0).await?,
        Installed::on(plane, 0).await?,
    );
    let mut rows = Vec::new();
    for (name, peaks) in all.peaks(plane, false).await? {
        rows.push(
            Row::new(format!("{name}: memory, idle"), "MiB", peaks)
                .at_most(15.0)
                .quoting("controller-runtime: 28 MiB"),
        );
    }
    let resolver = |when: &str, target: f64| {
        let peak = Usage::of(&all.0.fleet.resolver.process)?.peak;
        anyhow::Ok(Row::new(format!("resolver: {when}"), "MiB", [peak]).at_most(target))
    };
    rows.push(resolver("memory, idle", 15.0)?);
    load::make_namespaces(&plane.api).await?;
    load::create_all(&plane.api, (0..STRANGERS).map(load::key), |key| {
        vec![
            load::deployment(key, 1),
            load::service(key),
            load::config_map(key),
            load::secret(key),
            load::pod(key),
        ]
    })
    .await?;
    for (name, peaks) in all.peaks(plane, true).await? {
        let row = Row::new(
            format!("{name}: peak memory among 50,000 other objects"),
            "MiB",
            peaks,
        );
        let target = if name == VirtualService::CHART {
            40.0
        } else {
            25.0
        };
        rows.push(
            row.never_above(target)
                .quoting("controller-runtime: 156 MiB"),
        );
    }
    rows.push(resolver("peak memory among them, with no relist", 25.0)?);
    Ok(rows)
}

impl All {
    async fn peaks(
        &self,
        plane: &ControlPlane,
        relist: bool,
    ) -> Result<[(&'static str, Vec<f64>); 5]> {
        async fn of<F: Fleet>(
            it: &Installed<F>,
            plane: &ControlPlane,
            relist: bool,
        ) -> Result<(&'static str, Vec<f64>)> {
            let mut peaks = Vec::new();
            for _ in 0..ROUNDS {
                let tap = Tap::default();
                let proxy = Proxy::to(plane, "hub", &tap).await?;
                let controller = it.start(plane, proxy.address).await?;
                until_at_rest(&controller).await?;
                if relist {
                    force_a_relist(&tap, &controller).await?;
                }
                peaks.push(Usage::of(&controller.process)?.peak);
                controller.process.terminate().await?;
            }
            Ok((F::CHART, peaks))
        }
        let Self(zero, splitter, mesh, scylla, cstor) = self;
        let all = tokio::try_join!(
            of(zero, plane, relist),
            of(splitter, plane, relist),
            of(mesh, plane, relist),
            of(scylla, plane, relist),
            of(cstor, plane, relist),
        );
        Ok(all?.into())
    }
}

async fn force_a_relist(tap: &Tap, controller: &Replica) -> Result<()> {
    tap.hold_watches().await?;
    let expired = Instant::now();
    tap.expire_held_watches();
    eventually("it has listed everything again", async || {
        // A kind that is not installed is asked for all the time.
        let last = tap
            .calls()
            .into_iter()
            .rfind(|call| call.has_parameter("limit=") && call.has_succeeded());
        ensure!(
            last.is_some_and(|call| call.at > expired && call.at.elapsed() > Duration::from_secs(5)),
            "it has not"
        );
        Ok(())
    })
    .await?;
    until_at_rest(controller).await
}

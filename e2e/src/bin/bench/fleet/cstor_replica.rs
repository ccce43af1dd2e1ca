//! A pool that is taken over with its volumes in place. The engine is the stand-in.

use std::{collections::BTreeMap, net::Ipv4Addr, process::Command};

use anyhow::Result;
use e2e::{
    ControlPlane, Engine, Release, Replica, ThirdParty,
    scenarios::cstor_replica::{REPLICA, values},
};
use quintet::meta::{Key, Kind};
use serde_json::{Value, json};

use super::Fleet;
use crate::{
    ROUNDS, load,
    process::until_at_rest,
    row::{Row, real},
};

const TARGET: &str = "127.0.0.1";

pub struct CstorReplica {
    engine: Engine,
}

impl Fleet for CstorReplica {
    const CHART: &str = "cstor-replica";
    const KIND: Kind = REPLICA;
    /// Its return from Offline, and the Event that says so.
    const RESTART_WRITES: usize = 2;

    async fn install(plane: &ControlPlane, size: usize) -> Result<(Self, Release)> {
        let engine = Engine::new().await?;
        let volume = |key: Key| {
            let properties = json!({
                "volsize": (5_u64 << 30).to_string(), "quorum": "on", "standin:status": "Healthy",
                "io.openebs:targetip": TARGET, "io.openebs:zvol_replica_id": key.name,
            });
            (format!("cstor-pool/{}", key.name), properties)
        };
        let datasets: BTreeMap<_, _> = (0..size).map(load::key).map(volume).collect();
        let pool = json!({"pool": "cstor-pool", "imported": true, "datasets": datasets});
        engine.control("engine.json", Some(&pool.to_string()))?;

        ThirdParty::CSTOR.install(&plane.api).await?;
        let mut values = values("node");
        values["resyncInterval"] = 30.into();
        Ok((
            Self { engine },
            Release::install(plane, Self::CHART, values).await?,
        ))
    }

    fn adjust(&self, command: &mut Command, _: Ipv4Addr) {
        command.envs(self.engine.environment());
    }

    fn objects(key: &Key) -> Vec<(Kind, Value)> {
        let labels = json!({"cstorpoolinstance.openebs.io/uid": "our-instance", "cstorvolume.openebs.io/name": key.name});
        let spec = json!({"capacity": "5Gi", "targetIP": TARGET, "replicaid": key.name});
        vec![(
            REPLICA,
            json!({"metadata": {"labels": labels}, "spec": spec, "status": {"phase": "Offline"}}),
        )]
    }

    /// The status then remarks that the volume is smaller.
    fn change(round: usize) -> (Kind, Value) {
        (
            REPLICA,
            json!({"spec": {"capacity": format!("{}Gi", 6 + round)}}),
        )
    }

    fn is_done(replica: &Value) -> bool {
        replica["status"]["phase"] == "Healthy"
    }

    async fn extras(&self, controller: &Replica) -> Result<Vec<Row>> {
        const CALLS: &str = "cstor_replica_engine_calls_total";
        let mut totals = Vec::new();
        for _ in 0..=ROUNDS {
            let before = controller.metric(CALLS, "").await?;
            controller
                .until_metric(CALLS, "", |calls| calls > before)
                .await?;
            until_at_rest(controller).await?;
            totals.push(controller.metric(CALLS, "").await?);
        }
        let what = format!(
            "{}: engine calls for a resync of {} replicas",
            Self::CHART,
            Self::SIZE
        );
        let row = Row::new(
            what,
            "",
            totals.windows(2).map(|pair| real(pair[1] - pair[0])),
        );
        Ok(vec![
            row.never_above(5.0).quoting("OpenEBS: 3 or more for each"),
        ])
    }
}

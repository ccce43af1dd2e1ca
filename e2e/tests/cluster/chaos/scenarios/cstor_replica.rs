use std::{net::Ipv4Addr, process::Command};

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Engine, Release, ensure_eq,
    proxy::Tap,
    scenarios::cstor_replica::{REPLICA, values},
    text,
};
use quintet::meta::{Key, Kind};
use serde_json::{Value, json};

use crate::chaos::scenario::{self, SUBJECT, Scenario};

const COPY: &str = "apps/copy";

pub struct CstorReplica {
    api: Api,
    pub engine: Engine,
}

impl Scenario for CstorReplica {
    const CHART: &str = "cstor-replica";
    const KIND: Kind = REPLICA;
    const WRITES: &[Kind] = &[];
    const CHILD: Kind = REPLICA;
    const CRDS: &[Kind] = &[REPLICA];
    const STEPS: &[&str] = &[
        "create",
        "connect and clone",
        "retarget",
        "delete",
        "join",
        "remove",
    ];
    /// It is a hash of the UID. The checks hold it against the disk.
    const RANDOM: &[&str] = &["replicaid"];
    const HEARTBEATS: &[&str] = &["lastUpdateTime"];

    async fn install(plane: &mut ControlPlane, _: &Tap) -> Result<(Self, Release)> {
        let release = Release::install(plane, Self::CHART, values("node")).await?;
        Ok((
            Self {
                api: plane.api.clone(),
                engine: Engine::new().await?,
            },
            release,
        ))
    }

    fn adjust(&self, command: &mut Command, _: Ipv4Addr) {
        command.envs(self.engine.environment());
    }

    fn objects(name: &str) -> Vec<(Kind, Value)> {
        let labels = json!({"cstorpoolinstance.openebs.io/uid": "our-instance", "cstorvolume.openebs.io/name": name});
        vec![(
            REPLICA,
            json!({"metadata": {"labels": labels}, "spec": {"capacity": "5Gi", "targetIP": "127.0.0.1"}}),
        )]
    }

    async fn check_good(&self, key: &Key, _: &[Ipv4Addr]) -> Result<()> {
        self.ensure_volume(&key.to_string(), "Offline", "on 127.0.0.1")
            .await
    }

    async fn act(&self, step: &str) -> Result<()> {
        let api = &self.api;
        let engine = &self.engine;
        match step {
            "connect and clone" => {
                engine.connect("web", 1).await?;
                // A volume that was destroyed and made again would lack it.
                engine.run("zfs snapshot cstor-pool/web@nightly").await?;
                let source =
                    json!({"openebs.io/source-volume": "web", "openebs.io/snapshot": "nightly"});
                let clone = json!({"metadata": {"labels": {"openebs.io/cloned": "true"}, "annotations": source}});
                scenario::create::<Self>(api, &COPY.into(), &clone).await
            }
            "retarget" => {
                engine.run("zfs snapshot cstor-pool/copy@nightly").await?;
                api.patch(REPLICA, COPY, json!({"spec": {"targetIP": "127.0.0.2"}}))
                    .await
            }
            "delete" => {
                // It gets a rebuild clone.
                engine.connect("copy", 3).await?;
                api.delete(REPLICA, SUBJECT).await?;
                api.delete(REPLICA, COPY).await
            }
            "join" => {
                let joiner =
                    json!({"spec": {"replicaid": "JOINER"}, "status": {"phase": "Recreate"}});
                scenario::create::<Self>(api, &SUBJECT.into(), &joiner).await
            }
            _ => api.delete(REPLICA, SUBJECT).await,
        }
    }

    async fn check(&self, step: &str, _: &[Ipv4Addr]) -> Result<()> {
        match step {
            "connect and clone" => {
                self.ensure_volume(SUBJECT, "Healthy", "on 127.0.0.1")
                    .await?;
                self.ensure_snapshot(SUBJECT).await?;
                self.ensure_volume(COPY, "Offline", "on 127.0.0.1").await
            }
            "retarget" => {
                self.ensure_snapshot(COPY).await?;
                self.ensure_volume(COPY, "Offline", "on 127.0.0.2").await
            }
            "join" => {
                self.ensure_volume(SUBJECT, "Offline", "off 127.0.0.1")
                    .await
            }
            _ => {
                self.api.ensure_absent(REPLICA, SUBJECT).await?;
                self.api.ensure_absent(REPLICA, COPY).await
            }
        }
    }

    fn all_options(name: &str) -> Value {
        let mut replica = Self::objects(&format!("{name}-volume")).remove(0).1;
        replica["spec"] = json!({"capacity": "5Gi", "targetIP": "127.0.0.1", "zvolWorkers": "2", "compression": "lz4", "blockSize": 512});
        replica["status"] = json!({"phase": "Init"});
        replica
    }

    fn refused_extreme() -> (Value, &'static str) {
        (json!({"spec": {"capacity": "-1"}}), "spec.capacity")
    }

    fn garbage() -> (Kind, Value, &'static str) {
        (
            REPLICA,
            json!({"targetIP": []}),
            "spec.targetIP is not an IP address",
        )
    }

    /// Most of a spec is read only at creation. A replica of another pool is not reported on.
    async fn try_extreme(&self, api: &Api, key: &Key, object: Value) -> Result<bool> {
        let key = key.to_string();
        let remove = async || {
            let _ = api.delete(REPLICA, &key).await;
            api.until_gone(REPLICA, &key).await
        };
        remove().await?;
        let is_ours =
            object["metadata"]["labels"]["cstorpoolinstance.openebs.io/uid"] == "our-instance";
        if !is_ours || api.put(REPLICA, &key, object).await.is_err() {
            return Ok(false);
        }
        api.until(REPLICA, &key, "is reported on", |replica| {
            replica["status"]["message"].is_string()
        })
        .await?;
        remove().await.map(|()| true)
    }

    /// A controller that stops gracefully says that nobody is looking.
    fn may_lose(_: &str, loss: &str) -> bool {
        loss.ends_with("turned Offline in LeaderRelease")
    }

    async fn outside(&self) -> Result<Value> {
        let columns = "name,origin,volsize,quorum,io.openebs:targetip";
        Ok(
            json!({"disk": self.engine.run(&format!("zfs list -H -r -t all -o {columns} cstor-pool")).await?}),
        )
    }

    fn crash_after_engine_calls(&self, calls: Option<u64>) -> Result<()> {
        self.engine.crash_controller_after(calls)
    }
}

impl CstorReplica {
    /// It may show only at the next resync.
    async fn ensure_snapshot(&self, key: &str) -> Result<()> {
        let status = self.api.get(REPLICA, key).await?["status"].take();
        ensure!(
            status["snapshots"]["nightly"].is_object(),
            "{key} has the status {status}"
        );
        Ok(())
    }

    async fn ensure_volume(&self, key: &str, phase: &str, quorum_and_target: &str) -> Result<()> {
        let replica = self.api.get(REPLICA, key).await?;
        ensure!(
            replica["status"]["phase"] == phase,
            "{key} has the status {}",
            replica["status"]
        );
        let columns = "quorum,io.openebs:targetip,io.openebs:zvol_replica_id";
        let on_disk = self
            .engine
            .properties(&Key::from(key).name, columns)
            .await?;
        ensure_eq!(
            on_disk,
            format!(
                "{quorum_and_target} {}",
                text(&replica["spec"]["replicaid"])
            )
        );
        Ok(())
    }
}

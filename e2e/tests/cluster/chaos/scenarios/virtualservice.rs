use std::{net::Ipv4Addr, process::Command};

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Node, Release, envoy,
    proxy::{Call, Tap},
    scenarios::virtualservice::{
        SIDECAR, TELEMETRY, VIRTUAL_SERVICE, configure_mesh, http_service, pod_labels, put_pod,
    },
};
use quintet::meta::{
    Key, Kind,
    kinds::{POD, SERVICE},
};
use serde_json::{Value, json};

use crate::{
    api::virtualservice::{RECORD, SERVICE_ENTRY},
    chaos::scenario::{self, NAMESPACE, SUBJECT, Scenario},
};

pub const LOG_PORT: u16 = 29090;

pub struct VirtualService {
    api: Api,
}

/// A caller's Service. It has no HTTP port, or its random address would show in the routes of first calls.
fn service(name: &str) -> Value {
    json!({"spec": {"selector": {"app": name}, "ports": [{"name": "stats", "protocol": "UDP", "port": 8125}]}})
}

impl Scenario for VirtualService {
    const CHART: &str = "virtualservice";
    const KIND: Kind = SERVICE;
    const WRITES: &[Kind] = &[RECORD, SIDECAR, TELEMETRY, VIRTUAL_SERVICE, SERVICE_ENTRY];
    const STATUS_ON: Kind = RECORD;
    const CHILD: Kind = SIDECAR;
    const CRDS: &[Kind] = &[RECORD, SIDECAR];
    const HEARTBEATS: &[&str] = &["heard"];
    const STEPS: &[&str] = &[
        "create",
        "call another",
        "observe",
        "restrict",
        "replace",
        "remove",
    ];

    async fn install(plane: &mut ControlPlane, _: &Tap) -> Result<(Self, Release)> {
        let api = plane.api.clone();
        configure_mesh(&api, json!({})).await?;
        for (name, address) in [
            ("cart", "10.96.0.11"),
            ("reviews", "10.96.0.21"),
            ("search", "10.96.0.31"),
        ] {
            let key = format!("{NAMESPACE}/{name}");
            let mut callee = http_service(name);
            callee["spec"]["clusterIP"] = address.into();
            api.put(SERVICE, &key, callee).await?;
            put_pod(&api, &key).await?;
        }
        Ok((
            Self { api },
            Release::install(plane, Self::CHART, json!({})).await?,
        ))
    }

    fn adjust(&self, command: &mut Command, ip: Ipv4Addr) {
        command.arg(format!("--access-log-address={ip}:{LOG_PORT}"));
    }

    fn objects(name: &str) -> Vec<(Kind, Value)> {
        let mut caller = service(name);
        caller["metadata"] = json!({"annotations": {"lazy-xds": "true"}});
        vec![
            (
                POD,
                json!({"metadata": {"labels": pod_labels(name)}, "spec": Node::pod_spec(&[])}),
            ),
            (SERVICE, caller),
        ]
    }

    async fn check_good(&self, key: &Key, replicas: &[Ipv4Addr]) -> Result<()> {
        self.ensure_imported(key, &["cart"], replicas).await
    }

    async fn act(&self, step: &str) -> Result<()> {
        let api = &self.api;
        match step {
            "call another" => Ok(()),
            "observe" => {
                api.annotate(SERVICE, SUBJECT, "lazy-xds", Some("observe"))
                    .await
            }
            "restrict" => {
                api.annotate(SERVICE, SUBJECT, "lazy-xds", Some("true"))
                    .await
            }
            "replace" => {
                api.delete(SERVICE, SUBJECT).await?;
                let declared =
                    json!({"metadata": {"annotations": {"quintet.dev/dependencies": "search"}}});
                scenario::create::<Self>(api, &SUBJECT.into(), &declared).await
            }
            _ => {
                api.delete(SERVICE, SUBJECT).await?;
                api.delete(POD, SUBJECT).await
            }
        }
    }

    async fn check(&self, step: &str, replicas: &[Ipv4Addr]) -> Result<()> {
        match step {
            "call another" => {
                self.ensure_imported(&SUBJECT.into(), &["reviews"], replicas)
                    .await
            }
            // No call is made, so only what was learned can bring the imports back.
            "restrict" => {
                self.ensure_imported(&SUBJECT.into(), &["cart", "reviews"], &[])
                    .await
            }
            "replace" => {
                self.ensure_imported(&SUBJECT.into(), &["cart", "reviews", "search"], replicas)
                    .await
            }
            "observe" => self.api.ensure_absent(SIDECAR, "apps/lazyxds-web").await,
            _ => self.api.ensure_absent(RECORD, SUBJECT).await,
        }
    }

    fn all_options(name: &str) -> Value {
        let mut caller = http_service(name);
        caller["metadata"] =
            json!({"annotations": {"lazy-xds": "true", "quintet.dev/dependencies": "search"}});
        caller["spec"]["ports"][0]["appProtocol"] = "http".into();
        caller
    }

    fn refused_extreme() -> (Value, &'static str) {
        (
            json!({"metadata": {"annotations": {"quintet.dev/dependencies": "ünï"}}}),
            "ünï",
        )
    }

    fn garbage() -> (Kind, Value, &'static str) {
        (RECORD, json!({"heard": "lately"}), "cannot read CallRecord")
    }

    /// A Service has no generation. One that is no caller is not reported on, but is seen to lose its record.
    async fn try_extreme(&self, api: &Api, key: &Key, object: Value) -> Result<bool> {
        let key = key.to_string();
        let _ = api.delete(SERVICE, &key).await;
        api.until_gone(RECORD, &key).await?;
        let is_caller = object["metadata"]["annotations"]["lazy-xds"]
            .as_str()
            .is_some_and(|mode| !mode.is_empty())
            && object["spec"]["selector"]
                .as_object()
                .is_some_and(|selector| !selector.is_empty());
        if !is_caller || api.put(SERVICE, &key, object).await.is_err() {
            return Ok(false);
        }
        api.until(RECORD, &key, "is reported on", |it| {
            it["status"]["state"].is_string()
        })
        .await
        .map(|_| true)
    }

    /// The controller may or may not see the moment in which there is no Service.
    fn may_lose(step: &str, loss: &str) -> bool {
        step == "replace" && loss.contains("web") && !loss.contains("forgot")
    }

    fn needs_no_lease(call: &Call) -> bool {
        call.json()["spec"]["heard"].is_string()
    }
}

impl VirtualService {
    /// The pod goes on calling what it does not import, as a real one would, except for `search`.
    async fn ensure_imported(
        &self,
        key: &Key,
        callees: &[&str],
        receivers: &[Ipv4Addr],
    ) -> Result<()> {
        let record = self.api.get(RECORD, &key.to_string()).await?;
        let is_new = |callee: &&&str| {
            **callee != "search"
                && record["spec"]["callees"][format!("{NAMESPACE}/{callee}")].is_null()
        };
        if let Some(callee) = callees.iter().find(is_new) {
            self.api
                .patch_status(POD, &key.to_string(), json!({"podIP": "127.0.0.1"}))
                .await?;
            if let Some(ip) = receivers.first() {
                let receiver = format!("{ip}:{LOG_PORT}");
                let pod = format!("{}.{}", key.name, key.namespace);
                let authority = format!("{callee}.{NAMESPACE}");
                // The replica may be frozen.
                tokio::time::timeout(
                    std::time::Duration::from_secs(1),
                    envoy::log_call(&receiver, &pod, "", &authority),
                )
                .await??;
            }
            anyhow::bail!("{callee} is not learned");
        }
        let sidecar = self
            .api
            .get(SIDECAR, &format!("{}/lazyxds-{}", key.namespace, key.name))
            .await?;
        let hosts = sidecar["spec"]["egress"].to_string();
        ensure!(
            callees.iter().all(|callee| hosts.contains(callee)),
            "it imports {hosts}"
        );
        ensure!(
            record["status"]["state"] == "Restricted",
            "it says {}",
            record["status"]
        );
        Ok(())
    }
}

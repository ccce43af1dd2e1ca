use std::{net::Ipv4Addr, process::Command, sync::Arc};

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Daemon, Release, Replica, ensure_eq,
    proxy::{Call, Tap},
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web, private_name},
    text,
};
use quintet::meta::{
    Key, Kind,
    kinds::{CONFIG_MAP, DEPLOYMENT, ENDPOINT_SLICE, SERVICE},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    api::scale_to_zero::{idle, publish_resolvers, start_prometheus, start_resolver},
    chaos::scenario::{self, MARKER, SUBJECT, Scenario, ensure_reason},
};

pub struct ScaleToZero {
    api: Api,
    resolver: Replica,
    _prometheus: (Daemon, TempDir),
}

impl Scenario for ScaleToZero {
    const CHART: &str = "scale-to-zero";
    const KIND: Kind = ELASTI_SERVICE;
    const WRITES: &[Kind] = &[DEPLOYMENT, SERVICE, ENDPOINT_SLICE, CONFIG_MAP];
    const CHILD: Kind = ENDPOINT_SLICE;
    const CRDS: &[Kind] = &[ELASTI_SERVICE];
    const STEPS: &[&str] = &[
        "create",
        "drop the triggers",
        "call",
        "scale up",
        "sleep",
        "delete",
        "create again",
        "remove",
    ];
    /// The first tells only whether a reconcile came between creation and sleep. A retired route keeps whatever
    /// address it last had, and the checks look at the others'. The savings grow with the time that a run takes.
    const RANDOM: &[&str] = &["lastScaledUpTime", "privateIp", "savings"];

    async fn install(plane: &mut ControlPlane, _: &Tap) -> Result<(Self, Release)> {
        let (address, prometheus) = start_prometheus()?;
        let values = json!({
            "prometheusAddress": address, "pollingInterval": "500ms", "settleTime": "100ms", "resolver": {"holdTimeout": "300ms"},
        });
        let release = Release::install(plane, Self::CHART, values).await?;
        let resolver = start_resolver(plane, &release, "a").await?;
        publish_resolvers(&plane.api, &[("a", "192.0.2.1")]).await?;
        Ok((
            Self {
                api: plane.api.clone(),
                resolver,
                _prometheus: prometheus,
            },
            release,
        ))
    }

    fn adjust(&self, command: &mut Command, _: Ipv4Addr) {
        command.env(
            "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER",
            format!("Bearer {MARKER}"),
        );
    }

    fn objects(name: &str) -> Vec<(Kind, Value)> {
        let mut web = Web::new(&format!("any/{name}"));
        let app = json!({"app": name});
        // So that each sleep also withholds the pods.
        web.container()["lifecycle"] = json!({});
        let mut spec = web.spec(&idle());
        spec["cooldownPeriod"] = 1.into();
        let template = json!({"metadata": {"labels": app}, "spec": web.pod});
        vec![
            (
                DEPLOYMENT,
                json!({"spec": {"selector": {"matchLabels": app}, "template": template}}),
            ),
            (SERVICE, json!({"spec": web.service})),
            (ELASTI_SERVICE, json!({"spec": spec})),
        ]
    }

    async fn check_good(&self, key: &Key, _: &[Ipv4Addr]) -> Result<()> {
        self.ensure_state(&key.to_string(), 0, "Asleep").await
    }

    async fn act(&self, step: &str) -> Result<()> {
        let api = &self.api;
        let change = async |kind, spec| api.patch(kind, SUBJECT, json!({"spec": spec})).await;
        match step {
            "drop the triggers" => {
                change(
                    ELASTI_SERVICE,
                    json!({"triggers": null, "minTargetReplicas": 2}),
                )
                .await
            }
            "scale up" => {
                change(DEPLOYMENT, json!({"replicas": 5})).await?;
                change(
                    SERVICE,
                    json!({"ports": [{"name": "http", "port": 80, "targetPort": 8080}]}),
                )
                .await
            }
            "sleep" => change(ELASTI_SERVICE, json!({"triggers": [idle()]})).await,
            "delete" => api.delete(ELASTI_SERVICE, SUBJECT).await,
            "create again" => {
                api.delete(SERVICE, SUBJECT).await?;
                scenario::create::<Self>(api, &SUBJECT.into(), &json!({"spec": {"triggers": []}}))
                    .await
            }
            "remove" => {
                for kind in [DEPLOYMENT, SERVICE, ELASTI_SERVICE] {
                    api.delete(kind, SUBJECT).await?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn check(&self, step: &str, _: &[Ipv4Addr]) -> Result<()> {
        match step {
            "drop the triggers" | "sleep" => self.ensure_state(SUBJECT, 0, "Asleep").await,
            "call" => {
                if self.report_ready(SUBJECT).await? == 0 {
                    let slice = self
                        .api
                        .get(ENDPOINT_SLICE, &format!("{SUBJECT}-quintet-resolver"))
                        .await?;
                    e2e::fetch(&format!(
                        "http://{}:{}/",
                        self.resolver.ip, slice["ports"][0]["port"]
                    ))
                    .await?;
                }
                self.ensure_state(SUBJECT, 2, "Awake").await
            }
            "scale up" => self.ensure_state(SUBJECT, 5, "Awake").await,
            "delete" => {
                ensure_eq!(self.report_ready(SUBJECT).await?, 2);
                self.api.ensure_absent(ELASTI_SERVICE, SUBJECT).await
            }
            "create again" => self.ensure_state(SUBJECT, 2, "Awake").await,
            _ => self.api.ensure_absent(ELASTI_SERVICE, SUBJECT).await,
        }
    }

    fn all_options(name: &str) -> Value {
        let metadata = json!({"query": "vector(0)", "threshold": 1, "uptimeFilter": "job=\"self\"", "headers": {"a": "b"}});
        let rule = json!({"path": {"type": "RegularExpression", "value": "/a"}, "response": {"status": 200, "body": "ok"}});
        json!({"spec": {
            "service": name, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "minTargetReplicas": 1, "cooldownPeriod": 1, "triggers": [{"type": "prometheus", "metadata": metadata}],
            "autoscaler": {"type": "keda", "name": name}, "enabledPeriod": {"schedule": "* * * * *", "duration": "1h"},
            "probeResponse": [rule],
        }})
    }

    fn refused_extreme() -> (Value, &'static str) {
        (
            json!({"spec": {"enabledPeriod": {"duration": format!("{}h", i64::MAX)}}}),
            "spec.enabledPeriod.duration",
        )
    }

    fn garbage() -> (Kind, Value, &'static str) {
        (
            ELASTI_SERVICE,
            json!({"cooldownPeriod": "soon"}),
            "cooldownPeriod: invalid type",
        )
    }

    async fn run_pods(&self, _: &Key) {
        for workload in self
            .api
            .list("/apis/apps/v1/deployments")
            .await
            .unwrap_or_default()
        {
            let [namespace, name] =
                ["namespace", "name"].map(|field| text(&workload["metadata"][field]));
            let _ = self.report_ready(&format!("{namespace}/{name}")).await;
        }
    }

    /// A new leader gives up a sleep that had only begun, and begins it again.
    fn may_lose(step: &str, loss: &str) -> bool {
        ["create", "sleep"].contains(&step) && loss.contains("web-quintet-resolver was deleted")
    }

    /// It is never at zero, and its pods are never withheld, without a way to the resolver.
    fn check_order(writes: &[Arc<Call>]) -> Result<()> {
        let mut is_diverted = false;
        let mut is_asleep = false;
        let mut is_withheld = false;
        for write in writes {
            match write.resource() {
                "endpointslices" => is_diverted = write.method() != "DELETE",
                "deployments" => is_asleep = write.json()["spec"]["replicas"] == 0,
                "services" if write.json()["spec"].is_object() => {
                    is_withheld =
                        write.json()["spec"]["selector"]["quintet.dev/pods-withheld"].is_string();
                }
                _ => {}
            }
            ensure!(
                is_diverted || !(is_asleep || is_withheld),
                "after {write}, requests would be lost"
            );
        }
        Ok(())
    }

    /// Ports that were given up rest for ten minutes.
    async fn clean_up(&self) -> Result<()> {
        for route in self
            .api
            .list("/api/v1/namespaces/quintet/configmaps")
            .await?
        {
            if route["metadata"]["annotations"]["quintet.dev/owner"] == SUBJECT {
                self.api
                    .delete(
                        CONFIG_MAP,
                        &format!("quintet/{}", text(&route["metadata"]["name"])),
                    )
                    .await?;
            }
        }
        Ok(())
    }
}

impl ScaleToZero {
    /// Reports the workload's replicas as ready, and says how many they are.
    async fn report_ready(&self, key: &str) -> Result<u64> {
        let workload = self.api.get(DEPLOYMENT, key).await?;
        let [wanted, ready] = [
            &workload["spec"]["replicas"],
            &workload["status"]["readyReplicas"],
        ]
        .map(|count| count.as_u64().unwrap_or_default());
        if wanted != ready {
            self.api
                .patch_status(
                    DEPLOYMENT,
                    key,
                    json!({"replicas": wanted, "readyReplicas": wanted}),
                )
                .await?;
        }
        Ok(wanted)
    }

    async fn ensure_state(&self, key: &str, replicas: u64, reason: &str) -> Result<()> {
        let running = self.report_ready(key).await?;
        ensure_reason(&self.api, ELASTI_SERVICE, key, reason).await?;
        ensure!(running == replicas, "it has {running} replicas");
        let private = self
            .api
            .get(
                SERVICE,
                &Key::from(key)
                    .sibling(private_name(&Key::from(key).name))
                    .to_string(),
            )
            .await?;
        let routes = self
            .api
            .read("/api/v1/namespaces/quintet/configmaps")
            .await?;
        ensure!(
            routes.contains(&format!("{}\\", text(&private["spec"]["clusterIP"]))),
            "no route has its address"
        );
        Ok(())
    }
}

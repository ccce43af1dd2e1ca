use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, Release,
    proxy::Tap,
    scenarios::scylla_monitoring::{
        MONITORING, PROMETHEUS, handshake, is_built, parties, until_built, values,
    },
};
use quintet::meta::{
    Key, Kind,
    kinds::{
        CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, INGRESS, NETWORK_POLICY, ROLE, ROLE_BINDING,
        SECRET, SERVICE, SERVICE_ACCOUNT,
    },
};
use serde_json::{Value, json};

use crate::{
    api::scylla_monitoring::{RULE, SERVICE_MONITOR},
    chaos::scenario::{self, MARKER, SUBJECT, Scenario},
};

pub struct ScyllaMonitoring {
    api: Api,
}

impl Scenario for ScyllaMonitoring {
    const CHART: &str = "scylla-monitoring";
    const KIND: Kind = MONITORING;
    const WRITES: &[Kind] = &[
        PROMETHEUS,
        SERVICE_MONITOR,
        RULE,
        DEPLOYMENT,
        SERVICE,
        SERVICE_ACCOUNT,
        ROLE,
        ROLE_BINDING,
        NETWORK_POLICY,
        DISRUPTION_BUDGET,
        INGRESS,
        CONFIG_MAP,
        SECRET,
    ];
    const CHILD: Kind = DEPLOYMENT;
    const CRDS: &[Kind] = &[MONITORING, PROMETHEUS];
    const STEPS: &[&str] = &["create", "expose", "hide and damage", "replace", "remove"];
    /// The handshake vouches for these.
    const RANDOM: &[&str] = &["ca-bundle.crt", "scylla-operator.scylladb.com/inputs-hash"];

    async fn install(plane: &mut ControlPlane, _: &Tap) -> Result<(Self, Release)> {
        Ok((
            Self {
                api: plane.api.clone(),
            },
            Release::install(plane, Self::CHART, values()).await?,
        ))
    }

    fn objects(_: &str) -> Vec<(Kind, Value)> {
        let selector = json!({"matchLabels": {"app.kubernetes.io/name": "scylla"}});
        vec![(
            MONITORING,
            json!({"spec": {"type": "SaaS", "endpointsSelector": selector}}),
        )]
    }

    async fn check_good(&self, key: &Key, _: &[Ipv4Addr]) -> Result<()> {
        let monitoring = self.api.get(MONITORING, &key.to_string()).await?;
        ensure!(
            is_built(&monitoring),
            "{key} has the status {}",
            monitoring["status"]
        );
        let (grafana, prometheus) = parties(&self.api, key).await?;
        handshake(&grafana, &prometheus).map(drop)
    }

    async fn act(&self, step: &str) -> Result<()> {
        let api = &self.api;
        let expose = |ingress| json!({"spec": {"components": {"grafana": {"exposeOptions": {"webInterface": {"ingress": ingress}}}}}});
        match step {
            "expose" => {
                api.patch(
                    MONITORING,
                    SUBJECT,
                    expose(json!({"dnsDomains": ["grafana.example"]})),
                )
                .await
            }
            "hide and damage" => {
                api.delete(SERVICE, "apps/web-grafana").await?;
                api.patch(
                    SECRET,
                    "apps/web-grafana-admin-credentials",
                    json!({"metadata": {"labels": null}}),
                )
                .await?;
                api.patch(MONITORING, SUBJECT, expose(json!({"disabled": true})))
                    .await
            }
            "replace" => {
                api.delete(MONITORING, SUBJECT).await?;
                let longer = json!({"spec": {"components": {"prometheus": {"retention": "2d"}}}});
                scenario::create::<Self>(api, &SUBJECT.into(), &longer).await
            }
            _ => api.delete(MONITORING, SUBJECT).await,
        }
    }

    async fn check(&self, step: &str, replicas: &[Ipv4Addr]) -> Result<()> {
        if step != "remove" {
            return self.check_good(&SUBJECT.into(), replicas).await;
        }
        let left = e2e::scenarios::scylla_monitoring::children(&self.api, SUBJECT).await?;
        ensure!(left.is_empty(), "{} children are left", left.len());
        Ok(())
    }

    fn all_options(_: &str) -> Value {
        let ingress = json!({"webInterface": {"ingress": {"dnsDomains": ["grafana.example"], "ingressClassName": "a"}}});
        let claim = json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}});
        let prometheus = json!({
            "retention": "2d", "scrapeInterval": "10s", "extraLabels": {"a": "b"}, "disabledAlerts": ["DiskFull"],
            "allowedClients": [{"podSelector": {"matchLabels": {"a": "b"}}}],
            "storage": claim, "manager": {"name": "a", "port": 1}, "alertmanager": {"namespace": "a"},
        });
        let grafana = json!({"exposeOptions": ingress, "resources": {"limits": {"memory": "1Gi"}}, "servingCertSecretName": ""});
        let components = json!({"prometheus": prometheus, "grafana": grafana});
        json!({"spec": {"type": "SaaS", "endpointsSelector": {"matchLabels": {"a": "b"}}, "components": components}})
    }

    fn refused_extreme() -> (Value, &'static str) {
        let selector =
            json!({"matchExpressions": [{"key": "a", "operator": "日本語", "values": []}]});
        (
            json!({"spec": {"endpointsSelector": selector}}),
            "endpointsSelector",
        )
    }

    fn garbage() -> (Kind, Value, &'static str) {
        (
            MONITORING,
            json!({"components": {"grafana": {"disabled": "perhaps"}}}),
            "disabled: invalid type",
        )
    }

    async fn corrupt_secrets(&self) -> Result<()> {
        let api = &self.api;
        let junk = json!({"stringData": {"tls.crt": MARKER, "tls.key": MARKER, "jwt": format!("${MARKER}")}});
        for name in [
            "bystander-grafana-serving-ca",
            "bystander-prometheus-serving-certs",
        ] {
            let key = format!("apps/{name}");
            api.patch(SECRET, &key, junk.clone()).await?;
            api.until(SECRET, &key, "is renewed", |secret| {
                secret["data"]["tls.crt"] != secret["data"]["tls.key"]
            })
            .await?;
        }
        api.put(SECRET, "apps/theirs", junk).await?;
        let auth = json!({"type": "BearerToken", "bearerTokenOptions": {"secretRef": {"name": "theirs", "key": "jwt"}}});
        let source = json!({"url": "https://prometheus", "prometheusOptions": {"auth": auth}});
        let grafana = json!({"servingCertSecretName": "theirs", "datasources": [source]});
        let external = json!({"spec": {"components": {"prometheus": {"mode": "External"}, "grafana": grafana}}});
        scenario::create::<Self>(api, &SUBJECT.into(), &external).await?;
        until_built(api, SUBJECT).await.map(drop)
    }

    /// The successor races the garbage collector for the children.
    fn may_lose(step: &str, loss: &str) -> bool {
        step == "replace" && loss.contains("apps/web") && !loss.contains("password replaced")
    }
}

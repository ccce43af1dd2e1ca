//! What KubeElasti leaves behind.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{
    Api, ControlPlane, ThirdParty, ensure_eq, kubeelasti_crd,
    scenarios::scale_to_zero::{ELASTI_SERVICE, WEB, Web, private_name},
};
use quintet::client::Subresource;
use quintet::{
    client::Cluster,
    meta::kinds::{ENDPOINT_SLICE, SERVICE},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{PAUSED, PAUSED_REPLICAS, Rig, SCALED_OBJECT, idle};

/// A stand-in for KubeElasti: it writes what that would, under its field manager.
pub struct KubeElasti(Cluster);

impl KubeElasti {
    pub fn new(api: &Api) -> Result<Self> {
        Ok(Self(Cluster::connect(
            api.config.clone(),
            "manager",
            Duration::from_secs(30),
        )?))
    }

    pub fn slice_key(web: &Web) -> String {
        format!(
            "{}/{}",
            web.key.namespace,
            private_name(&web.key.name).replace("-pvt-", "-endpointslice-to-resolver-")
        )
    }

    /// Returns the private Service.
    pub async fn manage(&self, web: &Web) -> Result<Value> {
        let finalizer = json!({"metadata": {"finalizers": ["elasti.truefoundry.com/finalizer"]}});
        let uid = self
            .0
            .merge(ELASTI_SERVICE, &web.key, &finalizer)
            .await?
            .uid;
        let name = private_name(&web.key.name);
        let mut spec = web.service.clone();
        spec["type"] = "LoadBalancer".into();
        let owner = json!({
            "apiVersion": ELASTI_SERVICE.api_version, "kind": "ElastiService", "name": web.key.name, "uid": uid,
            "controller": true, "blockOwnerDeletion": true,
        });
        let metadata = json!({
            "name": name, "ownerReferences": [owner],
            "labels": {"app.kubernetes.io/instance": "argo"}, "annotations": {"prometheus.io/scrape": "true"},
        });
        Ok(self
            .0
            .create(
                SERVICE,
                &web.key.sibling(&name),
                &json!({"metadata": metadata, "spec": spec}),
            )
            .await?)
    }

    pub async fn put_to_sleep(&self, web: &Web, resolver: &str, port: u16) -> Result<()> {
        let key = quintet::meta::Key::from(Self::slice_key(web));
        self.0
            .merge_subresource::<IgnoredAny>(
                web.kind,
                &web.key,
                Subresource::Scale,
                &json!({"spec": {"replicas": 0}}),
            )
            .await?;
        let slice = json!({
            "metadata": {"name": key.name, "labels": {"kubernetes.io/service-name": web.key.name}},
            "addressType": "IPv4", "ports": [{"name": "http", "port": port}], "endpoints": [{"addresses": [resolver]}],
        });
        self.0.create::<Value>(ENDPOINT_SLICE, &key, &slice).await?;
        let status = json!({"status": {"mode": "proxy", "lastScaledUpTime": "2026-01-01T00:00:00.123456789Z"}});
        Ok(self
            .0
            .merge_subresource::<IgnoredAny>(ELASTI_SERVICE, &web.key, Subresource::Status, &status)
            .await
            .map(drop)?)
    }
}

pub async fn under_kubeelastis_crd_its_objects_are_taken_over() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let web = Web::new(WEB);
    let api = &plane.api.clone();
    api.apply("", &kubeelasti_crd().await?).await?;
    ThirdParty::KEDA.install(api).await?;
    web.deploy(api).await?;
    let mut spec = web.spec(&idle());
    spec["autoscaler"] = json!({"type": "keda", "name": "web"});
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    api.put(
        SCALED_OBJECT,
        WEB,
        json!({"spec": {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 1}}),
    )
    .await?;
    let old = KubeElasti::new(api)?;
    let theirs = old.manage(&web).await?;
    old.put_to_sleep(&web, "192.0.2.99", 8012).await?;
    old.0
        .merge(
            SCALED_OBJECT,
            &web.key,
            &json!({"metadata": {"annotations": {PAUSED: "true", PAUSED_REPLICAS: "0"}}}),
        )
        .await?;

    let rig = Rig::start_on(plane, json!({"crds": {"enabled": false}})).await?;
    api.until_gone(ENDPOINT_SLICE, &KubeElasti::slice_key(&web))
        .await?;
    ensure_eq!(
        api.get(ENDPOINT_SLICE, "shop/web-quintet-resolver").await?["endpoints"][0]["addresses"][0],
        "192.0.2.1"
    );
    ensure_eq!(
        rig.controller
            .metric("elasti_operator_scale_counter", "")
            .await?,
        0
    );
    let ours = api
        .get(SERVICE, &format!("shop/{}", private_name("web")))
        .await?;
    ensure_eq!(
        [&ours["metadata"]["uid"], &ours["spec"]["clusterIP"]],
        [&theirs["metadata"]["uid"], &theirs["spec"]["clusterIP"]]
    );
    ensure_eq!(
        [&ours["spec"]["type"], &ours["spec"]["ports"][0]["nodePort"]],
        [&json!("ClusterIP"), &Value::Null]
    );
    ensure_eq!(
        ours["metadata"]["labels"],
        json!({"quintet.dev/managed-by": "scale-to-zero"})
    );
    ensure_eq!(
        ours["metadata"]["annotations"]["prometheus.io/scrape"],
        Value::Null
    );

    ensure_dropped_conditions_are_not_rewritten(&rig).await?;

    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", Some("true"))
        .await?;
    rig.send_held_request(&web).await?;
    rig.set_ready(&web).await?;
    api.until(ELASTI_SERVICE, WEB, "serves", |object| {
        object["status"]["mode"] == "serve"
    })
    .await?;
    ensure_eq!(
        api.get(SCALED_OBJECT, WEB).await?["metadata"]["annotations"],
        Value::Null
    );
    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", None)
        .await?;
    rig.until_replicas(&web, 0).await?;
    api.delete(SERVICE, WEB).await?;
    api.until_events("shop", "ServiceNotFound").await.map(drop)
}

/// Once the server has dropped the conditions, they are not written again and again.
async fn ensure_dropped_conditions_are_not_rewritten(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    let counts = async || {
        let reconciles = rig
            .controller
            .metric("elasti_operator_reconcile_count", "")
            .await?;
        anyhow::Ok((
            reconciles,
            rig.controller
                .metric("rest_client_requests_total", "PATCH")
                .await?,
        ))
    };
    let before = counts().await?;
    for number in 1..=20 {
        api.annotate(ELASTI_SERVICE, WEB, "nudge", Some(&number.to_string()))
            .await?;
        rig.controller
            .until_metric("elasti_operator_reconcile_count", "", |reconciles| {
                reconciles >= before.0 + number
            })
            .await?;
    }
    let writes = counts().await?.1 - before.1;
    ensure!(
        writes < 20,
        "20 reconciles made {writes} writes, lease renewals included"
    );
    Ok(())
}

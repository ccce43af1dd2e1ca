//! Manifests that were written for the replaced tools.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, Release, ThirdParty, ensure_eq,
    scenarios::{
        cstor_replica::values,
        deployment_splitter::SYNC_TARGET,
        scylla_monitoring::until_built,
        virtualservice::{SIDECAR, VIRTUAL_SERVICE},
    },
    text, upstream,
};
use quintet::{Kind, kinds};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{cstor_replica, scylla_monitoring, virtualservice};

pub fn read(path: &str) -> Result<String> {
    Ok(std::fs::read_to_string(upstream(path).context("no fixtures")?)?)
}

/// The contents of the manifests in a folder, CRDs aside.
pub fn manifests(folder: &str) -> Result<Vec<String>> {
    let mut manifests = Vec::new();
    for entry in upstream(folder).context("no fixtures")?.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "yaml") && !path.to_string_lossy().contains("/crd-") {
            manifests.push(std::fs::read_to_string(path)?);
        }
    }
    ensure!(!manifests.is_empty(), "{folder} has no manifests");
    Ok(manifests)
}

/// Under our SyncTarget CRD, and then under kcp's.
pub async fn kcps_demo_is_split() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    let release = Release::install(&plane, "deployment-splitter", json!({"splitRoots": true})).await?;
    for file in ["synctarget-us-east1", "synctarget-us-west1", "crd-synctargets.workload.kcp.dev"] {
        api.apply("", &read(&format!("deployment-splitter/{file}.yaml"))?).await?;
    }
    let _replica = release.run(&plane).await?;
    api.apply("default", &read("deployment-splitter/deployment-kubecon.yaml")?).await?;
    api.kubectl("-n default label deployment/my-deployment quintet.dev/split=true").await?;
    for target in ["us-east1", "us-west1"] {
        let key = format!("default/my-deployment--{target}");
        api.until(kinds::DEPLOYMENT, &key, "has half", |leaf| leaf["spec"]["replicas"] == 5).await?;
        api.until_reason(SYNC_TARGET, target, "NoKubeconfig").await?;
    }
    Ok(())
}

pub async fn monitorings_converge() -> Result<()> {
    let (plane, release) = scylla_monitoring::install().await?;
    let api = &plane.api;
    ThirdParty::PROMETHEUS_OPERATOR.install(api).await?;
    let _replica = release.run(&plane).await?;
    for (number, manifest) in manifests("scylla-monitoring/examples")?.iter().enumerate() {
        let namespace = format!("example-{number}");
        api.namespace(&namespace).await?;
        let data = json!({"token": "a", "tls.crt": "b", "tls.key": "c", "ca.crt": "d"});
        for name in ["prometheus-bearer-token", "prometheus-client-certs"] {
            api.put(kinds::SECRET, &format!("{namespace}/{name}"), json!({"stringData": data})).await?;
        }
        api.put(kinds::CONFIG_MAP, &format!("{namespace}/prometheus-serving-ca"), json!({"data": data})).await?;
        let mut monitoring: Value = serde_yaml::from_str(manifest)?;
        monitoring["metadata"]["namespace"] = namespace.as_str().into();
        api.apply(&namespace, &monitoring.to_string()).await?;
        until_built(api, &format!("{namespace}/{}", text(&monitoring["metadata"]["name"]))).await?;
    }
    Ok(())
}

pub async fn replicas_are_handled() -> Result<()> {
    const LEGACY: Kind = Kind::new("openebs.io/v1alpha1", "CStorVolumeReplica", "cstorvolumereplicas");
    let mut replica: Value = serde_yaml::from_str(&read("cstor-replica/cvr/v1alpha1-provisioned.yaml")?)?;
    let pool = text(&replica["metadata"]["labels"]["cstorpool.openebs.io/uid"]).to_owned();
    let mut values = values("node");
    values["pool"] = json!({"node": "node", "cstorId": pool});
    let rig = cstor_replica::Rig::start(ThirdParty::LEGACY_CSTOR, values).await?;
    rig.engine(&format!("zpool create cstor-{pool}")).await?;
    // What the server assigned in the capture, and the target's address.
    replica["metadata"]
        .as_object_mut()
        .context("no metadata")?
        .retain(|name, _| name != "uid" && name != "resourceVersion");
    replica["spec"]["targetIP"] = "127.0.0.1".into();
    rig.plane.api.apply("openebs", &replica.to_string()).await?;

    let key = format!("openebs/{}", text(&replica["metadata"]["name"]));
    let handled = rig.plane.api.until(LEGACY, &key, "is Offline", |it| it["status"]["phase"] == "Offline").await?;
    ensure_eq!(handled["status"]["capacity"], json!({"totalAllocated": "6K", "used": "6K"}));
    let volumes = rig.engine(&format!("zfs list -H -r -o volsize,io.openebs:zvol_replica_id cstor-{pool}")).await?;
    ensure_eq!(
        volumes.lines().last(),
        Some(format!("{}\t{}", 500_u64 << 30, text(&replica["spec"]["replicaid"])).as_str())
    );
    Ok(())
}

/// Each file is applied beside bookinfo, checked in the Sidecar of `productpage`, and deleted again.
pub async fn istios_samples_give_the_expected_sidecars() -> Result<()> {
    let rig = virtualservice::Rig::install(json!({"firstCall": "passthrough"})).await?;
    let api = &rig.api;
    for namespace in
        "nsa nsb default-ignore other banana hello hello1 hello2 foo bar istio-config ns1 ns2 testns".split(' ')
    {
        api.namespace(namespace).await?;
    }
    for file in ["bookinfo", "bookinfo-db", "destination-rule-all"] {
        api.apply("mesh", &read(&format!("virtualservice/bookinfo/{file}.yaml"))?).await?;
    }
    api.annotate(kinds::NAMESPACE, "mesh", "lazy-xds", Some("true")).await?;
    let _replica = rig.start().await?;
    for (file, imports) in SAMPLES {
        // The samples were not all written for an API server.
        let invalid = ["reviews-bogushost", "reviews-2port", "service-entry-ignore"];
        let manifests =
            read(&format!("virtualservice/virtualservices/{file}.yaml"))?.replace("nsA", "nsa").replace("nsB", "nsb");
        let objects =
            serde_yaml::Deserializer::from_str(&manifests).map(Value::deserialize).collect::<Result<Vec<_>, _>>()?;
        let mut list = String::new();
        for mut object in
            objects.into_iter().filter(|it| it.is_object() && !invalid.contains(&text(&it["metadata"]["name"])))
        {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = "mesh".into();
            }
            list += &object.to_string();
        }
        api.apply("", &list).await?;
        // A Sidecar that shows this later object has been planned with all of the file.
        api.put(VIRTUAL_SERVICE, "mesh/marker", json!({"spec": {"hosts": [format!("{file}.invalid")]}})).await?;
        let imports = format!("{imports} */{file}.invalid */virtualservice.quintet@ istio-system/*");
        let mut expected: Vec<_> = imports.split_whitespace().map(|it| it.replace('@', ".svc.cluster.local")).collect();
        expected.sort();
        let egress = json!([{"hosts": expected}]);
        api.until(SIDECAR, "mesh/lazyxds-productpage", &format!("has {egress}"), |it| it["spec"]["egress"] == egress)
            .await?;
        e2e::run(api.command("kubectl").args(["delete", "--wait=false", "-f", "-"]), &list).await?;
    }
    for caller in ["details", "mongodb", "ratings", "reviews"] {
        let selector = api.get(SIDECAR, &format!("mesh/lazyxds-{caller}")).await?["spec"]["workloadSelector"].take();
        ensure_eq!(selector, json!({"labels": {"app": caller}}));
    }
    Ok(())
}

/// What each file adds for a caller in `mesh`. `@` stands for the Services' suffix.
const SAMPLES: [(&str, &str); 14] = [
    ("bookinfo-all-v1", "*/details.mesh@ */productpage.mesh@ */ratings.mesh@ */reviews.mesh@"),
    ("bookinfo-gateway", ""),
    ("reviews-80-20", "*/reviews.mesh@"),
    ("reviews-jason-v2-v3", "*/reviews.mesh@"),
    ("delegate", ""),
    (
        "destination-hosts",
        "*/external-reviews.org */*.eu.bookinfo.com */reviews.istio-system@ */details.istio-system@ */details.banana@ \
         */hello.hello@ */hello.hello1@ */hello.hello2@",
    ),
    ("egress-google-apis", "*/www.googleapis.com mesh/www.googleapis.com"),
    ("exportto-conflicts", "*/*.productpage */*.productpage.c */*.d"),
    ("lazyxds-related", "*/web-svc-related1.lazyxds-example@"),
    (
        "sidecar-scope",
        "*/http1.ns1@ */http2.ns1@ */tcp1.ns1@ */http1.ns2@ */http2.ns2@ */tcp1.ns2@ istio-config/* istio-config/*.local",
    ),
    ("tcp-echo-20-v2", ""),
    ("tcp-mongo", "*/mongo.prod@"),
    ("tls-expose-istiod", ""),
    ("via-egressgateway", "*/egressgateway.bookinfo.com"),
];

//! Manifests that were written for the replaced tools.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, Release, ThirdParty, ensure_eq,
    scenarios::{
        cstor_replica::values, deployment_splitter::SYNC_TARGET, scylla_monitoring::until_built,
        virtualservice::SIDECAR,
    },
    text, upstream,
};
use quintet::{Kind, kinds};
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

pub async fn bookinfo_gets_its_sidecar() -> Result<()> {
    let (plane, release) = virtualservice::install(json!({"firstCall": "passthrough"})).await?;
    let api = &plane.api;
    for file in
        ["bookinfo/bookinfo.yaml", "virtualservices/bookinfo-gateway.yaml", "virtualservices/reviews-80-20.yaml"]
    {
        api.apply("mesh", &read(&format!("virtualservice/{file}"))?).await?;
    }
    api.annotate(kinds::NAMESPACE, "mesh", "lazy-xds", Some("true")).await?;
    let _replica = virtualservice::start(&plane, &release).await?;
    let sidecar = api.until_exists(SIDECAR, "mesh/lazyxds-productpage").await?;
    let hosts = ["*/reviews.mesh.svc.cluster.local", "*/virtualservice.quintet.svc.cluster.local", "istio-system/*"];
    ensure_eq!(sidecar["spec"]["egress"], json!([{"hosts": hosts}]));
    Ok(())
}

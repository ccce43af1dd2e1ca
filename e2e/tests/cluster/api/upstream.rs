//! Manifests that were written for the replaced tools.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, Release, ThirdParty, ensure_eq,
    scenarios::{
        cstor_replica::{REPLICA, until_phase},
        deployment_splitter::SYNC_TARGET,
        scylla_monitoring::{MONITORING, children, until_built},
        virtualservice::{RECORD, SIDECAR, VIRTUAL_SERVICE, heard, put_pod},
    },
    text, upstream,
};
use quintet::meta::{Kind, kinds};
use serde_json::{Value, json};

use crate::api::{cstor_replica, scylla_monitoring, virtualservice};
use crate::runner::{Test, UPSTREAM_FIXTURES, tests};

pub fn tests() -> Vec<Test> {
    tests![
        kcps_demo_is_split.needs(UPSTREAM_FIXTURES),
        monitorings_converge_from_any_to_any
            .needs(UPSTREAM_FIXTURES)
            .slow(),
        the_monitoring_crd_is_a_superset.needs(UPSTREAM_FIXTURES),
        scylla_metrics_are_real.needs(UPSTREAM_FIXTURES),
        replicas_are_handled.needs(UPSTREAM_FIXTURES).slow(),
        engine_captures_are_understood.needs(UPSTREAM_FIXTURES),
        the_stand_in_engine_prints_the_captures.needs(UPSTREAM_FIXTURES),
        istios_samples_give_the_expected_sidecars
            .needs(UPSTREAM_FIXTURES)
            .slow(),
    ]
}

pub fn read(path: &str) -> Result<String> {
    Ok(std::fs::read_to_string(
        upstream(path).context("no fixtures")?,
    )?)
}

/// The contents of the manifests in a folder, CRDs aside.
pub fn manifests(folder: &str) -> Result<Vec<String>> {
    let mut manifests = Vec::new();
    for entry in upstream(folder).context("no fixtures")?.read_dir()? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
            && !path.to_string_lossy().contains("/crd-")
        {
            manifests.push(std::fs::read_to_string(path)?);
        }
    }
    ensure!(!manifests.is_empty(), "{folder} has no manifests");
    Ok(manifests)
}

/// Under Quintet's SyncTarget CRD, and then under kcp's.
pub async fn kcps_demo_is_split() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    let release =
        Release::install(&plane, "deployment-splitter", json!({"splitRoots": true})).await?;
    for file in [
        "synctarget-us-east1",
        "synctarget-us-west1",
        "crd-synctargets.workload.kcp.dev",
    ] {
        api.apply("", &read(&format!("deployment-splitter/{file}.yaml"))?)
            .await?;
    }
    let _replica = release.run(&plane).await?;
    api.apply(
        "default",
        &read("deployment-splitter/deployment-kubecon.yaml")?,
    )
    .await?;
    api.kubectl("-n default label deployment/my-deployment quintet.dev/split=true")
        .await?;
    for target in ["us-east1", "us-west1"] {
        let key = format!("default/my-deployment--{target}");
        api.until(kinds::DEPLOYMENT, &key, "has half", |leaf| {
            leaf["spec"]["replicas"] == 5
        })
        .await?;
        api.until_reason(SYNC_TARGET, target, "NoKubeconfig")
            .await?;
    }
    Ok(())
}

/// Each example is changed into each other, and must end as if it had been made that way.
pub async fn monitorings_converge_from_any_to_any() -> Result<()> {
    const KEY: &str = "db/example";
    let rig = scylla_monitoring::Rig::start(json!({})).await?;
    let api = &rig.api;
    let data = json!({"token": "a", "tls.crt": "b", "tls.key": "c", "ca.crt": "d"});
    for name in ["prometheus-bearer-token", "prometheus-client-certs"] {
        api.put(
            kinds::SECRET,
            &format!("db/{name}"),
            json!({"stringData": data}),
        )
        .await?;
    }
    api.put(
        kinds::CONFIG_MAP,
        "db/prometheus-serving-ca",
        json!({"data": data}),
    )
    .await?;
    let examples = manifests("scylla-monitoring/examples")?;
    let specs = examples
        .iter()
        .map(|text| Ok(serde_yaml::from_str::<Value>(text)?["spec"].take()));
    let specs: Vec<Value> = specs.collect::<Result<_>>()?;
    let turn_into = async |spec: &Value| {
        api.put(MONITORING, KEY, json!({"spec": spec})).await?;
        until_built(api, KEY).await?;
        scylla_monitoring::shape(api, KEY).await
    };
    let mut fresh = Vec::new();
    for spec in &specs {
        fresh.push(turn_into(spec).await?);
        api.delete(MONITORING, KEY).await?;
        // No garbage collector runs here.
        let all: String = children(api, KEY)
            .await?
            .iter()
            .map(Value::to_string)
            .collect();
        e2e::run(
            api.command("kubectl")
                .args(["delete", "--wait=false", "-f", "-"]),
            &all,
        )
        .await?;
    }
    for (from, to) in (0..specs.len())
        .flat_map(|from| (0..specs.len()).map(move |to| (from, to)))
        .filter(|pair| pair.0 != pair.1)
    {
        // The mode can be changed only by way of a spec that has no `prometheus`.
        let is_external = |spec: &Value| spec["components"]["prometheus"]["mode"] == "External";
        let bare = json!({"endpointsSelector": {}});
        for spec in [&bare, &specs[from]]
            .into_iter()
            .chain((is_external(&specs[from]) != is_external(&specs[to])).then_some(&bare))
        {
            api.put(MONITORING, KEY, json!({"spec": spec})).await?;
            until_built(api, KEY).await?;
        }
        scylla_monitoring::ensure_alike(&turn_into(&specs[to]).await?, &fresh[to])
            .with_context(|| format!("{from} to {to}"))?;
    }
    Ok(())
}

pub async fn the_monitoring_crd_is_a_superset() -> Result<()> {
    fn compare(path: &str, theirs: &Value, ours: &Value) -> Result<()> {
        ensure!(ours.is_object(), "Quintet's CRD lacks {path}");
        // Those of Kubernetes' own types are no more than zero values.
        if theirs["default"] != "" {
            ensure_eq!((path, &ours["default"]), (path, &theirs["default"]));
        }
        for (name, inner) in theirs["properties"].as_object().into_iter().flatten() {
            compare(&format!("{path}.{name}"), inner, &ours["properties"][name])?;
        }
        if theirs["items"].is_object() {
            compare(path, &theirs["items"], &ours["items"])
        } else {
            Ok(())
        }
    }
    let ours = e2e::run(
        tokio::process::Command::new("scylla-monitoring").arg("crds"),
        "",
    )
    .await?;
    let [theirs, ours] = [
        read("scylla-monitoring/crds/scylla.scylladb.com_scylladbmonitorings.yaml")?,
        ours,
    ]
    .map(|crd| {
        serde_yaml::from_str::<Value>(&crd).unwrap_or_default()["spec"]["versions"][0]["schema"]
                ["openAPIV3Schema"]
                .take()
    });
    ensure!(
        theirs["properties"]["spec"].is_object(),
        "their CRD was not read"
    );
    compare(
        "spec",
        &theirs["properties"]["spec"],
        &ours["properties"]["spec"],
    )
}

/// Every query is answered by the stand-in exporter, so its names are checked here.
pub async fn scylla_metrics_are_real() -> Result<()> {
    // Neither list has these. They are in ScyllaDB's own dashboards, or in its source or Manager's.
    const UNLISTED: [&str; 7] = [
        "storage_proxy_coordinator_cas_",
        "manager_healthcheck_rest_status",
        "rpc_client_",
        "alternator_op_latency",
        "manager_backup_files_",
        "manager_repair_progress",
        "manager_restore_progress",
    ];
    let published = read("scylla-monitoring/metrics/metric-names.txt")?;
    let described = read("../reference/scylla-monitoring.md")?;
    for name in scylla_monitoring::exporter::names().filter_map(|name| name.strip_prefix("scylla_"))
    {
        let is_described = [format!("`{name}`"), format!("`scylla_{name}")]
            .iter()
            .any(|spelling| described.contains(spelling));
        let is_published = published
            .lines()
            .any(|line| line.strip_prefix("scylla_") == Some(name));
        ensure!(
            is_described || is_published || UNLISTED.iter().any(|prefix| name.starts_with(prefix)),
            "{name} is made up"
        );
    }
    Ok(())
}

/// Each manifest under each CRD, on the pool that its labels name.
pub async fn replicas_are_handled() -> Result<()> {
    const LEGACY: Kind = Kind::new(
        "openebs.io/v1alpha1",
        "CStorVolumeReplica",
        "cstorvolumereplicas",
    );
    let rig = cstor_replica::Rig::prepare().await?;
    ThirdParty::LEGACY_CSTOR.install(&rig.api).await?;
    // The clone's source comes before it.
    let files = [
        ("v1-new.composed", "5368709120\ton\t127.0.0.1"),
        ("v1-clone.composed", "5368709120\ton\t127.0.0.1"),
        ("v1-restore.composed", "5368709120\ton\t"),
        ("v1alpha1-provisioned", "536870912000\ton\t127.0.0.1"),
        ("v1alpha1-scaleup-recreate", "536870912000\toff\t127.0.0.1"),
        ("v1alpha1-recreate-without-replicaid", ""),
    ];
    ensure_eq!(manifests("cstor-replica/cvr")?.len(), files.len());
    for (kind, total) in [(REPLICA, "total"), (LEGACY, "totalAllocated")] {
        let mut current = String::new();
        for (file, expected) in files {
            let mut replica: Value =
                serde_yaml::from_str(&read(&format!("cstor-replica/cvr/{file}.yaml"))?)?;
            // What the server assigned in the capture, and the target's address.
            let metadata = replica["metadata"].as_object_mut().context("no metadata")?;
            metadata.retain(|name, _| {
                ["name", "namespace", "labels", "annotations", "finalizers"]
                    .contains(&name.as_str())
            });
            (replica["apiVersion"], replica["spec"]["targetIP"]) =
                (kind.api_version.into(), "127.0.0.1".into());
            let labels = &mut replica["metadata"]["labels"];
            if kind == REPLICA
                && let Some(uid) = labels
                    .as_object_mut()
                    .and_then(|labels| labels.remove("cstorpool.openebs.io/uid"))
            {
                labels["cstorpoolinstance.openebs.io/uid"] = uid;
            }
            let [legacy, instance] = ["cstorpool", "cstorpoolinstance"]
                .map(|prefix| text(&labels[format!("{prefix}.openebs.io/uid")]).to_owned());
            let pool = format!("cstor-{legacy}{instance}");
            let volume = format!("{pool}/{}", text(&labels["cstorvolume.openebs.io/name"]));
            if std::mem::replace(&mut current, pool.clone()) != pool {
                rig.engine.run(&format!("zpool create {pool}")).await?;
            }
            let flags = [
                format!("--cstor-id={legacy}"),
                format!("--cspi-id={instance}"),
                format!("--pool-name={instance}"),
            ];
            let _controller = rig.run_with(&flags).await?;
            rig.api.apply("openebs", &replica.to_string()).await?;
            let key = format!("openebs/{}", text(&replica["metadata"]["name"]));
            if expected.is_empty() {
                rig.api
                    .until(kind, &key, "asks for its id", |replica| {
                        text(&replica["status"]["message"]).contains("spec.replicaid")
                    })
                    .await?;
                continue;
            }
            let phase = if file == "v1-restore.composed" {
                "Error"
            } else {
                "Offline"
            };
            rig.api
                .until(kind, &key, &format!("is {phase}"), |replica| {
                    replica["status"]["phase"] == phase
                        && replica["status"]["capacity"][total] == "6K"
                })
                .await?;
            let on_disk = rig
                .engine
                .run(&format!(
                    "zfs list -Hp -o volsize,quorum,io.openebs:targetip {volume}"
                ))
                .await?;
            ensure_eq!((file, on_disk.trim_end_matches('\n')), (file, expected));
            rig.engine
                .run(&format!("zfs snapshot {volume}@snapshot-1"))
                .await?;
        }
        // The next round uses the same pools' names.
        for replica in rig
            .api
            .list(&format!("/apis/{}/cstorvolumereplicas", kind.api_version))
            .await?
        {
            let key = format!("openebs/{}", text(&replica["metadata"]["name"]));
            rig.api
                .patch(kind, &key, json!({"metadata": {"finalizers": null}}))
                .await?;
            rig.api.delete(kind, &key).await?;
        }
    }
    Ok(())
}

/// The stand-in replays what the real engine printed.
pub async fn engine_captures_are_understood() -> Result<()> {
    let rig = cstor_replica::Rig::with_volume().await?;
    let name = regex::Regex::new(r"cstor-p1\\/pvc-.")?;
    for (file, phase) in [
        ("healthy", "Healthy"),
        ("degraded", "Degraded"),
        ("degraded-quorum0", "NewReplicaDegraded"),
        ("rebuilding", "Rebuilding"),
        ("rebuilding-quorum0", "ReconstructingNewReplica"),
        ("offline", "Offline"),
        ("rebuild-failed-quorum0", "ReconstructingNewReplica"),
        ("missing-or-no-target", "Error"),
    ] {
        let capture = read(&format!("cstor-replica/zfs/stats-{file}.json"))?;
        let ours = name.replace(&capture, r"cstor-pool\/pvc-ours");
        rig.engine.control("stats", Some(&ours))?;
        until_phase(&rig.api, phase).await?;
    }
    Ok(())
}

/// The pool is built as it was for the captures. Of `stats`, the stand-in prints only what the controller reads.
pub async fn the_stand_in_engine_prints_the_captures() -> Result<()> {
    let engine = e2e::Engine::new().await?;
    let capture = |file: &str| anyhow::Ok(read(&format!("cstor-replica/zfs/{file}"))?);
    let zfs = async |line: &str| {
        engine
            .run(&format!("zfs {}", line.replace("pvc-", "cstor-p1/pvc-")))
            .await
    };
    let refusal = async |line: &str| {
        zfs(line)
            .await
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    let create = "create -o io.openebs:zvol_replica_id=A -o io.openebs:targetip=127.0.0.1 -V 8192";
    engine.run("zpool create cstor-p1").await?;
    ensure!(
        refusal("listsnap pvc-a").await.contains("with err 2"),
        "an absent volume has snapshots"
    );
    zfs(&format!(
        "{create} -o quorum=on -o used=272K -o logicalreferenced=270K pvc-a"
    ))
    .await?;
    ensure!(
        refusal("listsnap pvc-a").await.contains("with err 11"),
        "it lists before its target has connected"
    );
    zfs("set standin:status=Healthy pvc-a").await?;
    ensure_eq!(
        zfs("listsnap pvc-a").await?.trim(),
        capture("listsnap-empty.json")?.trim()
    );
    for line in [
        "snapshot pvc-a@snap1",
        "snapshot pvc-a@snap2",
        &format!("{create} -o quorum=on pvc-b"),
    ] {
        zfs(line).await?;
    }
    zfs("set standin:status=Degraded pvc-b").await?;
    ensure_eq!(
        zfs("listsnap pvc-a").await?.trim(),
        capture("listsnap-two.json")?.trim()
    );
    ensure_eq!(
        zfs("get used,logicalreferenced pvc-a").await?,
        capture("get-capacity.txt")?
    );
    ensure_eq!(
        zfs("list -H -r -t all -o name,origin cstor-p1").await?,
        capture("list-with-rebuild-clone.txt")?
    );

    zfs(&format!("{create} pvc-c")).await?;
    let captured: Value = serde_json::from_str(&capture("stats-all.json")?)?;
    for theirs in captured["stats"].as_array().context("no stats")? {
        for (property, field) in [
            ("standin:status", "status"),
            ("standin:rebuild", "rebuildStatus"),
        ] {
            let mut set = tokio::process::Command::new(engine.path("zfs"));
            set.args([
                "set",
                &format!("{property}={}", text(&theirs[field])),
                text(&theirs["name"]),
            ]);
            e2e::run(set.envs(engine.environment()), "").await?;
        }
        let ours: Value = serde_json::from_str(
            &engine
                .run(&format!("zfs stats {}", text(&theirs["name"])))
                .await?,
        )?;
        ensure!(
            ours["stats"][0]["name"].is_string()
                && quintet::meta::json::is_subset(&ours["stats"][0], theirs),
            "{ours}"
        );
    }

    ensure!(
        refusal("destroy -R pvc-b")
            .await
            .contains("dataset is busy"),
        "a connected rebuild clone was destroyed"
    );
    zfs("set io.openebs:targetip= pvc-b").await?;
    zfs("destroy -R pvc-b").await?;
    ensure_eq!(
        zfs("list -H -r -o name cstor-p1").await?,
        "cstor-p1\ncstor-p1/pvc-a\ncstor-p1/pvc-c\n"
    );
    Ok(())
}

/// The domain of virtualservice's own hosts.
const OWN: &str = "virtualservice.quintet.quintet.invalid";

/// Each file is applied beside bookinfo, checked in the Sidecar of `productpage`, and deleted again.
pub async fn istios_samples_give_the_expected_sidecars() -> Result<()> {
    let rig = virtualservice::Rig::install(json!({})).await?;
    let api = &rig.api;
    for namespace in
        "nsa nsb default-ignore other banana hello hello1 hello2 foo bar istio-config ns1 ns2 testns".split(' ')
    {
        api.namespace(namespace).await?;
    }
    for file in ["bookinfo", "bookinfo-db", "destination-rule-all"] {
        api.apply(
            "mesh",
            &read(&format!("virtualservice/bookinfo/{file}.yaml"))?,
        )
        .await?;
    }
    for name in ["details", "mongodb", "productpage", "ratings", "reviews"] {
        put_pod(api, &format!("mesh/{name}")).await?;
        api.put(RECORD, &format!("mesh/{name}"), heard()).await?;
    }
    api.annotate(kinds::NAMESPACE, "mesh", "lazy-xds", Some("true"))
        .await?;
    let _replica = rig.start().await?;
    for (file, imports) in SAMPLES {
        // The samples were not all written for an API server.
        let invalid = ["reviews-bogushost", "reviews-2port", "service-entry-ignore"];
        let manifests = read(&format!("virtualservice/virtualservices/{file}.yaml"))?
            .replace("nsA", "nsa")
            .replace("nsB", "nsb");
        let mut list = String::new();
        for mut object in e2e::chart::objects_in(&manifests)?
            .into_iter()
            .filter(|object| !invalid.contains(&text(&object["metadata"]["name"])))
        {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = "mesh".into();
            }
            list += &object.to_string();
        }
        api.apply("", &list).await?;
        // A Sidecar that shows this later object has been planned with all of the file.
        api.put(
            VIRTUAL_SERVICE,
            "mesh/marker",
            json!({"spec": {"hosts": [format!("{file}.invalid")]}}),
        )
        .await?;
        let imports = format!(
            "{imports} */{file}.invalid quintet/27017.mtls.{OWN} */virtualservice.quintet@ \
             quintet/http.mtls.{OWN} quintet/ports.{OWN}"
        );
        let mut expected: Vec<_> = imports
            .split_whitespace()
            .map(|host| host.replace('@', ".svc.cluster.local"))
            .collect();
        expected.sort();
        expected.dedup();
        let egress = json!([{"hosts": expected}]);
        api.until(
            SIDECAR,
            "mesh/lazyxds-productpage",
            &format!("has {egress}"),
            |sidecar| sidecar["spec"]["egress"] == egress,
        )
        .await?;
        e2e::run(
            api.command("kubectl")
                .args(["delete", "--wait=false", "-f", "-"]),
            &list,
        )
        .await?;
    }
    for caller in ["details", "mongodb", "ratings", "reviews"] {
        let selector =
            api.get(SIDECAR, &format!("mesh/lazyxds-{caller}")).await?["spec"]["workloadSelector"]
                .take();
        ensure_eq!(selector, json!({"labels": {"app": caller}}));
    }
    Ok(())
}

/// What each file adds for a caller in `mesh`. `@` stands for the Services' suffix.
/// The Services in these files have no pods, and so are imported too.
const SAMPLES: [(&str, &str); 14] = [
    (
        "bookinfo-all-v1",
        "*/details.mesh@ */productpage.mesh@ */ratings.mesh@ */reviews.mesh@",
    ),
    ("bookinfo-gateway", ""),
    ("reviews-80-20", "*/reviews.mesh@"),
    ("reviews-jason-v2-v3", "*/reviews.mesh@"),
    ("delegate", ""),
    (
        "destination-hosts",
        "*/external-reviews.org */*.eu.bookinfo.com */reviews.istio-system@ */details.istio-system@ */details.banana@ \
         */hello.hello@ */hello.hello1@ */hello.hello2@ */reviews.default@",
    ),
    (
        "egress-google-apis",
        "*/www.googleapis.com mesh/www.googleapis.com",
    ),
    (
        "exportto-conflicts",
        "*/*.productpage */*.productpage.c */*.d",
    ),
    (
        "lazyxds-related",
        "*/web-svc-related1.lazyxds-example@ */web-svc-related1.mesh@ */web-svc-related2.mesh@ */web-svc-related3.mesh@",
    ),
    (
        "sidecar-scope",
        "*/http1.ns1@ */http2.ns1@ */tcp1.ns1@ */http1.ns2@ */http2.ns2@ */tcp1.ns2@",
    ),
    ("tcp-echo-20-v2", ""),
    ("tcp-mongo", "*/mongo.prod@"),
    ("tls-expose-istiod", ""),
    ("via-egressgateway", "*/egressgateway.bookinfo.com"),
];

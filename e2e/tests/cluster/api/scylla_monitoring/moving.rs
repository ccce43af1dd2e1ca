//! Stacks that change hands. `operators` does the same with the real scylla-operator.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use e2e::{
    Api, Release, condition, ensure_eq, eventually,
    proxy::{Action, Proxy, Tap},
    run,
    scenarios::scylla_monitoring::{
        MAIN, MONITORING, NAME_LABEL, PROMETHEUS, children, handshake, is_built, name_of, parties,
        secret_value,
    },
    text,
};
use quintet::meta::{
    Kind,
    kinds::{CONFIG_MAP, DEPLOYMENT, LEASE, ROLE_BINDING, SECRET},
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{ADMIN, GRAFANA, Rig, ensure_alike, shape};

pub const QUINTET_MONITORING: Kind = Kind::new(
    "quintet.dev/v1alpha1",
    "ScyllaDBMonitoring",
    "scylladbmonitorings",
);
const FINALIZER: &str = "quintet.dev/adopting";
const THEIR_MARK: &str = "scylla-operator.scylladb.com/managed-hash";

pub fn with_volume() -> Value {
    json!({"prometheus": {"storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}}}})
}

/// What must outlive a change of hands: the password, the CAs, and what ties pods to their volume.
pub async fn persistent_values(api: &Api) -> Result<BTreeMap<String, Value>> {
    let mut kept = BTreeMap::new();
    for child in children(api, MAIN).await? {
        let name = name_of(&child);
        let uid = &child["metadata"]["uid"];
        let value = match text(&child["kind"]) {
            "Secret" if name.contains("-ca") || name.contains("-admin-") => {
                json!([uid, child["data"]])
            }
            "Prometheus" => json!([
                uid,
                child["spec"]["storage"]["volumeClaimTemplate"]["metadata"]["name"]
            ]),
            "Deployment" => json!([uid, child["spec"]["selector"]]),
            _ => continue,
        };
        kept.insert(name, value);
    }
    ensure_eq!(kept.len(), 6);
    Ok(kept)
}

/// A CA as scylla-operator makes them, with its key in PKCS#1 or SEC1.
async fn authority(name: &str, algorithm: &[&str]) -> Result<Value> {
    let key = run(Command::new("openssl").args(algorithm), "").await?;
    ensure!(!key.contains("BEGIN PRIVATE KEY"), "openssl wrote PKCS#8");
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, &key)?;
    let mut request = Command::new("openssl");
    request
        .args([
            "req",
            "-x509",
            "-days",
            "3650",
            "-subj",
            &format!("/CN={name}"),
            "-key",
        ])
        .arg(file.path());
    Ok(
        json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": run(&mut request, "").await?, "tls.key": key}}),
    )
}

pub async fn a_stack_is_taken_over_with_keys_from_openssl() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api.clone();
    rig.build(with_volume()).await?;
    let fresh = shape(api, MAIN).await?;
    let deployment = json!({"spec": api.get(DEPLOYMENT, GRAFANA).await?["spec"]});
    rig.replica.process.terminate().await?;
    let all: String = children(api, MAIN)
        .await?
        .iter()
        .map(Value::to_string)
        .collect();
    run(
        api.command("kubectl")
            .args(["delete", "--wait=false", "-f", "-"]),
        &all,
    )
    .await?;

    let authorities = write_as_scylla_operator(api, deployment).await?;
    let tap = Tap::default();
    let proxy = Proxy::to(&rig.plane, "main", &tap).await?;
    let _replica = rig
        .release
        .start(&rig.plane, "controller", proxy.address, |_, _| {})
        .await?;
    eventually("no trace of it is left", async || {
        ensure_alike(&shape(api, MAIN).await?, &fresh)
    })
    .await?;
    let writes: Vec<String> = tap
        .calls()
        .iter()
        .map(|call| call.json().to_string())
        .collect();
    let first = |words: &str| {
        writes
            .iter()
            .position(|write| write.contains(words))
            .unwrap_or(usize::MAX)
    };
    ensure!(
        first(FINALIZER) < first("main-prometheus-serving-ca-"),
        "the CA was renamed without the finalizer"
    );
    ensure_eq!(secret_value(api, ADMIN, "password").await?, b"theirs");
    let secrets = api
        .kubectl("-n db get secrets -o jsonpath={.items[*].data}")
        .await?;
    for authority in authorities {
        let key = json!(k8s_openapi::ByteString(
            text(&authority["stringData"]["tls.key"]).into()
        ));
        ensure!(secrets.contains(text(&key)), "a CA was replaced");
    }
    let (grafana, prometheus) = parties(api, &MAIN.into()).await?;
    handshake(&grafana, &prometheus).map(drop)
}

/// Writes the children that scylla-operator would have left, and returns the Secrets of its CAs.
async fn write_as_scylla_operator(api: &Api, mut deployment: Value) -> Result<[Value; 2]> {
    deployment["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "gzip", "image": "bash"}]);
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["initialDelaySeconds"] =
        10.into();
    let role = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "scylladb:monitoring:grafana"}});
    // The serving CA has the name that it had before scylla-operator 1.19.
    let rsa = authority(
        "main-prometheus-serving-ca",
        &["genrsa", "-traditional", "2048"],
    )
    .await?;
    let ecdsa = authority(
        "main-prometheus-client-ca",
        &["ecparam", "-genkey", "-noout", "-name", "secp384r1"],
    )
    .await?;
    let owner = json!({
        "apiVersion": MONITORING.api_version, "kind": MONITORING.name, "name": "main", "controller": true,
        "blockOwnerDeletion": true, "uid": api.get(MONITORING, MAIN).await?["metadata"]["uid"],
    });
    for (kind, part, mut object) in [
        (SECRET, "prometheus-serving-ca", rsa.clone()),
        (SECRET, "prometheus-client-ca", ecdsa.clone()),
        (
            SECRET,
            "grafana-admin-credentials",
            json!({"stringData": {"username": "admin", "password": "theirs"}}),
        ),
        (
            CONFIG_MAP,
            "grafana-scylladb-dashboards-scylladb-master",
            json!({}),
        ),
        (
            CONFIG_MAP,
            "grafana-scylladb-dashboards-scylladb-latest",
            json!({"data": {"overview.json.gz.base64": "a"}}),
        ),
        (ROLE_BINDING, "grafana", role),
        (DEPLOYMENT, "grafana", deployment),
    ] {
        let name = format!("main-{part}");
        let component = part.split('-').next();
        (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
        object["metadata"] = json!({
            "name": name, "ownerReferences": [owner], "annotations": {THEIR_MARK: "a"},
            "labels": {NAME_LABEL: "main", "scylla-operator.scylladb.com/controller-name": component},
        });
        // After a restore, the fields are the backup tool's.
        let author = api.cluster.as_manager(if kind == DEPLOYMENT {
            "velero"
        } else {
            "scylla-operator"
        });
        author
            .create::<Value>(kind, &quintet::meta::Key::new("db", name), &object)
            .await?;
    }
    Ok([rsa, ecdsa])
}

fn has_settled(monitoring: &Value) -> bool {
    let metadata = &monitoring["metadata"];
    is_built(monitoring)
        && metadata["finalizers"].is_null()
        && metadata["ownerReferences"].is_null()
}

/// Moves the stack `main` as the manual says, and waits until it is built.
pub async fn move_stack(api: &Api, from: Kind, to: Kind) -> Result<()> {
    let spec = api.get(from, MAIN).await?["spec"].take();
    api.kubectl(&format!(
        "-n db delete {} main --cascade=orphan",
        from.resource()
    ))
    .await?;
    api.put(to, MAIN, json!({"spec": spec})).await?;
    let uid = api.until(to, MAIN, "is built", is_built).await?["metadata"]["uid"].take();
    api.until(PROMETHEUS, MAIN, "has moved", |prometheus| {
        prometheus["metadata"]["ownerReferences"][0]["uid"] == uid
    })
    .await
    .map(drop)
}

pub async fn a_stack_moves_between_groups() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let api = &rig.api.clone();
    let values = json!({"apiGroup": "quintet.dev", "watchNamespaces": ["db"]});
    let beside = Release::install_as(&rig.plane, "beside", "scylla-monitoring", values).await?;
    let _replica = beside.run(&rig.plane).await?;
    rig.plane.run_controllers("garbagecollector")?;
    let spec = rig.build(with_volume()).await?["spec"].take();
    let kept = persistent_values(api).await?;
    let before = children(api, MAIN).await?;

    let grafana = api.get(DEPLOYMENT, GRAFANA).await?["spec"].take();
    api.put(QUINTET_MONITORING, MAIN, json!({"spec": spec}))
        .await?;
    let contested = api
        .until_reason(QUINTET_MONITORING, MAIN, "Contested")
        .await?;
    ensure!(
        text(&condition(&contested, "Ready")["message"]).contains("--cascade=orphan"),
        "{contested}"
    );
    ensure_eq!(children(api, MAIN).await?, before);

    for (from, to) in [
        (MONITORING, QUINTET_MONITORING),
        (QUINTET_MONITORING, MONITORING),
    ] {
        move_stack(api, from, to).await?;
        ensure_eq!(persistent_values(api).await?, kept);
        ensure_eq!(api.get(DEPLOYMENT, GRAFANA).await?["spec"], grafana);
    }

    // A move that is refused, or is broken off at any point, costs nothing.
    let orphan = "-n db delete scylladbmonitorings.scylla.scylladb.com main --cascade=orphan";
    api.kubectl(orphan).await?;
    let orphans = children(api, MAIN).await?;
    let odd = json!({"matchExpressions": [{"key": "a", "operator": "in"}]});
    api.put(
        MONITORING,
        MAIN,
        json!({"spec": {"endpointsSelector": odd}}),
    )
    .await?;
    api.until_reason(MONITORING, MAIN, "InvalidSpec").await?;
    ensure_eq!(children(api, MAIN).await?, orphans);
    for _ in 0..3 {
        api.kubectl(orphan).await?;
        api.put(MONITORING, MAIN, json!({"spec": spec})).await?;
    }
    api.until(MONITORING, MAIN, "has settled", has_settled)
        .await?;
    ensure_eq!(persistent_values(api).await?, kept);

    api.delete(MONITORING, MAIN).await?;
    eventually("the stack goes with its resource", async || {
        ensure_eq!(children(api, MAIN).await?.len(), 0);
        Ok(())
    })
    .await
}

/// Waits until the garbage collector has acted on all that has happened to Secrets.
async fn until_collected(api: &Api) -> Result<()> {
    let nobody = json!([{"apiVersion": "v1", "kind": "Pod", "name": "nobody", "uid": "1"}]);
    api.put(
        SECRET,
        "db/garbage",
        json!({"metadata": {"ownerReferences": nobody}}),
    )
    .await?;
    api.until_gone(SECRET, "db/garbage").await
}

pub async fn a_broken_off_move_loses_nothing_to_a_late_garbage_collector() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let api = &rig.api.clone();
    let tap = Tap::default();
    tap.set_rule(|call| {
        if call.resource() == "secrets" {
            Action::Lag(Duration::from_secs(2))
        } else {
            Action::Forward
        }
    });
    let proxy = Proxy::to(&rig.plane, "main", &tap).await?;
    rig.plane
        .run_controllers_via(proxy.address, "garbagecollector")?;
    let built = rig.build(with_volume()).await?;
    ensure!(
        has_settled(&built),
        "it has adopted nothing, and yet is held: {built}"
    );
    let kept = persistent_values(api).await?;
    let orphan = "-n db delete scylladbmonitorings.scylla.scylladb.com main --cascade=orphan";
    until_collected(api).await?;
    api.kubectl(orphan).await?;

    for is_stopped in [false, true] {
        until_collected(api).await?;
        rig.ask(with_volume()).await?;
        api.until(SECRET, ADMIN, "is adopted", |secret| {
            secret["metadata"]["ownerReferences"].is_array()
        })
        .await?;
        if is_stopped {
            rig.replica.process.terminate().await?;
        }
        api.kubectl(&format!("{orphan} --wait=false")).await?;
        if is_stopped {
            until_collected(api).await?;
            rig.replica = rig.release.run(&rig.plane).await?;
        }
        api.until_gone(MONITORING, MAIN).await?;
        until_collected(api).await?;
        ensure_eq!(persistent_values(api).await?, kept);
    }
    Ok(())
}

/// A stack whose adoption of the ConfigMap `stubborn` is refused for as long as the proxy is kept.
async fn adopting_for_ever() -> Result<(Rig, Proxy)> {
    let mut rig = Rig::start(json!({})).await?;
    rig.replica.process.terminate().await?;
    let tap = Tap::default();
    tap.set_rule(|call| {
        if call.to_string().contains("/stubborn") {
            Action::Refuse(403)
        } else {
            Action::Forward
        }
    });
    let proxy = Proxy::to(&rig.plane, "main", &tap).await?;
    rig.replica = rig
        .release
        .start(&rig.plane, "controller", proxy.address, |_, _| {})
        .await?
        .ready()
        .await?;
    rig.build(with_volume()).await?;
    rig.api
        .put(
            CONFIG_MAP,
            "db/stubborn",
            json!({"metadata": {"labels": {NAME_LABEL: "main"}}}),
        )
        .await?;
    let held = rig
        .until_condition("Degraded", "Error", "db/stubborn")
        .await?;
    ensure_eq!(held["metadata"]["finalizers"], json!([FINALIZER]));
    Ok((rig, proxy))
}

/// No controller sees the delete happen.
pub async fn a_plain_delete_during_an_adoption_takes_the_stack_along() -> Result<()> {
    let (mut rig, proxy) = adopting_for_ever().await?;
    let api = &rig.api.clone();
    rig.plane.run_controllers("garbagecollector")?;
    rig.replica.process.terminate().await?;
    api.put(
        SECRET,
        "db/not-yet-adopted",
        json!({"metadata": {"labels": {NAME_LABEL: "main"}}}),
    )
    .await?;
    api.kubectl("-n db delete scylladbmonitorings main --wait=false")
        .await?;
    until_collected(api).await?;

    let _replica = rig
        .release
        .start(&rig.plane, "controller", proxy.address, |_, _| {})
        .await?;
    api.until_gone(MONITORING, MAIN).await?;
    eventually(
        "only what the controller may not touch is left",
        async || {
            ensure_eq!(
                children(api, MAIN)
                    .await?
                    .iter()
                    .map(name_of)
                    .collect::<Vec<_>>(),
                ["ConfigMap stubborn"]
            );
            Ok(())
        },
    )
    .await?;
    api.until_events("db", "ChildKept").await.map(drop)
}

pub async fn a_stack_outlives_its_controller_and_is_released() -> Result<()> {
    let (rig, _proxy) = adopting_for_ever().await?;
    let api = &rig.api;
    rig.replica.process.terminate().await?;
    let before = children(api, MAIN).await?;
    rig.release.delete(&rig.plane, None).await?;
    for resource in ["pods", "services", "endpoints", "endpointslices"] {
        api.kubectl(&format!(
            "-n db --as=system:serviceaccount:db:main-prometheus get {resource}"
        ))
        .await?;
    }

    run(
        api.command("scylla-monitoring")
            .args(["release", "--namespace", "quintet"]),
        "",
    )
    .await?;
    let metadata = api.get(MONITORING, MAIN).await?["metadata"].take();
    ensure_eq!(
        [&metadata["finalizers"], &metadata["ownerReferences"]],
        [&Value::Null; 2]
    );
    ensure_eq!(children(api, MAIN).await?, before);
    Ok(())
}

pub async fn a_second_controller_is_named_and_not_fought() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let lock = "default/scylla-operator-lock";
    let configs = "db/main-grafana-configs";
    rig.build(json!({})).await?;
    let now = k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime(
        k8s_openapi::jiff::Timestamp::now(),
    );
    api.put(LEASE, lock, json!({"spec": {"renewTime": now}}))
        .await?;
    let mut nudges = 0..;
    let mut nudged_until = async |reason: &str, words: &str| {
        eventually(&format!("Ready says {words}"), async || {
            api.annotate(
                MONITORING,
                MAIN,
                "nudge",
                nudges.next().map(|nudge| nudge.to_string()).as_deref(),
            )
            .await?;
            let ready = condition(&api.get(MONITORING, MAIN).await?, "Ready").clone();
            ensure!(
                ready["reason"] == reason && text(&ready["message"]).contains(words),
                "{ready}"
            );
            Ok(text(&ready["message"]).to_owned())
        })
        .await
    };
    nudged_until("Contested", lock).await?;

    let theirs = json!({"metadata": {"annotations": {THEIR_MARK: "a"}}, "data": {"grafana.ini": "theirs", "more": ""}});
    api.cluster
        .as_manager("scylla-operator")
        .merge(CONFIG_MAP, &configs.into(), &theirs)
        .await?;
    // A Lease outlives its holder.
    api.patch(
        LEASE,
        lock,
        json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}),
    )
    .await?;
    let advice = nudged_until("Contested", "has rewritten ConfigMap main-grafana-configs").await?;
    ensure_eq!(
        api.get(CONFIG_MAP, configs).await?["data"]["grafana.ini"],
        "theirs"
    );
    api.kubectl(advice.rsplit("kubectl ").next().unwrap_or_default())
        .await?;
    api.until(
        CONFIG_MAP,
        configs,
        "has no other field manager",
        |config_map| config_map["data"]["more"].is_null(),
    )
    .await?;
    api.until_reason(MONITORING, MAIN, "AwaitingCondition")
        .await?;

    // Any other controller shows itself by persisting.
    eventually("the controller gives way", async || {
        api.patch(
            CONFIG_MAP,
            configs,
            json!({"data": {"grafana.ini": "theirs"}}),
        )
        .await?;
        ensure_eq!(
            condition(&api.get(MONITORING, MAIN).await?, "Ready")["reason"],
            "Contested"
        );
        Ok(())
    })
    .await?;
    rig.until_condition(
        "Ready",
        "Contested",
        "e2e keeps changing ConfigMap db/main-grafana-configs",
    )
    .await?;
    api.delete(quintet::meta::kinds::SERVICE, "db/main-grafana")
        .await?;
    api.until_exists(quintet::meta::kinds::SERVICE, "db/main-grafana")
        .await?;
    ensure_eq!(
        api.get(CONFIG_MAP, configs).await?["data"]["grafana.ini"],
        "theirs"
    );
    rig.build(with_volume()).await.map(drop)
}

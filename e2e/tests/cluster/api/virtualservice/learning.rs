use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::{
    Daemon, ensure_eq,
    envoy::{self, Stream, entry},
    eventually, loopback,
    scenarios::virtualservice::{
        self as scenario, CART, SIDECAR, TELEMETRY, VIRTUAL_SERVICE, expect_imports,
    },
    text,
};
use quintet::meta::kinds::SERVICE;
use serde_json::{Value, json};

use super::{CHILD, FRONT, RECORD, Rig, SERVICE_ENTRY};

fn route(host: &str, destination: &str) -> Value {
    json!({"spec": {"hosts": [host], "http": [{"route": [{"destination": {"host": destination}}]}]}})
}

pub async fn every_form_of_call_is_learned_and_nothing_is_restricted_unasked() -> Result<()> {
    let rig = Rig::with_caller(json!({})).await?;
    let api = &rig.api;
    let [a, b] = [
        rig.service("mesh/a", "tcp", 1).await?,
        rig.service("mesh/b", "http", 80).await?,
    ];
    let cart = rig.service("mesh/cart", "http", 80).await?;
    api.namespace("default").await?;
    for name in ["c", "d", "e", "f", "g", "g-v2", "h", "i", "unused"] {
        rig.service(&format!("default/{name}"), "http", 80).await?;
    }
    api.put(VIRTUAL_SERVICE, "default/g", route("g", "g-v2"))
        .await?;
    api.put(
        SERVICE_ENTRY,
        "default/api",
        json!({"spec": {"hosts": ["api.example"]}}),
    )
    .await?;
    let (_replica, receiver) = rig.start().await?;

    // A call can come before its pod has an address.
    let stream = Stream::of_logs(&receiver, "late.mesh");
    stream
        .send(&entry(&a, "", ""))
        .send(&entry(&a, "unused.default", ""))
        .send(&entry(&b, "h.default", ""));
    for authority in [
        &cart,
        "c.default:80",
        "D.default.svc",
        "e.default.svc.cluster.local.",
        "api.example:80",
    ] {
        stream.send(&entry("192.0.2.1", authority, ""));
    }
    stream.send(&entry(
        "",
        "f.default",
        "outbound|80||unused.default.svc.cluster.local",
    ));
    stream.send(&entry(
        "",
        "",
        "outbound|80|v2|g-v2.default.svc.cluster.local",
    ));
    // Envoy's TCP logger sends no authority, and the last Service is in another cluster.
    stream.send(&entry(&b, "", "outbound|80||i.default.svc.cluster.local"));
    stream.send(&entry(
        "192.0.2.1",
        "far.away",
        "outbound|80||far.away.svc.cluster.local",
    ));
    stream
        .send(&entry("", "unused.default", "inbound|80||"))
        .send(&entry("", "nothing", ""))
        .send(&entry("", "no.example", ""));
    rig.pod("late", "127.0.0.1").await?;
    stream.close().await?;
    let default = [
        "default/c",
        "default/d",
        "default/e",
        "default/f",
        "default/g",
        "default/h",
        "default/i",
        "far.away.svc.cluster.local",
    ];
    rig.until_learned(
        &[
            &["api.example"][..],
            &default,
            &["mesh/a", "mesh/b", "mesh/cart"],
        ]
        .concat(),
    )
    .await?;

    let events = api.until_events("mesh", "Observing").await?;
    ensure!(
        text(&events[0]["message"]).contains("--first-call"),
        "{events:?}"
    );
    api.get(TELEMETRY, CHILD).await?;
    api.ensure_absent(SIDECAR, CHILD).await
}

pub async fn a_bad_stream_costs_only_itself() -> Result<()> {
    let rig = Rig::with_caller(scenario::values()).await?;
    let api = &rig.api;
    rig.pod("elsewhere", "127.0.0.2").await?;
    let hosts: Vec<String> = (0..2010).map(|n| format!("h{n}.example")).collect();
    for (number, hosts) in hosts.chunks(250).enumerate() {
        api.put(
            SERVICE_ENTRY,
            &format!("default/e{number}"),
            json!({"spec": {"hosts": hosts}}),
        )
        .await?;
    }
    // Callees that have gone make room once a record is full.
    let gone: Value = (0..2000)
        .map(|n| {
            (
                format!("gone/s{n}"),
                json!({"seen": "2020-01-01T00:00:00Z"}),
            )
        })
        .collect();
    api.put(RECORD, FRONT, json!({"spec": {"callees": gone}}))
        .await?;
    let (replica, receiver) = rig.start().await?;
    rig.until_learned(&[]).await?;
    replica
        .until_metric("virtualservice_caller_callees", FRONT, |callees| {
            callees == 0
        })
        .await?;
    let good = Stream::of_logs(&receiver, "front.mesh");

    let sending = |pod: &str, message: &[u8]| {
        let stream = Stream::of_logs(&receiver, pod);
        stream.send(message);
        stream
    };
    for (stream, status) in [
        (
            sending("elsewhere.mesh", &entry("", "kubernetes.default", "")),
            7,
        ),
        (sending("no/pod", &[]), 3),
        (sending("front.mesh", &[0xff; 64]), 3),
        (
            sending("front.mesh", &envoy::nested(&[2, 1], [0xff; 64])),
            3,
        ),
        (sending("front.mesh", &vec![0; (1 << 20) + 1]), 8),
        (Stream::open(&receiver, "other.Service/Method"), 12),
    ] {
        let refusal = stream.close().await.err().context("it was accepted")?;
        ensure!(
            refusal
                .to_string()
                .contains(&format!("gRPC status {status}")),
            "{refusal:#}"
        );
    }
    replica
        .until_metric("virtualservice_log_streams", "", |open| open == 1)
        .await?;
    let streams_of_one_pod: Vec<Stream> = (0..140).map(|_| sending("front.mesh", &[])).collect();
    eventually("an address has no more than its share", async || {
        ensure_eq!(
            streams_of_one_pod
                .iter()
                .filter(|stream| stream.is_open())
                .count(),
            127
        );
        Ok(())
    })
    .await?;
    let other = Stream::of_logs_from("127.0.0.2".parse().ok(), &receiver, "elsewhere.mesh");
    other
        .close()
        .await
        .context("another address has a share of its own")?;
    drop(streams_of_one_pod);

    good.send(&entry("", "cart", ""));
    rig.until_learned(&["mesh/cart"]).await?;
    good.send(&envoy::entries(&hosts));
    good.close().await?;
    api.until_events("mesh", "TooManyCallees").await?;
    replica
        .until_metric("virtualservice_caller_callees", FRONT, |callees| {
            callees == 2000
        })
        .await
}

pub async fn a_new_edge_rewrites_one_sidecar_and_a_plain_one_shows() -> Result<()> {
    let rig = Rig::with_caller(scenario::values()).await?;
    let api = &rig.api;
    let callees: Vec<String> = (0..20).map(|n| format!("s{n}")).collect();
    for name in &callees {
        rig.service(&format!("mesh/{name}"), "http", 80).await?;
    }
    for name in callees.iter().map(String::as_str).chain(["front", "cart"]) {
        api.put(RECORD, &format!("mesh/{name}"), scenario::heard())
            .await?;
    }
    api.annotate(
        quintet::meta::kinds::NAMESPACE,
        "mesh",
        "lazy-xds",
        Some("true"),
    )
    .await?;
    let (replica, receiver) = rig.start().await?;
    replica
        .until_metric("virtualservice_caller_restricted", "", |callers| {
            callers == 22
        })
        .await?;
    let writes = async || {
        replica
            .metric("virtualservice_writes_total", "Sidecar")
            .await
    };
    ensure_eq!(writes().await?, 22);

    let stream = Stream::of_logs(&receiver, "front.mesh");
    stream
        .send(&entry("", "cart", "PassthroughCluster"))
        .send(&entry("", "cart", "PassthroughCluster"));
    expect_imports(api, &[CART]).await?;
    let events = api.until_events("mesh", "UnencryptedCall").await?;
    ensure!(
        text(&events[0]["message"]).contains("mesh/cart"),
        "{events:?}"
    );
    replica
        .until_metric("virtualservice_unencrypted_calls_total", FRONT, |calls| {
            calls == 2
        })
        .await?;
    // A long connection is logged when it closes, which may be well after its callee was learned.
    let event = format!("mesh/{}", text(&events[0]["metadata"]["name"]));
    stream.send(&entry("", "cart", "PassthroughCluster"));
    api.until(quintet::meta::kinds::EVENT, &event, "counts it", |event| {
        event["count"] == 3
    })
    .await?;
    stream.send(&entry(
        "192.0.2.1",
        "example.mesh",
        "outbound|80||*.svc.cluster.local",
    ));
    api.until_events("mesh", "MistakenForService").await?;

    stream
        .send(&entry("", "cart", ""))
        .send(&envoy::entries(&callees));
    let hosts: Vec<String> = callees
        .iter()
        .map(|name| format!("*/{name}.mesh.svc.cluster.local"))
        .collect();
    expect_imports(
        api,
        &hosts
            .iter()
            .map(String::as_str)
            .chain([CART])
            .collect::<Vec<_>>(),
    )
    .await?;
    replica
        .until_metric("virtualservice_writes_total", "Sidecar", |writes| {
            writes == 24
        })
        .await?;
    let sidecars = api.list("/apis/networking.istio.io/v1/sidecars").await?;
    ensure_eq!(
        sidecars
            .iter()
            .filter_map(|sidecar| sidecar["metadata"]["generation"].as_u64())
            .sum::<u64>(),
        24
    );
    Ok(())
}

pub async fn silence_is_reported_and_only_heard_callers_forget() -> Result<()> {
    let rig = Rig::with_caller(
        json!({"firstCall": "passthrough", "silenceAfter": "4s", "forgetAfter": "4s"}),
    )
    .await?;
    let api = &rig.api;
    rig.service("mesh/busy", "http", 80).await?;
    rig.service("mesh/db", "tcp", 1).await?;
    let old = json!({"seen": "2020-01-01T00:00:00Z"});
    let callees = json!({"mesh/busy": old, "mesh/cart": old, "mesh/db": old, "mesh/gone": old});
    api.put(
        RECORD,
        FRONT,
        json!({"spec": {"callees": callees, "heard": old["seen"], "heardSince": old["seen"]}}),
    )
    .await?;
    let (replica, receiver) = rig.start().await?;
    api.until_events("mesh", "LogsSilent").await?;
    replica
        .until_metric("virtualservice_caller_silent", FRONT, |silent| silent == 1)
        .await?;
    ensure_eq!(api.get(RECORD, FRONT).await?["spec"]["callees"], callees);

    let stream = Stream::of_logs(&receiver, "front.mesh");
    replica
        .until_metric("virtualservice_caller_silent", FRONT, |silent| silent == 0)
        .await?;
    // The years in which nothing was heard count against no callee.
    ensure!(
        api.get(RECORD, FRONT).await?["spec"]["heardSince"] != old["seen"],
        "the break was not noted"
    );
    eventually(
        "only what is called, or may be connected to, is left",
        async || {
            stream.send(&entry("", "busy", ""));
            let callees = api.get(RECORD, FRONT).await?["spec"]["callees"].take();
            ensure_eq!(
                callees
                    .as_object()
                    .context("no callees")?
                    .keys()
                    .collect::<Vec<_>>(),
                ["mesh/busy", "mesh/db"]
            );
            Ok(())
        },
    )
    .await?;
    // A stream that is open but idle still counts as heard.
    let record = rig.until_learned(&["mesh/db"]).await?;
    ensure_eq!(record["status"]["warnings"], Value::Null);
    expect_imports(api, &["*/db.mesh.svc.cluster.local"]).await
}

pub async fn earlier_calls_come_from_prometheus() -> Result<()> {
    let address = format!("{}:29090", loopback());
    let folder = tempfile::tempdir()?;
    let rig = Rig::with_caller(
        json!({"firstCall": "passthrough", "prometheusAddress": format!("http://{address}")}),
    )
    .await?;
    let api = &rig.api;
    for name in ["db", "missed", "paid", "routed", "routed-v2", "theirs"] {
        rig.service(&format!("mesh/{name}"), "http", 80).await?;
    }
    api.put(VIRTUAL_SERVICE, "mesh/routed", route("routed", "routed-v2"))
        .await?;

    // A Prometheus that is down holds up no caller that has been heard.
    let (replica, receiver) = rig.start().await?;
    api.until_events("mesh", "SeedingFailed").await?;
    api.ensure_absent(SIDECAR, CHILD).await?;
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    api.until_exists(SIDECAR, CHILD).await?;
    replica.process.terminate().await?;

    let series = |metric: &str, workload: &str, destination: &str| {
        let labels = json!({
            "reporter": "source", "source_workload": workload, "source_workload_namespace": "mesh",
            "destination_service": destination,
        });
        json!({"record": metric, "expr": "vector(1)", "labels": labels})
    };
    let rules = [
        series(
            "istio_requests_total",
            "front",
            "paid.mesh.svc.cluster.local",
        ),
        series("istio_requests_total", "front", "missed:80"),
        series(
            "istio_requests_total",
            "front",
            "routed-v2.mesh.svc.cluster.local",
        ),
        series("istio_requests_total", "front", "unknown"),
        series(
            "istio_requests_total",
            "frontier",
            "theirs.mesh.svc.cluster.local",
        ),
        series(
            "istio_tcp_connections_opened_total",
            "front",
            "db.mesh.svc.cluster.local",
        ),
    ];
    std::fs::write(
        folder.path().join("rules.yml"),
        json!({"groups": [{"name": "a", "interval": "1s", "rules": rules}]}).to_string(),
    )?;
    std::fs::write(
        folder.path().join("prometheus.yml"),
        "rule_files: [rules.yml]",
    )?;
    let _prometheus = Daemon::start(
        Command::new("prometheus")
            .args(["--web.listen-address", &address])
            .current_dir(&folder),
    )?;
    eventually("the last series is there", async || {
        let (_, answer) = e2e::fetch(&format!(
            "http://{address}/api/v1/query?query=istio_tcp_connections_opened_total"
        ))
        .await?;
        ensure!(answer.contains("db.mesh"), "{answer}");
        Ok(())
    })
    .await?;
    let _replica = rig.start().await?;
    rig.until_learned(&[
        "mesh/cart",
        "mesh/db",
        "mesh/missed",
        "mesh/paid",
        "mesh/routed",
    ])
    .await?;
    api.until(RECORD, FRONT, "has no warning", |it| {
        it["status"]["warnings"].is_null()
    })
    .await?;
    let seeded = api.get(RECORD, FRONT).await?["spec"]["seeded"].take();
    api.delete(SERVICE, "mesh/db").await?;
    let hosts =
        ["cart", "missed", "paid", "routed"].map(|name| format!("*/{name}.mesh.svc.cluster.local"));
    expect_imports(api, &hosts.each_ref().map(String::as_str)).await?;
    ensure_eq!(api.get(RECORD, FRONT).await?["spec"]["seeded"], seeded);
    Ok(())
}

pub async fn calls_wait_for_a_leader_and_reach_every_caller_that_shares_the_pod() -> Result<()> {
    let rig = Rig::with_caller(scenario::values()).await?;
    let api = &rig.api;
    let selector = json!({"app": "front", "track": "canary"});
    let spec = json!({"selector": selector, "ports": [{"name": "http", "port": 80}]});
    api.put(
        SERVICE,
        "mesh/canary",
        json!({"metadata": {"annotations": {"lazy-xds": "true"}}, "spec": spec}),
    )
    .await?;
    let held = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    api.put(quintet::meta::kinds::LEASE, "quintet/virtualservice", held)
        .await?;
    let (_replica, receiver) = rig.start().await?;
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    api.ensure_absent(RECORD, FRONT).await?;

    api.patch(
        quintet::meta::kinds::LEASE,
        "quintet/virtualservice",
        json!({"spec": {"holderIdentity": ""}}),
    )
    .await?;
    api.until(
        SIDECAR,
        "mesh/lazyxds-canary",
        "has its sibling's callee",
        |it| it["spec"].to_string().contains(CART),
    )
    .await?;
    ensure_eq!(
        api.get(RECORD, "mesh/canary").await?["spec"]["callees"],
        json!({})
    );
    Ok(())
}

pub async fn a_service_that_is_called_by_its_address_leaves_the_wildcard() -> Result<()> {
    let rig = Rig::with_heard_caller(json!({"firstCall": "mtls"})).await?;
    let api = &rig.api;
    api.namespace("default").await?;
    let address = rig.service("default/pay", "http", 80).await?;
    let (_replica, receiver) = rig.start().await?;
    let addresses = "quintet/virtualservice-addresses-80";
    let has_address = |rules: &Value| {
        rules["spec"]["hosts"]
            .as_array()
            .is_some_and(|it| it.contains(&json!(address)))
    };
    api.until(VIRTUAL_SERVICE, addresses, "has the address", has_address)
        .await?;

    // The import comes first, so that no request is without a route.
    envoy::log_call(&receiver, "front.mesh", &address, &address).await?;
    api.until(SIDECAR, CHILD, "imports the callee", |it| {
        it["spec"].to_string().contains("pay.default")
    })
    .await?;
    ensure!(
        has_address(&api.get(VIRTUAL_SERVICE, addresses).await?),
        "the address went with the first call"
    );
    envoy::log_call(&receiver, "front.mesh", &address, &format!("{address}:80")).await?;
    api.until(
        VIRTUAL_SERVICE,
        addresses,
        "has lost the address",
        |rules| !has_address(rules),
    )
    .await
    .map(drop)
}

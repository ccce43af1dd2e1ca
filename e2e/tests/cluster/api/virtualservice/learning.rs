use anyhow::{Context, Result, ensure};
use e2e::{
    ensure_eq,
    envoy::{self, Stream, entry},
    eventually,
    scenarios::virtualservice::{
        self as scenario, CART, SIDECAR, TELEMETRY, VIRTUAL_SERVICE, expect_imports,
    },
    text,
};
use quintet::meta::kinds::SERVICE;
use serde_json::{Value, json};

use super::{CHILD, FRONT, RECORD, Rig, SERVICE_ENTRY};

pub(super) fn route(host: &str, destination: &str) -> Value {
    json!({"spec": {"hosts": [host], "http": [{"route": [{"destination": {"host": destination}}]}]}})
}

pub async fn every_form_of_call_is_learned_and_nothing_is_restricted_unasked() -> Result<()> {
    let rig = Rig::with_caller(json!({"firstCall": ""})).await?;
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

pub async fn a_new_edge_rewrites_one_sidecar_and_a_lazy_route_none() -> Result<()> {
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

    // Every Service gets a route of timeouts, which a first call may skip.
    for name in &callees {
        let mut rules = route(name, name);
        rules["metadata"] = json!({"annotations": {"lazy-xds": "true"}});
        rules["spec"]["http"][0]["timeout"] = "3s".into();
        api.put(VIRTUAL_SERVICE, &format!("mesh/{name}"), rules)
            .await?;
    }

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
        "outbound|9090||http.mtls.virtualservice.quintet.quintet.invalid",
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
    let rig = Rig::with_caller(json!({"silenceAfter": "4s", "forgetAfter": "4s"})).await?;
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
    expect_imports(
        api,
        &[
            "*/db.mesh.svc.cluster.local",
            "quintet/1.mtls.virtualservice.quintet.quintet.invalid",
        ],
    )
    .await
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

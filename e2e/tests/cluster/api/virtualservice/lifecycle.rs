use anyhow::{Result, ensure};
use e2e::{
    Link, ThirdParty, ensure_eq, envoy, eventually,
    scenarios::virtualservice::{
        self as scenario, CART, SIDECAR, TELEMETRY, VIRTUAL_SERVICE, expect_imports, written,
    },
};
use quintet::meta::{
    Kind,
    kinds::{CONFIG_MAP, SERVICE},
};
use serde_json::{Value, json};

use super::{CHILD, FRONT, RECORD, Rig, SERVICE_ENTRY};

const ENVOY_FILTER: Kind = Kind::new(
    "networking.istio.io/v1alpha3",
    "EnvoyFilter",
    "envoyfilters",
);
const HTTP_ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");

pub async fn routes_are_followed_through_finalizers_outages_and_late_crds() -> Result<()> {
    let mut rig = Rig::with_heard_caller(scenario::values()).await?;
    let api = &rig.api.clone();
    let link = Link::to(rig.plane.address).await?;
    let _replica = rig.start_via(link.address, &[]).await?;
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}, "spec": {"hosts": ["held.example"]}});
    api.put(VIRTUAL_SERVICE, "default/held", held).await?;
    api.delete(VIRTUAL_SERVICE, "default/held").await?;
    for host in ["old.example", "new.example"] {
        api.put(
            VIRTUAL_SERVICE,
            "default/rules",
            json!({"spec": {"hosts": [host]}}),
        )
        .await?;
        expect_imports(api, &["*/held.example", &format!("*/{host}")]).await?;
    }
    api.patch(
        VIRTUAL_SERVICE,
        "default/held",
        json!({"metadata": {"finalizers": null}}),
    )
    .await?;
    expect_imports(api, &["*/new.example"]).await?;

    // The restart leaves no history from which the watch could learn of the delete.
    link.cut();
    api.delete(VIRTUAL_SERVICE, "default/rules").await?;
    ThirdParty::GATEWAY_API.install(api).await?;
    api.put(
        HTTP_ROUTE,
        "mesh/cart",
        json!({"spec": {"parentRefs": [{"kind": "Service", "name": "cart"}]}}),
    )
    .await?;
    rig.plane.restart().await?;
    link.restore();
    expect_imports(api, &[CART]).await?;
    api.delete(HTTP_ROUTE, "mesh/cart").await?;
    expect_imports(api, &[]).await
}

pub async fn lazyxds_is_taken_over_and_a_restart_writes_nothing() -> Result<()> {
    let rig = Rig::with_caller(json!({})).await?;
    let api = &rig.api;
    let lazyxds = rig.api.cluster.as_manager("lazyxds-manager");
    let hosts = [
        "istio-system/*",
        "mesh/cart.mesh.svc.cluster.local",
        "mesh/gone.mesh.svc.cluster.local",
    ];
    for (kind, name, spec) in [
        (
            SIDECAR,
            "front",
            json!({"workloadSelector": {"labels": {"app": "front", "stale": "a"}}, "egress": [{"hosts": hosts}]}),
        ),
        (
            SIDECAR,
            "orphan",
            json!({"workloadSelector": {"labels": {"app": "orphan"}}, "egress": [{"hosts": hosts}]}),
        ),
        (ENVOY_FILTER, "front", json!({})),
        (ENVOY_FILTER, "orphan", json!({})),
    ] {
        let name = format!("lazyxds-{name}");
        let labels = json!({"app.kubernetes.io/managed-by": "lazyxds-manager"});
        let object = json!({
            "apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name, "labels": labels}, "spec": spec,
        });
        lazyxds
            .create::<Value>(kind, &quintet::meta::Key::new("mesh", name), &object)
            .await?;
    }
    api.put(ENVOY_FILTER, "mesh/lazyxds-cart", json!({"spec": {}}))
        .await?;
    let theirs = api.get(SIDECAR, CHILD).await?;

    let (replica, _) = rig
        .start_via(rig.plane.address, &["--first-call=none"])
        .await?;
    rig.until_reported("lazyxds' Sidecar stays").await?;
    rig.until_learned(&["mesh/cart"]).await?;
    ensure_eq!(api.get(SIDECAR, CHILD).await?, theirs);
    api.get(ENVOY_FILTER, CHILD).await?;
    replica.process.terminate().await?;

    let restricting = ["--first-call=mtls"];
    let (replica, _) = rig.start_via(rig.plane.address, &restricting).await?;
    expect_imports(api, &[CART]).await?;
    rig.until_reported("Restricted").await?;
    api.until_gone(ENVOY_FILTER, "mesh/lazyxds-orphan").await?;
    api.ensure_absent(SIDECAR, "mesh/lazyxds-orphan").await?;
    ensure_eq!(
        api.kubectl("-n mesh get envoyfilters -o name").await?,
        "envoyfilter.networking.istio.io/lazyxds-cart\n"
    );
    let ours = api.get(SIDECAR, CHILD).await?;
    ensure_eq!(ours["metadata"]["uid"], theirs["metadata"]["uid"]);
    ensure_eq!(
        ours["metadata"]["labels"],
        json!({"quintet.dev/managed-by": "virtualservice"})
    );
    replica.process.terminate().await?;

    // Neither a cache that cannot be filled nor one that then is gives cause for a write.
    api.kubectl("-n istio-system delete rolebinding quintet-virtualservice-base")
        .await?;
    let replica = rig.release.start(
        &rig.plane,
        "controller",
        rig.plane.address,
        |command, ip| {
            command
                .arg(format!("--access-log-address={ip}:29090"))
                .args(restricting);
        },
    );
    let replica = replica.await?;
    replica.until_readyz(503, "configmaps").await?;
    ensure_eq!(
        replica
            .metric("controller_runtime_reconcile_total", "")
            .await?,
        0
    );
    rig.release.reapply(&rig.plane).await?;
    replica
        .until_metric(
            "controller_runtime_reconcile_total",
            "requeue_after",
            |reconciles| reconciles > 0,
        )
        .await?;
    ensure_eq!(replica.metric("virtualservice_writes_total", "").await?, 0);
    ensure_eq!(api.get(SIDECAR, CHILD).await?, ours);
    Ok(())
}

pub async fn disabling_and_release_remove_everything() -> Result<()> {
    let rig = Rig::with_heard_caller(json!({})).await?;
    let api = &rig.api;
    api.put(
        SERVICE_ENTRY,
        "quintet/theirs",
        json!({"spec": {"hosts": ["a.example"]}}),
    )
    .await?;
    // An object that an earlier release wrote is removed.
    let marks = json!({
        "labels": {"quintet.dev/managed-by": "virtualservice", "quintet.dev/instance": "virtualservice"},
        "annotations": {"quintet.dev/owner": "quintet/virtualservice"},
    });
    let earlier = "quintet/virtualservice-mtls";
    api.put(
        SERVICE_ENTRY,
        earlier,
        json!({"metadata": marks, "spec": {"hosts": ["*.svc.cluster.local"]}}),
    )
    .await?;
    let (replica, _) = rig.start().await?;
    rig.until_reported("Restricted").await?;
    api.ensure_absent(SERVICE_ENTRY, earlier).await?;
    let all = written(api).await?;
    ensure_eq!(all.lines().count(), 9);
    api.delete(SERVICE_ENTRY, "quintet/virtualservice-ports")
        .await?;
    api.until_exists(SERVICE_ENTRY, "quintet/virtualservice-ports")
        .await?;

    let until_written = async |expected: &str| {
        eventually("what is written is as expected", async || {
            ensure_eq!(written(api).await?, expected);
            Ok(())
        })
        .await
    };
    api.annotate(SERVICE, FRONT, "lazy-xds", Some("false"))
        .await?;
    until_written("").await?;
    api.annotate(SERVICE, FRONT, "lazy-xds", Some("true"))
        .await?;
    api.put(RECORD, FRONT, scenario::heard()).await?;
    until_written(&all).await?;

    api.annotate(SERVICE, FRONT, "quintet.dev/paused", Some("true"))
        .await?;
    api.annotate(SERVICE, FRONT, "lazy-xds", Some("observe"))
        .await?;
    rig.until_reported("paused: its Sidecar is left").await?;
    ensure_eq!(written(api).await?, all);
    replica.process.terminate().await?;
    rig.run_release().await?;
    ensure_eq!(written(api).await?, "");
    api.get(SERVICE_ENTRY, "quintet/theirs").await?;

    // It can be run again, also when Istio has gone first.
    api.kubectl("delete crd sidecars.networking.istio.io virtualservices.networking.istio.io")
        .await?;
    api.put(RECORD, FRONT, json!({"spec": {}})).await?;
    rig.run_release().await?;
    api.ensure_absent(RECORD, FRONT).await
}

pub async fn no_sidecar_is_written_before_what_a_first_call_needs() -> Result<()> {
    let rig = Rig::with_heard_caller(json!({})).await?;
    let api = &rig.api;
    let obstacles = [
        (TELEMETRY, CHILD),
        (SERVICE_ENTRY, "quintet/virtualservice-ports"),
    ];
    for (kind, key) in obstacles {
        let spec = if kind == TELEMETRY {
            json!({})
        } else {
            json!({"hosts": ["a.example"]})
        };
        api.put(kind, key, json!({"spec": spec})).await?;
    }
    let _replica = rig.start().await?;
    for (attempt, (kind, key)) in obstacles.into_iter().enumerate() {
        eventually("the obstacle is named", async || {
            let events = api.until_events("mesh", "NameTaken").await?;
            ensure!(
                events
                    .iter()
                    .any(|event| event["message"].to_string().contains(kind.name)),
                "{events:?}"
            );
            Ok(())
        })
        .await?;
        api.ensure_absent(SIDECAR, CHILD).await?;
        api.delete(kind, key).await?;
        api.annotate(
            SERVICE,
            FRONT,
            "quintet.dev/dependencies",
            Some(&format!("attempt-{attempt}")),
        )
        .await?;
    }
    api.until_exists(SIDECAR, CHILD).await?;

    let logging = json!({"selector": {"matchLabels": {"app": "front"}}, "accessLogging": [{"providers": [{"name": "envoy"}]}]});
    api.put(TELEMETRY, "mesh/mine", json!({"spec": logging}))
        .await?;
    rig.until_reported("Telemetry mesh/mine").await?;
    api.ensure_absent(TELEMETRY, CHILD).await?;
    api.ensure_absent(SIDECAR, CHILD).await
}

pub async fn a_caller_that_loses_its_record_loses_its_sidecar() -> Result<()> {
    let rig = Rig::with_caller(json!({"silenceAfter": "2s"})).await?;
    let api = &rig.api;
    let (_replica, receiver) = rig.start().await?;
    let stream = envoy::Stream::of_logs(&receiver, "front.mesh");
    stream.send(&envoy::entry("", "cart", ""));
    expect_imports(api, &[CART]).await?;

    // Over two seconds, neither the open stream nor a call that the old record had counts for the new one.
    envoy::log_call(&receiver, "front.mesh", "", "cart").await?;
    api.delete(RECORD, FRONT).await?;
    rig.until_reported("LogsSilent").await?;
    api.ensure_absent(SIDECAR, CHILD).await?;
    stream.send(&envoy::entry("", "cart", ""));
    expect_imports(api, &[CART]).await?;

    api.kubectl("delete crd callrecords.quintet.dev").await?;
    api.until_gone(SIDECAR, CHILD).await
}

pub async fn the_provider_of_an_earlier_release_can_be_replaced_without_a_loss() -> Result<()> {
    let rig = Rig::with_caller(scenario::values()).await?;
    let api = &rig.api;
    let sometime = "2020-01-01T00:00:00Z";
    let stored = json!({"callees": {"mesh/cart": {"seen": sometime}}, "heard": sometime, "heardSince": sometime});
    api.put(RECORD, FRONT, json!({"spec": stored})).await?;
    let configure = async |mesh: &Value| {
        api.put(
            CONFIG_MAP,
            "istio-system/istio",
            json!({"data": {"mesh": mesh.to_string()}}),
        )
        .await
    };
    let service = json!({"service": "virtualservice.quintet.svc.cluster.local", "port": 9090});
    let earlier = json!({"name": "earlier", "envoyHttpAls": service});
    configure(&json!({"extensionProviders": [earlier]})).await?;
    let _replica = rig.start().await?;
    rig.until_reported("would send more than the authority")
        .await?;
    api.ensure_absent(TELEMETRY, CHILD).await?;
    api.ensure_absent(SIDECAR, CHILD).await?;

    let manual: Value = serde_yaml::from_str(include_str!(
        "../../../../../examples/virtualservice-mesh.yaml"
    ))?;
    configure(&json!({"extensionProviders": [earlier, manual["extensionProviders"][0]]})).await?;
    expect_imports(api, &[CART]).await?;
    ensure_eq!(
        api.get(TELEMETRY, CHILD).await?["spec"]["accessLogging"][0]["providers"],
        json!([{"name": "lazyxds"}])
    );
    ensure_eq!(api.get(RECORD, FRONT).await?["spec"], stored);
    Ok(())
}

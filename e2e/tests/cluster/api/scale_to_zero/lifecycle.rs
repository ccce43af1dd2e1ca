//! Sleep, wake, restart and removal.

use anyhow::{Context, Result, ensure};
use e2e::{
    condition, ensure_eq, eventually, fetch,
    proxy::{Action, Tap},
    scenarios::scale_to_zero::{ELASTI_SERVICE, RESOLVER_SLICE, WEB, Web, private_name},
    text,
};
use quintet::meta::kinds::{CONFIG_MAP, DEPLOYMENT, ENDPOINT_SLICE, SERVICE};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{Rig, idle, publish_resolvers, start_controller, start_resolver};

const ROUTES: &str = "/api/v1/namespaces/quintet/configmaps";

/// The workload sleeps only behind a listening resolver, and wakes on demand.
pub async fn core_job() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let mut web = Web::new(WEB);
    let api = &rig.api;
    publish_resolvers(&rig.api, &[]).await?;
    web.service["ports"][1]["protocol"] = "UDP".into();
    web.deploy(api).await?;
    rig.set_ready(&web).await?;
    let mut spec = web.spec(&idle());
    spec["probeResponse"] =
        json!([{"path": {"value": "/healthz"}, "response": {"status": 200, "body": "fine"}}]);
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "NoResolver").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);
    api.ensure_absent(ENDPOINT_SLICE, RESOLVER_SLICE).await?;

    publish_resolvers(&rig.api, &[("a", "192.0.2.1")]).await?;
    let asleep = api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    ensure_eq!(condition(&asleep, "Warning")["reason"], "PortNotHeld");
    let table = api
        .kubectl("-n shop get elastiservice web --no-headers")
        .await?;
    ensure_eq!(
        table.split_whitespace().take(5).collect::<Vec<_>>(),
        ["web", "proxy", "web", "True", "Asleep"]
    );
    let slice = rig.slice(&web).await?;
    let workload = api.get(DEPLOYMENT, WEB).await?;
    ensure_eq!(workload["spec"]["replicas"], 0);
    ensure_eq!(
        rig.controller
            .metric("elasti_operator_mode", "shop/web")
            .await?,
        1
    );
    let probed = fetch(&format!(
        "http://{}:{}/healthz",
        rig.resolver.ip, slice["ports"][0]["port"]
    ))
    .await?;
    ensure_eq!(probed, (200, "fine".to_owned()));

    rig.controller
        .until_metric(
            "quintet_asleep_seconds_total",
            r#"crd_name="shop/web""#,
            |seconds| seconds > 0,
        )
        .await?;

    // A pause stops the next sleep, but not this wake-up.
    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", Some("true"))
        .await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Paused").await?;
    let mut client = tokio::net::TcpStream::connect(format!(
        "{}:{}",
        rig.resolver.ip, slice["ports"][0]["port"]
    ))
    .await?;
    client
        .write_all(b"GET /healthz HTTP/1.1\r\nHost: web\r\n\r\n")
        .await?;
    rig.send_held_request(&web).await?;
    rig.until_replicas(&web, 1).await?;

    // The resolver stays listed for as long as it has a client.
    api.until(ENDPOINT_SLICE, RESOLVER_SLICE, "terminates", |slice| {
        slice["endpoints"][0]["conditions"]["terminating"] == true
    })
    .await?;
    api.until(ELASTI_SERVICE, WEB, "serves", |object| {
        object["status"]["mode"] == "serve"
    })
    .await?;
    drop(client);
    api.until_gone(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    for reason in ["Slept", "Woke", "SuccessToScale", "PortNotHeld"] {
        ensure_eq!(
            api.until_events("shop", reason).await?[0]["involvedObject"]["uid"],
            asleep["metadata"]["uid"]
        );
    }
    let timed_out = r#"source="web",namespace="shop",method="GET",status="Gateway Timeout""#;
    ensure_eq!(
        rig.resolver
            .metric("elasti_resolver_incoming_requests_count", timed_out)
            .await?,
        1
    );
    api.annotate(ELASTI_SERVICE, WEB, "quintet.dev/paused", None)
        .await?;

    ensure_losing_the_selector_wakes(&rig, &web).await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    eventually("its series are gone", async || {
        ensure!(
            !rig.controller.admin("/metrics").await?.1.contains("shop"),
            "they are not"
        );
        Ok(())
    })
    .await
}

/// A Service that can no longer be diverted is not left asleep.
async fn ensure_losing_the_selector_wakes(rig: &Rig, web: &Web) -> Result<()> {
    let api = &rig.api;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    api.patch(SERVICE, WEB, json!({"spec": {"selector": null}}))
        .await?;
    api.until_reason(ELASTI_SERVICE, WEB, "UnsuitableService")
        .await?;
    rig.until_replicas(web, 1).await?;
    api.until_gone(SERVICE, &format!("shop/{}", private_name("web")))
        .await?;
    ensure_eq!(
        api.get(SERVICE, WEB).await?["spec"]["selector"],
        Value::Null
    );
    Ok(())
}

pub async fn ports_are_stable_slices_follow_resolvers_and_ports_are_quarantined() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api.clone();
    web.deploy(api).await?;
    web.manage(api, &idle()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    let ports = rig.slice(&web).await?["ports"].take();
    ensure!(ports[0]["port"] != ports[1]["port"], "{ports}");

    let mut renamed = web.service["ports"].clone();
    for name in ["http-renamed", "http"] {
        renamed[0]["name"] = name.into();
        api.patch(SERVICE, WEB, json!({"spec": {"ports": renamed}}))
            .await?;
        let slice = api
            .until(ENDPOINT_SLICE, RESOLVER_SLICE, "follows", |slice| {
                slice["ports"][0]["name"] == name
            })
            .await?;
        ensure_eq!(slice["ports"][0]["port"], ports[0]["port"]);
    }

    rig.controller.process.terminate().await?;
    let replacement = start_resolver(&rig.plane, &rig.release, "b").await?;
    publish_resolvers(&rig.api, &[("b", "192.0.2.2"), ("silent", "192.0.2.3")]).await?;
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    let conditions = json!({"ready": true, "serving": true, "terminating": false});
    let endpoints =
        json!([{"addresses": ["192.0.2.2"], "nodeName": "node", "conditions": conditions}]);
    let slice = api
        .until(ENDPOINT_SLICE, RESOLVER_SLICE, "follows", |slice| {
            slice["endpoints"] == endpoints
        })
        .await?;
    ensure_eq!(slice["ports"], ports);
    publish_resolvers(&rig.api, &[("b", "192.0.2.2")]).await?;
    rig.resolver = replacement;
    rig.send_held_request(&web).await?;
    rig.until_woken_once(&web).await?;

    ensure_the_port_is_freed(&mut rig, &ports[0]["port"]).await
}

/// Even a finalizer that is torn off leaks no port.
async fn ensure_the_port_is_freed(rig: &mut Rig, port: &Value) -> Result<()> {
    let api = &rig.api.clone();
    rig.controller.process.terminate().await?;
    api.patch(
        ELASTI_SERVICE,
        WEB,
        json!({"metadata": {"finalizers": null}}),
    )
    .await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    let tap = Tap::default();
    tap.set_rule(|call| {
        if call.method() == "DELETE" {
            Action::Refuse(503)
        } else {
            Action::Forward
        }
    });
    let _proxy = rig.start_controller_behind(&tap).await?;
    let key = format!("quintet/scale-to-zero-port-{port}");
    let route = |config_map: &Value| {
        serde_json::from_str::<Value>(text(&config_map["data"]["route"])).unwrap_or_default()
    };
    eventually("the slice's deletion is tried again", async || {
        ensure!(
            tap.calls()
                .iter()
                .filter(|call| call.action() == Some(Action::Refuse(503)))
                .count()
                >= 3
        );
        Ok(())
    })
    .await?;
    ensure_eq!(
        route(&api.get(CONFIG_MAP, &key).await?)["retired"],
        Value::Null
    );
    tap.clear_rule();
    let mut retired = route(
        &api.until(CONFIG_MAP, &key, "is retired", |config_map| {
            route(config_map)["retired"].is_string()
        })
        .await?,
    );
    api.ensure_absent(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    let store = async |route: &Value| {
        api.patch(
            CONFIG_MAP,
            &key,
            json!({"data": {"route": route.to_string()}}),
        )
        .await
    };
    let recent = retired.clone();
    retired["retired"] = "2020-01-01T00:00:00Z".into();

    // A delete that is overtaken by a change does not land.
    tap.set_rule(|call| {
        if call.method() == "DELETE" {
            Action::Close
        } else {
            Action::Forward
        }
    });
    store(&retired).await?;
    let late = eventually("it is being deleted", async || {
        let mut calls = tap.calls().into_iter();
        calls
            .find(|call| call.resource() == "configmaps" && call.action() == Some(Action::Close))
            .context("it is not")
    })
    .await?;
    store(&recent).await?;
    late.resend().await?;
    api.get(CONFIG_MAP, &key).await?;

    tap.clear_rule();
    store(&retired).await?;
    api.until_gone(CONFIG_MAP, &key).await?;
    ensure_eq!(api.list(ROUTES).await?.len(), 1);
    Ok(())
}

pub async fn release_works_after_the_controller_has_gone() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api.clone();
    web.deploy(api).await?;
    web.manage(api, &idle()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;

    // While a controller that it cannot stop holds the Lease, it changes nothing.
    let impatient = rig
        .release
        .start(&rig.plane, "release", rig.plane.address, |command, _| {
            command.arg("--timeout=2s");
        })
        .await?;
    ensure!(
        !impatient.process.wait().await?.success()
            && impatient.process.log().contains("shop/web is not released")
    );
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);

    rig.controller.process.terminate().await?;
    for _ in 0..2 {
        let release = rig
            .release
            .start(&rig.plane, "release", rig.plane.address, |_, _| {})
            .await?;
        rig.until_replicas(&web, 1).await?;
        rig.set_ready(&web).await?;
        ensure!(release.process.wait().await?.success(), "it failed");
        let released = api.get(ELASTI_SERVICE, WEB).await?;
        ensure_eq!(
            [
                &released["metadata"]["finalizers"],
                &released["status"]["mode"]
            ],
            [&Value::Null, &json!("serve")]
        );
        api.ensure_absent(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
        ensure_eq!(api.list(ROUTES).await?.len(), 0);
    }
    Ok(())
}

pub async fn a_confined_resolver_can_neither_scale_nor_reach_others() -> Result<()> {
    let plane = e2e::ControlPlane::start().await?;
    plane.api.namespace("shop").await?;
    let rig = Rig::start_on(plane, json!({"watchNamespaces": ["shop"]})).await?;
    let api = &rig.api;
    let inside = Web::new(WEB);
    let outside = Web::new("other/web");
    for web in [&outside, &inside] {
        web.deploy(api).await?;
        web.manage(api, &idle()).await?;
    }
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    ensure_eq!(
        api.get(ELASTI_SERVICE, "other/web").await?["status"],
        Value::Null
    );

    let may = async |action: &str| {
        api.kubectl(&format!(
            "auth can-i {action} --as system:serviceaccount:quintet:scale-to-zero-resolver"
        ))
        .await
        .is_ok()
    };
    ensure!(may("list endpointslices -n shop").await);
    for action in [
        "patch deployments --subresource scale -n shop",
        "patch deployments -n shop",
        "get secrets -n shop",
        "get secrets -n quintet",
        "get elastiservices -n shop",
        "list endpointslices -n other",
        "list pods -n other",
    ] {
        ensure!(!may(action).await, "it may {action}");
    }

    // Not even a route can make it listen for another namespace.
    let port = rig.slice(&inside).await?["ports"][0]["port"].take();
    let model = api
        .get(CONFIG_MAP, &format!("quintet/scale-to-zero-port-{port}"))
        .await?;
    for (port, owner) in [(9001, "other/web"), (9002, WEB)] {
        let mut route: Value = serde_json::from_str(text(&model["data"]["route"]))?;
        (route["resolverPort"], route["owner"]) = (port.into(), owner.into());
        let copy = json!({"metadata": {"labels": model["metadata"]["labels"]}, "data": {"route": route.to_string()}});
        api.put(CONFIG_MAP, &format!("quintet/copy-{port}"), copy)
            .await?;
    }
    let connect =
        async |port| anyhow::Ok(tokio::net::TcpStream::connect((rig.resolver.ip, port)).await?);
    eventually("it has seen both", async || connect(9002).await).await?;
    ensure!(
        connect(9001).await.is_err(),
        "it listens for another namespace"
    );
    Ok(())
}

//! Who can reach the resolver, and whether the controller hears of it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::{
    ensure_eq, eventually,
    proxy::{Action, Tap},
    scenarios::scale_to_zero::{ELASTI_SERVICE, RESOLVER_SLICE, WEB, Web},
};
use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, ENDPOINT_SLICE, INGRESS, LEASE, SERVICE, STATEFUL_SET},
};
use serde_json::{Value, json};

use super::{Rig, idle, publish_resolvers, start_resolver, until_explained};

const INGRESS_CLASS: Kind = Kind::new("networking.k8s.io/v1", "IngressClass", "ingressclasses");

pub async fn a_sleep_ends_behind_an_ingress_that_cannot_reach_the_resolver() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let mut web = Web::new(WEB);
    let api = &rig.api;
    for (name, controller) in [
        ("community", "k8s.io/ingress-nginx"),
        ("commercial", "nginx.org/ingress-controller"),
    ] {
        api.put(
            INGRESS_CLASS,
            name,
            json!({"spec": {"controller": controller}}),
        )
        .await?;
    }
    let expose = async |class: &str| {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        api.put(
            INGRESS,
            "shop/front",
            json!({"spec": {"ingressClassName": class, "defaultBackend": backend}}),
        )
        .await
    };
    web.service["ports"][0]["targetPort"] = 8080.into();
    web.deploy(api).await?;
    web.manage(api, &idle()).await?;
    rig.until_replicas(&web, 0).await?;

    expose("community").await?;
    let has_only = |name: &'static str| {
        move |slice: &Value| slice["ports"][0]["name"] == name && slice["ports"][1].is_null()
    };
    api.until(
        ENDPOINT_SLICE,
        RESOLVER_SLICE,
        "has only the Ingress's port",
        has_only("http"),
    )
    .await?;
    api.until(
        ENDPOINT_SLICE,
        "shop/0-web-quintet-resolver",
        "has the other",
        has_only("tcp"),
    )
    .await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 0);

    expose("commercial").await?;
    until_explained(
        api,
        WEB,
        "UnsuitableService",
        "Ingress front the annotation nginx.org/use-cluster-ip",
    )
    .await?;
    rig.until_replicas(&web, 1).await?;
    api.annotate(
        INGRESS,
        "shop/front",
        "nginx.org/use-cluster-ip",
        Some("true"),
    )
    .await?;
    rig.until_replicas(&web, 0).await
}

pub async fn traffic_that_is_not_measured_prevents_a_sleep() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let mut web = Web {
        kind: STATEFUL_SET,
        ..Web::new(WEB)
    };
    let api = &rig.api;
    let headless = json!({"clusterIP": "None", "selector": web.service["selector"].take()});
    web.deploy(api).await?;
    web.manage(api, &json!({"type": "traffic"})).await?;
    rig.until_replicas(&web, 0).await?;
    api.put(SERVICE, "shop/web-hl", json!({"spec": headless}))
        .await?;
    until_explained(api, WEB, "UnmeasuredTraffic", "Service web-hl").await?;
    rig.until_replicas(&web, 1).await?;
    api.annotate(
        ELASTI_SERVICE,
        WEB,
        "quintet.dev/ignore-traffic",
        Some("web-hl"),
    )
    .await?;
    rig.until_replicas(&web, 0).await
}

pub async fn a_standby_removes_a_resolver_that_was_lost_with_the_leader() -> Result<()> {
    let values = json!({"extraArgs": ["--lease-duration=1h"]});
    let rig = Rig::start(values).await?;
    let web = Web::new(WEB);
    let api = &rig.api;
    let _second = start_resolver(&rig.plane, &rig.release, "b").await?;
    publish_resolvers(api, &[("a", "192.0.2.1"), ("b", "192.0.2.2")]).await?;
    web.deploy(api).await?;
    web.manage(api, &idle()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    let _standby = rig.release.run(&rig.plane).await?;

    rig.controller.process.kill()?;
    let leader = api.get(LEASE, "quintet/scale-to-zero").await?["spec"]["holderIdentity"].take();
    publish_resolvers(api, &[("a", "192.0.2.1")]).await?;
    let slice = api
        .until(
            ENDPOINT_SLICE,
            RESOLVER_SLICE,
            "has one endpoint",
            |slice| slice["endpoints"][1].is_null(),
        )
        .await?;
    ensure_eq!(slice["endpoints"][0]["addresses"], json!(["192.0.2.1"]));
    ensure_eq!(
        api.get(LEASE, "quintet/scale-to-zero").await?["spec"]["holderIdentity"],
        leader
    );
    Ok(())
}

pub async fn a_report_of_several_pages_still_wakes() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let mut web = Web::new(WEB);
    web.service["ports"] = (1..=260)
        .map(|port| json!({"name": format!("http-{port}"), "port": port}))
        .collect();
    web.deploy(&rig.api).await?;
    web.manage(&rig.api, &idle()).await?;
    rig.api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    rig.send_held_request(&web).await?;
    rig.until_woken_once(&web).await?;
    let report = rig.api.get(LEASE, "quintet/a").await?["metadata"]["annotations"].to_string();
    ensure!(
        !report.contains(WEB),
        "the main Lease has the services: {report}"
    );
    Ok(())
}

/// The kind is not installed, so no object of it starts a reconcile. The periodic one would take 30 seconds.
pub async fn a_sleep_waits_for_the_frontends_to_be_listed_and_no_longer() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let tap = Tap::default();
    let api = &rig.api.clone();
    rig.controller.process.terminate().await?;
    tap.set_rule(|call| {
        if call.resource() == "targetgroupbindings" {
            Action::Refuse(503)
        } else {
            Action::Forward
        }
    });
    let _proxy = rig.start_controller_behind(&tap).await?;
    rig.controller = rig.controller.ready().await?;
    web.deploy(api).await?;
    rig.set_ready(&web).await?;
    web.manage(api, &idle()).await?;
    until_explained(api, WEB, "CacheLoading", "targetgroupbindings").await?;
    // The reconciles that its creation started have ended by the sixth try.
    eventually("the list is tried again", async || {
        ensure!(
            tap.calls()
                .iter()
                .filter(|call| call.action() == Some(Action::Refuse(503)))
                .count()
                >= 6
        );
        Ok(())
    })
    .await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);

    let mended = Instant::now();
    tap.clear_rule();
    rig.until_replicas(&web, 0).await?;
    ensure!(
        mended.elapsed() < Duration::from_secs(20),
        "it took {:?}",
        mended.elapsed()
    );
    Ok(())
}

//! Requests that wake a service.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::{
    ensure_eq, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, RESOLVER_SLICE, ports},
};
use futures::future::try_join_all;
use quintet::meta::kinds::{ENDPOINT_SLICE, SERVICE};
use serde_json::json;

use super::{TestEnv, with_env};
use crate::api::scale_to_zero::{idle, query};

const CYCLES: u64 = 20;

/// The trigger's threshold is above this traffic, so sleeps begin in the middle of it.
pub async fn twenty_cycles_lose_and_duplicate_nothing() -> Result<()> {
    with_env("cycles", async |env| {
        let api = &env.api;
        let web = env.web("web");
        // The pauses in this traffic must be long enough for a sleep.
        let mut values = env.values(&json!({}));
        values["settleTime"] = "2s".into();
        env.node.install(super::CHART, &values).await?;
        let mut trigger = query("sum(rate(web_requests_total[3s])) or vector(0)");
        trigger["metadata"]["threshold"] = "100".into();
        env.put_to_sleep(&web, &trigger).await?;

        let load = env.start_load(&web, 11_000)?;
        let cycles = async {
            for cycle in 1..=CYCLES {
                eventually(&format!("cycle {cycle} is over"), async || {
                    let wakes: u64 = api
                        .until_events("cycles", "Woke")
                        .await?
                        .iter()
                        .filter_map(|event| event["count"].as_u64())
                        .sum();
                    ensure!(wakes > cycle, "it has woken {wakes} times");
                    Ok(())
                })
                .await?;
                if cycle % 5 == 2 {
                    api.kubectl("-n quintet rollout restart deployment/scale-to-zero-resolver")
                        .await?;
                }
            }
            api.kubectl("-n quintet rollout status deployment/scale-to-zero-resolver")
                .await
                .map(drop)
        };
        tokio::select! {
            result = cycles => result?,
            result = churn(env) => result?,
        }
        println!("{} requests", load.stop().await?);
        Ok(())
    })
    .await
}

/// kube-proxy acts on a slice at once only if it has been idle. This keeps it a second behind.
async fn churn(env: &TestEnv) -> Result<()> {
    env.api
        .put(
            SERVICE,
            "cycles/churn",
            json!({"spec": {"ports": [{"port": 80}]}}),
        )
        .await?;
    let mut ticks = tokio::time::interval(Duration::from_millis(300));
    for host in (1..250).cycle() {
        ticks.tick().await;
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": "churn"}},
            "addressType": "IPv4", "ports": [{"port": 80}], "endpoints": [{"addresses": [format!("192.0.2.{host}")]}],
        });
        env.api.put(ENDPOINT_SLICE, "cycles/churn", slice).await?;
    }
    Ok(())
}

/// Each Service has all the ports, and is called by its bare name.
pub async fn every_protocol_and_a_thousand_requests_wake_a_service() -> Result<()> {
    with_env("protocols", async |env| {
        env.install(&json!({})).await?;
        let ports = json!([
            {"name": "http", "port": 80, "targetPort": "web"},
            {"name": "undeclared", "port": 81, "targetPort": "web"},
            {"name": "two", "port": ports::H2C, "appProtocol": "kubernetes.io/h2c"},
            {"name": "grpc", "port": ports::GRPC},
            {"name": "chat", "port": ports::WEBSOCKET},
            {"name": "https", "port": ports::TLS},
            {"name": "smtp", "port": ports::BANNER},
        ]);
        let conversations = [
            ("http", 80),
            ("stream", 81),
            ("h2c", ports::H2C),
            ("grpc", ports::GRPC),
            ("websocket", ports::WEBSOCKET),
            ("tls", ports::TLS),
            ("banner", ports::BANNER),
        ];
        try_join_all(conversations.map(async |(protocol, port)| {
            let mut web = env.web(protocol);
            web.service["ports"] = ports.clone();
            env.put_to_sleep(&web, &idle()).await?;
            env.client(&format!("client {protocol} {protocol}:{port}"))
                .await
        }))
        .await?;

        // The pod takes long enough to start for all of them to be held.
        env.put_to_sleep(&env.web("crowd").starting_in(3000), &idle())
            .await?;
        ensure_eq!(
            env.client("load crowd --at-once=1000").await?.trim(),
            "1000"
        );
        let metrics = env.resolver_metrics().await?;
        let sum = |name: &str| -> u64 {
            let series = metrics
                .lines()
                .filter(|line| line.starts_with(&format!("{name}{{source=\"crowd\"")));
            series
                .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
                .sum()
        };
        ensure_eq!(
            [
                "elasti_resolver_incoming_requests_count",
                "elasti_resolver_queued_count"
            ]
            .map(sum),
            [1000, 0]
        );
        ensure!(sum("quintet_cold_start_seconds_count") > 0, "{metrics}");
        Ok(())
    })
    .await
}

pub async fn requests_are_released_before_kubernetes_would() -> Result<()> {
    with_env("early", async |env| {
        env.install(&json!({})).await?;
        let http = json!({"httpGet": {"port": "web", "path": "/healthz"}});
        let cases = [
            ("http", http.clone(), true),
            ("https", json!({"httpGet": {"port": ports::TLS, "path": "/healthz", "scheme": "HTTPS"}}), true),
            ("tcp", json!({"tcpSocket": {"port": "web"}}), true),
            ("grpc", json!({"grpc": {"port": ports::GRPC}}), true),
            ("exec", json!({"exec": {"command": ["standin", "fetch", "http://127.0.0.1:8080/healthz"]}, "timeoutSeconds": 5}), false),
            ("told", http, false),
        ];
        try_join_all(cases.map(async |(name, mut probe, is_early)| {
            // The kubelet's first probes come before the application is up, and an early case's next in a day.
            probe["periodSeconds"] = if is_early { 86_400 } else { 10 }.into();
            let mut web = env.web(name).starting_in(5000);
            if name.starts_with("http") {
                web.container()["args"] = json!(["--warm-up-ms=5000"]);
            }
            web.container()["readinessProbe"] = probe;
            env.put_to_sleep(&web, &idle()).await?;
            if name == "told" {
                env.api.annotate(ELASTI_SERVICE, "early/told", "quintet.dev/early-release", Some("false")).await?;
            }
            let started = Instant::now();
            env.client(&format!("fetch http://{name}/")).await?;
            let is_ready = env.has_ready_pod(&web).await?;
            ensure!(is_ready != is_early, "{name} was answered after {:?}, with a ready pod: {is_ready}", started.elapsed());
            Ok(())
        }))
        .await
        .map(drop)
    })
    .await
}

/// No mesh runs here. The client sends the name that a sidecar would.
pub async fn a_mesh_setup_routes_by_header_and_through_the_service() -> Result<()> {
    with_env("mesh-setup", async |env| {
        env.install(&json!({"routeHeader": "X-Envoy-Decorator-Operation", "dial": "service"}))
            .await?;
        let mut web = env.web("web").starting_in(2000);
        web.container()["readinessProbe"]["periodSeconds"] = 10.into();
        env.put_to_sleep(&web, &idle()).await?;
        let slice = env
            .api
            .get(
                ENDPOINT_SLICE,
                &RESOLVER_SLICE.replace("shop", "mesh-setup"),
            )
            .await?;
        ensure!(
            slice["ports"][0]["port"] == 8012 && slice["ports"][1]["port"] != 8012,
            "{slice}"
        );
        let unnamed = env.client("fetch http://web/").await;
        ensure!(
            unnamed.is_err_and(|error| error.to_string().contains("404")),
            "a bare name found a service"
        );
        env.client("client mesh web.mesh-setup.svc.cluster.local:80")
            .await?;
        ensure!(
            env.has_ready_pod(&web).await?,
            "the pod was reached before a Service could lead to it"
        );
        Ok(())
    })
    .await
}

//! What the observer counts as a use of a pod, and what it does where it cannot see.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    Node, Traffic, ensure_eq, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web, ports},
};
use futures::future::try_join_all;
use quintet::meta::kinds::{NAMESPACE, SERVICE};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{CHART, TestEnv, with_env};
use crate::api::scale_to_zero::until_explained;

const SLEEP_AFTER: &str = "quintet.dev/sleep-after";

/// The services that are used in one way each, and whom their status must name.
const USED: [(&str, &str); 5] = [
    ("scheduled", "traffic from pod observed/client"),
    ("by-address", "traffic from pod observed/client"),
    (
        "from-node",
        "(the node, or a client behind it) to port 8080",
    ),
    ("forwarded", "kubectl port-forward"),
    ("connected", "an idle connection from pod observed/client"),
];
/// The services whose only traffic must not count.
const UNUSED: [&str; 4] = ["probed", "scraped", "checked", "closable"];

pub async fn any_use_of_a_pod_keeps_it_awake_and_probes_and_ignored_traffic_do_not() -> Result<()> {
    with_env("observed", async |env| {
        let api = &env.api;
        env.install_with_observer().await?;
        let names = USED.map(|(name, _)| name).into_iter().chain(UNUSED);
        try_join_all(names.map(async |name| deploy_probed(env, name).await)).await?;
        let annotate = async |service, name, value| {
            api.annotate(SERVICE, &env.key(service), name, Some(value))
                .await
        };
        annotate("checked", "quintet.dev/ignore-sources", "observed/checker").await?;
        annotate("closable", "quintet.dev/close-idle-connections", "true").await?;

        let by_address = format!(
            "http://{}/",
            pod_address(env, "by-address", ports::HTTP).await?
        );
        let urls = [
            by_address,
            format!(
                "http://{}/",
                pod_address(env, "scheduled", ports::HTTP).await?
            ),
        ];
        let requests = Traffic::steady(api, env.namespace, &urls)?;
        sleep_by_schedule_alone(env, "scheduled").await?;
        let _lingering = ["connected", "closable"].map(|service| {
            let arguments = format!(
                "-n {} exec client -- standin linger {service}:80",
                env.namespace
            );
            api.command("kubectl")
                .args(arguments.split(' '))
                .kill_on_drop(true)
                .spawn()
        });
        let callers = async {
            let from_node = pod_address(env, "from-node", ports::HTTP).await?;
            let mut on_node = Node::pod_spec(&["standin"]);
            on_node["hostNetwork"] = true.into();
            env.node
                .start_pod(&env.key("on-node"), json!({"spec": on_node}))
                .await?;
            env.node
                .run_pod(env.namespace, "checker", json!({}), &["standin"])
                .await?;
            let (_forwarding, forwarded) = port_forward(env, "service/forwarded").await?;
            let mut ticks = tokio::time::interval(Duration::from_secs(2));
            api.annotate(NAMESPACE, env.namespace, SLEEP_AFTER, Some("15s"))
                .await?;
            loop {
                ticks.tick().await;
                let exec = async |pod, command: &str| {
                    api.kubectl(&format!(
                        "-n {} exec {pod} -- standin {command}",
                        env.namespace
                    ))
                    .await
                };
                exec("on-node", &format!("fetch http://{from_node}/")).await?;
                e2e::fetch(&format!("http://{forwarded}/")).await?;
                // These two fail once their services sleep.
                let _ = exec("checker", "fetch http://checked/healthz").await;
                let _ = exec("client", "client banner scraped:9090").await;
            }
        };
        let checks = async {
            try_join_all(UNUSED.map(async |name| env.web(name).until_asleep(api).await)).await?;
            // By the time that another has slept and woken twice, a fault would have shown.
            for _ in 0..2 {
                env.client("fetch http://probed/").await?;
                env.web("probed").until_asleep(api).await?;
            }
            for (name, cause) in USED {
                env.until_kept_awake_by(name, cause).await?;
            }
            for name in &UNUSED[1..] {
                let status = env
                    .until_status(name, "sleeps", |status| status["sleep"].is_object())
                    .await?;
                ensure!(status["savings"].is_null(), "{name} was woken: {status}");
            }
            Ok(())
        };
        tokio::select! {
            result = callers => return result,
            result = checks => result?,
        }
        requests.stop().await?;
        try_join_all(
            USED[..4]
                .iter()
                .map(async |(name, _)| env.web(name).until_asleep(api).await),
        )
        .await
        .map(drop)
    })
    .await
}

/// Gives the service no trigger, and awake hours that are days away.
async fn sleep_by_schedule_alone(env: &TestEnv, name: &str) -> Result<()> {
    let day = jiff::Timestamp::now() + Duration::from_hours(72);
    let mut spec = env.web(name).spec(&json!({}));
    spec["triggers"] = json!([]);
    spec["awakeHours"] = day.strftime("%a 08:00-09:00").to_string().into();
    env.api
        .put(ELASTI_SERVICE, &env.key(name), json!({"spec": spec}))
        .await
}

pub async fn nothing_sleeps_where_the_observer_cannot_see() -> Result<()> {
    with_env("unseen", async |env| {
        let api = &env.api;
        let web = env.web("site");
        let key = web.key.to_string();
        env.node.install(CHART, &json!({})).await?;
        web.deploy(api).await?;
        env.until_available(&web).await?;
        api.annotate(SERVICE, &key, SLEEP_AFTER, Some("2s")).await?;
        until_explained(api, &key, "NotObserved", "observer.enabled").await?;

        let elsewhere = json!({"enabled": true, "nodeSelector": {"has-observer": "true"}});
        let wrong_folder = json!({"enabled": true, "namespacesFolder": "/run/no-namespaces"});
        for (observer, why) in [
            (elsewhere, "no observer on node"),
            (wrong_folder, "observer.namespacesFolder"),
        ] {
            env.node
                .upgrade_with_only(CHART, &json!({"observer": observer}))
                .await?;
            until_explained(api, &key, "NotObserved", why).await?;
        }
        ensure_eq!(
            api.get(ELASTI_SERVICE, &key).await?["status"]["savings"],
            json!(null)
        );
        env.until_available(&web).await?;
        env.node
            .upgrade_with_only(CHART, &json!({"observer": {"enabled": true}}))
            .await?;
        web.until_asleep(api).await
    })
    .await
}

/// Deploys a web server that has the HTTP probes of a stock chart, and a port named `metrics`.
async fn deploy_probed(env: &TestEnv, name: &str) -> Result<Web> {
    let mut web = env.web(name);
    let probe =
        |period| json!({"httpGet": {"path": "/healthz", "port": "web"}, "periodSeconds": period});
    web.container()["readinessProbe"] = probe(3);
    web.container()["livenessProbe"] = probe(10);
    web.service["ports"][1] = json!({"name": "metrics", "port": 9090, "targetPort": ports::BANNER});
    web.deploy(&env.api).await?;
    env.until_reachable(&web).await?;
    Ok(web)
}

async fn pod_address(env: &TestEnv, app: &str, port: u16) -> Result<String> {
    let pods = eventually("it has a pod", async || {
        env.pods(&env.web(app)).await?.pop().context("it has none")
    });
    Ok(format!(
        "{}:{port}",
        e2e::text(&pods.await?["status"]["podIP"])
    ))
}

/// Forwards a port on loopback to port 80 of `target`, for as long as the process is kept.
pub(super) async fn port_forward(
    env: &TestEnv,
    target: &str,
) -> Result<(tokio::process::Child, String)> {
    let mut kubectl = env.api.command("kubectl");
    kubectl.args([
        "port-forward",
        "--address=127.0.0.1",
        "--namespace",
        env.namespace,
        target,
        ":80",
    ]);
    let mut process = kubectl.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(process.stdout.take().context("no output")?).lines();
    let first = lines
        .next_line()
        .await?
        .context("kubectl port-forward failed")?;
    // It prints a line for each connection, and would stop at a full or closed pipe.
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    let address = first.split(' ').nth(2).context(first.clone())?;
    Ok((process, address.into()))
}

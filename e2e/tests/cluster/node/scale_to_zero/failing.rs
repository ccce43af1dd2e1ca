//! Pods that are lost, and pods that never start.

use anyhow::{Context, Result, ensure};
use e2e::{
    Traffic, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web},
    text,
};
use futures::future::try_join_all;
use quintet::meta::kinds::LEASE;
use serde_json::{Value, json};

use super::{CHART, TestEnv, admin_url, with_env};
use crate::api::scale_to_zero::{idle, until_explained};

/// As when their node fails. Such a leader cannot give up its Lease, so a stranger is made to hold it.
pub async fn losing_the_leader_and_a_resolver_together_refuses_no_request() -> Result<()> {
    with_env("node-loss", async |env| {
        let api = &env.api;
        let asleep = env.web("asleep");
        let mut awake = env.web("awake");
        env.install(&json!({})).await?;
        awake.service["selector"].take();
        awake.deploy(api).await?;
        let mut spec = awake.spec(&json!({"type": "traffic"}));
        spec["cooldownPeriod"] = 900.into();
        api.put(ELASTI_SERVICE, "node-loss/awake", json!({"spec": spec}))
            .await?;
        env.put_to_sleep(&asleep, &idle()).await?;
        env.until_reachable(&awake).await?;

        let pods = env.node.pods(CHART).await?;
        let holder =
            api.get(LEASE, "quintet/scale-to-zero").await?["spec"]["holderIdentity"].take();
        let name = |pod: &Value| text(&pod["metadata"]["name"]).to_owned();
        let leader = pods
            .iter()
            .map(name)
            .find(|name| text(&holder).starts_with(name))
            .context("no pod leads")?;
        let resolver = pods
            .iter()
            .find(|pod| name(pod).contains("resolver"))
            .context("no resolver")?;
        api.patch(
            LEASE,
            "quintet/scale-to-zero",
            json!({"spec": {"holderIdentity": "lost"}}),
        )
        .await?;
        api.kubectl(&format!(
            "-n quintet delete pod {leader} {} --force --grace-period=0",
            name(resolver)
        ))
        .await?;
        eventually("the resolver is dead", async || {
            let answer = env
                .client(&format!(
                    "fetch {}/healthz --timeout=1s",
                    admin_url(resolver)
                ))
                .await;
            answer.err().map(drop).context("it answers")
        })
        .await?;

        let loads = [env.start_load(&asleep, 100)?, env.start_load(&awake, 100)?];
        env.until_available(&asleep).await?;
        try_join_all(loads.map(Traffic::stop)).await.map(drop)
    })
    .await
}

pub async fn a_failed_start_is_explained_and_its_requests_are_answered() -> Result<()> {
    with_env("failed-start", async |env| {
        env.install(&json!({})).await?;
        let mut missing = env.web("missing");
        let mut crashing = env.web("crashing");
        missing.container()["image"] = "localhost/quintet/absent:dev".into();
        missing.container()["imagePullPolicy"] = "Never".into();
        crashing.container()["args"] = json!(["--no-such-flag"]);
        let mut unmounted = env.web("unmounted");
        unmounted.container()["volumeMounts"] =
            json!([{"name": "settings", "mountPath": "/settings"}]);
        unmounted.pod["volumes"] = json!([{"name": "settings", "configMap": {"name": "absent"}}]);
        tokio::try_join!(
            ensure_failure_shows(env, &unmounted, r#"configmap "absent" not found"#),
            ensure_failure_shows(env, &missing, "ErrImageNeverPull"),
            ensure_failure_shows(env, &crashing, "CrashLoopBackOff: Error with exit code 2"),
        )
        .map(drop)
    })
    .await
}

async fn ensure_failure_shows(env: &TestEnv, web: &Web, reason: &str) -> Result<()> {
    env.put_to_sleep(web, &idle()).await?;
    // With no trigger, it does not go back to sleep when the request has been answered.
    env.api
        .patch(
            ELASTI_SERVICE,
            &web.key.to_string(),
            json!({"spec": {"triggers": null}}),
        )
        .await?;
    let answer = env.client(&format!("fetch http://{}/", web.key.name)).await;
    ensure!(
        answer
            .as_ref()
            .is_err_and(|error| error.to_string().contains("503")),
        "{answer:?}"
    );
    until_explained(&env.api, &web.key.to_string(), "StartFailed", reason).await?;
    eventually("an Event gives the reason", async || {
        let events = env.api.until_events(env.namespace, "StartFailed").await?;
        events
            .iter()
            .find(|event| text(&event["message"]).contains(reason))
            .map(drop)
            .context("none does")
    })
    .await
}

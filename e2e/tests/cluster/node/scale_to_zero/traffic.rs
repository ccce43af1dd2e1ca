//! The trigger of type `traffic`, under which the resolver stays in the path.

use anyhow::{Result, ensure};
use e2e::{
    ensure_eq, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web},
    text,
};
use quintet::meta::kinds::{ENDPOINTS, SERVICE, STATEFUL_SET};
use serde_json::json;

use super::{TestEnv, with_env};

const KEY: &str = "measured/web";

/// Waits until the Service's only slices that lead anywhere have `part` in their names.
async fn until_only_slices(env: &TestEnv, part: &str) -> Result<()> {
    let path = "/apis/discovery.k8s.io/v1/namespaces/measured/endpointslices?labelSelector=kubernetes.io/service-name=web";
    eventually(&format!("only {part} slices are left"), async || {
        let slices = env.api.list(path).await?;
        let used = slices
            .iter()
            .filter(|slice| slice["endpoints"][0].is_object());
        let names: Vec<&str> = used.map(|slice| text(&slice["metadata"]["name"])).collect();
        ensure!(
            !names.is_empty() && names.iter().all(|name| name.contains(part)),
            "they are {names:?}"
        );
        Ok(())
    })
    .await
}

pub async fn traffic_is_measured_without_prometheus() -> Result<()> {
    with_env("measured", async |env| {
        let api = &env.api;
        let web = Web {
            kind: STATEFUL_SET,
            ..env.web("web")
        };
        let scale_resolvers = async |count: u8| {
            api.kubectl(&format!(
                "-n quintet scale deployment/scale-to-zero-resolver --replicas={count}"
            ))
            .await
        };
        web.deploy(api).await?;
        env.install(&json!({})).await?;
        env.until_reachable(&web).await?;

        // Under load: into the path, out of it when the resolvers go, and back in.
        let load = env.start_load(&web, 1000)?;
        let mut spec = web.spec(&json!({"type": "traffic"}));
        spec["cooldownPeriod"] = 6.into();
        api.put(ELASTI_SERVICE, KEY, json!({"spec": spec})).await?;
        api.until_reason(ELASTI_SERVICE, KEY, "NotObserved").await?;
        api.patch(SERVICE, KEY, json!({"spec": {"selector": null}}))
            .await?;
        until_only_slices(env, "-quintet-resolver").await?;
        api.ensure_absent(ENDPOINTS, KEY).await?;
        scale_resolvers(0).await?;
        until_only_slices(env, "-quintet-pods-").await?;
        scale_resolvers(2).await?;
        until_only_slices(env, "-quintet-resolver").await?;
        load.stop().await?;

        // Sparse requests, which either resolver may get, keep it awake for more than a cooldown.
        let mut ticks = tokio::time::interval(std::time::Duration::from_secs(3));
        for _ in 0..5 {
            ticks.tick().await;
            env.client("fetch http://web/").await?;
        }
        ensure_eq!(
            api.list("/api/v1/namespaces/measured/events?fieldSelector=reason=Slept")
                .await?
                .len(),
            0
        );
        web.until_asleep(api).await?;
        env.client("fetch http://web/").await?;

        // Resolvers that all go at once still hold a request, and the workload is woken.
        web.until_asleep(api).await?;
        scale_resolvers(0).await?;
        api.until_reason(ELASTI_SERVICE, KEY, "NoResolver").await?;
        env.client("fetch http://web/").await?;
        until_only_slices(env, "-quintet-pods-").await?;
        env.until_reachable(&web).await?;
        scale_resolvers(2).await?;
        until_only_slices(env, "-quintet-resolver").await?;

        let load = env.start_load(&web, 100)?;
        api.kubectl("-n measured delete elastiservice web --cascade=foreground")
            .await?;
        api.until_gone(ELASTI_SERVICE, KEY).await?;
        load.stop().await?;
        ensure_eq!(
            api.get(SERVICE, KEY).await?["spec"]["selector"],
            json!({"app": "web"})
        );
        let old_address = env.pod_ip("measured/web-0").await?;
        api.kubectl("-n measured delete pod web-0").await?;
        env.until_reachable(&web).await?;
        ensure!(
            env.pod_ip("measured/web-0").await? != old_address,
            "the pod kept its address"
        );
        Ok(())
    })
    .await
}

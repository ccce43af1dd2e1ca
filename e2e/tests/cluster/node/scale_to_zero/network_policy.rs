//! A `NetworkPolicy` in front of a sleeping workload. The resolver holds clients to the policy
//! whether or not the node does.

use anyhow::{Result, ensure};
use e2e::{ensure_eq, eventually, scenarios::scale_to_zero::ELASTI_SERVICE};
use quintet::meta::kinds::NETWORK_POLICY;
use serde_json::json;

use super::{CHART, with_env};
use crate::api::scale_to_zero::admitting;

pub async fn a_refused_pod_neither_reaches_nor_wakes_a_sleeping_workload() -> Result<()> {
    with_env("isolated", async |env| {
        let api = &env.api;
        let web = env.web("web");
        let key = web.key.to_string();
        let friends = json!({"role": "friend"});
        env.node.install(CHART, &json!({})).await?;
        env.node
            .run_pod(env.namespace, "friend", friends.clone(), &["standin"])
            .await?;
        api.put(
            NETWORK_POLICY,
            &key,
            admitting(&json!({"podSelector": {"matchLabels": friends}})),
        )
        .await?;
        web.deploy(api).await?;
        api.patch(web.kind, &key, json!({"spec": {"replicas": 0}}))
            .await?;
        let mut spec = web.spec(&json!({}));
        spec["triggers"] = json!([]);
        api.put(ELASTI_SERVICE, &key, json!({"spec": spec})).await?;
        api.until_reason(ELASTI_SERVICE, &key, "Asleep").await?;
        web.until_asleep(api).await?;

        // Until the node routes the Service, a request fails for another reason.
        eventually("a resolver refuses the client", async || {
            for url in ["http://web/", "http://web:81/"] {
                ensure!(
                    env.client(&format!("fetch {url}")).await.is_err(),
                    "it was answered"
                );
            }
            ensure!(
                env.resolver_metrics()
                    .await?
                    .contains(r#"quintet_connections_denied_total{source="web""#)
            );
            Ok(())
        })
        .await?;
        ensure_eq!(api.get(web.kind, &key).await?["spec"]["replicas"], 0);

        let answer = api
            .kubectl("-n isolated exec friend -- standin fetch http://web/")
            .await?;
        ensure!(answer.starts_with("request 1 "), "{answer}");
        Ok(())
    })
    .await
}

//! A cluster whose admission rewrites what the controller writes.

use anyhow::{Context, Result, bail};
use e2e::{Webhook, text};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    env::{TestEnv, is_heartbeat},
    run::{QUIET, REST},
    scenario::Scenario,
};

const MIRROR: &str = "mirror.example.org/";

pub async fn it_comes_to_rest_under_a_mutating_webhook<S: Scenario>() -> Result<()> {
    let env = TestEnv::<S>::new().await?;
    let mut webhooks =
        vec![Webhook::register(&env.api, &[&[S::KIND], S::WRITES].concat(), mutate).await?];
    for (_, api, kinds) in env.scenario.peers() {
        webhooks.push(Webhook::register(&api, kinds, mutate).await?);
    }
    for (step, name) in S::STEPS.iter().enumerate() {
        env.act(step).await?;
        env.until_followed(step, None).await.context(*name)?;
        env.until_quiet(QUIET).await.context(*name)?;
        if step == 0 {
            env.rest_across_a_restart().await?;
        } else {
            env.until_quiet(REST).await.context(*name)?;
        }
        env.until_followed(step, None).await.context(*name)?;
    }
    env.check_no_panic()?;
    env.recorder.check_statuses()
}

impl<S: Scenario> TestEnv<S> {
    /// Fails if a restarted controller writes. A new process reconciles every object, and remembers
    /// nothing of what the server answered.
    async fn rest_across_a_restart(&self) -> Result<()> {
        let start = Instant::now();
        self.restart(&[]).await?;
        self.until_leading().await?;
        self.until_quiet(REST).await?;
        let mut calls = self.tap.calls();
        calls.retain(|call| call.at >= start && S::is_work(call) && !is_heartbeat::<S>(call));
        if let Some(write) = calls.first() {
            bail!(
                "after a restart it made {} writes, first {write}: {:.400}",
                calls.len(),
                write.json().to_string()
            );
        }
        Ok(())
    }
}

/// What image mirrors, sidecar injectors and policy engines do. Like theirs, each edit is idempotent.
fn mutate(object: &mut Value) {
    let is_child = object["metadata"]["labels"]["quintet.dev/managed-by"].is_string();
    match text(&object["kind"]) {
        "CStorVolumeReplica" => object["spec"]["compression"] = "lz4".into(),
        _ if !is_child => {}
        "Deployment" => mutate_pod(&mut object["spec"]["template"]),
        "Prometheus" => object["spec"]["retention"] = "7d".into(),
        "ConfigMap" | "Secret" => object["data"]["injected"] = "dHJ1ZQ==".into(),
        "Service" => {
            let ports = &mut object["spec"]["ports"];
            if ports[0]["name"].is_null() {
                ports[0]["name"] = "main".into();
            }
            add(
                ports,
                json!({"name": "mesh", "port": 15020, "protocol": "TCP"}),
            );
        }
        "EndpointSlice" => add(
            &mut object["ports"],
            json!({"name": "mesh", "port": 15020, "protocol": "TCP"}),
        ),
        "RoleBinding" => add(
            &mut object["subjects"],
            json!({"kind": "Group", "name": "auditors"}),
        ),
        "Sidecar" => add(
            &mut object["spec"]["egress"][0]["hosts"],
            "tracing/*".into(),
        ),
        "Telemetry" => add(
            &mut object["spec"]["accessLogging"],
            json!({"providers": [{"name": "audit"}]}),
        ),
        _ => {}
    }
}

fn mutate_pod(pod: &mut Value) {
    pod["metadata"]["labels"]["example.com/injected"] = "true".into();
    add(
        &mut pod["spec"]["tolerations"],
        json!({"key": "spot", "operator": "Exists"}),
    );
    add(
        &mut pod["spec"]["containers"],
        json!({"name": "proxy", "image": format!("{MIRROR}proxy:1")}),
    );
    for container in pod["spec"]["containers"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        container["image"] = format!(
            "{MIRROR}{}",
            text(&container["image"]).trim_start_matches(MIRROR)
        )
        .into();
        add(
            &mut container["env"],
            json!({"name": "REGION", "value": "here"}),
        );
    }
}

/// Appends `item`, unless the list has it.
fn add(list: &mut Value, item: Value) {
    let mut items = list.as_array().cloned().unwrap_or_default();
    if !items
        .iter()
        .any(|present| quintet::meta::json::is_subset(&item, present))
    {
        items.push(item);
    }
    *list = items.into();
}

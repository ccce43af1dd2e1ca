//! `take-over` and `hand-back`: put the controller in the place of OpenEBS's sidecar in a pool's pod,
//! and undo that.
//!
//! OpenEBS's operator writes the pool's Deployment at every sync, with a patch that sets its own
//! fields and removes none. It sets no `command`. So one server-side apply makes the sidecar's
//! container run this program, and the pod stays the operator's.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quintet::{
    app::{ClusterFlags, parse_key, print},
    client::Cluster,
    meta::{Key, PartialObject, kinds, sha256},
    parse::parse_duration,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    api::{
        Replica, V1, V1ALPHA1,
        names::{INSTANCE_LABEL, LEGACY_POOL_LABEL, NAME},
    },
    controller::read,
    plan::restart,
};

/// The container of OpenEBS's sidecar, under both APIs.
const SIDECAR: &str = "cstor-pool-mgmt";
/// The annotation on the pod template with a digest of what `take-over` has applied.
const APPLIED: &str = "quintet.dev/sidecar";

type Deployment = PartialObject<Value, Value>;

#[derive(clap::Args)]
pub struct Options {
    /// The pool's Deployment, which has the name of its CStorPoolInstance or CStorPool
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_key)]
    deployment: Key,
    /// Restart the pod although a volume has no quorum of Healthy replicas on other pools
    #[arg(long)]
    allow_outage: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
pub struct TakeOverOptions {
    #[command(flatten)]
    common: Options,
    /// The fields to add to the pod template, as the chart renders them
    #[arg(long,  value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    template: Value,
    /// How long the new pod may take to serve the pool, before the pool is handed back
    #[arg(long, default_value = "4m", value_parser = parse_duration, value_name = "TIME")]
    timeout: Duration,
}

pub async fn take_over(options: &TakeOverOptions) -> Result<()> {
    let key = &options.common.deployment;
    let cluster = options.common.cluster.connect(NAME).await?;
    let deployment: Option<Deployment> = cluster.get(kinds::DEPLOYMENT, key).await?;
    let deployment = deployment.with_context(|| {
        format!("there is no Deployment {key}; install the release in OpenEBS's namespace")
    })?;
    let template = complete(options.template.clone(), sidecar_of(&deployment)?)?;
    let is_restart = applied(&deployment) != applied_in(&template);
    if is_restart {
        Replicas::read(&cluster, &deployment)
            .await?
            .check_quorum(&options.common)?;
    }
    apply(&cluster, &deployment, Some(template)).await?;

    let rollout = timeout(options.timeout, until_ready(&cluster, key));
    if is_restart && rollout.await.is_err() {
        apply(&cluster, &deployment, None).await?;
        bail!(
            "the pod of {key} or its pool did not become ready, so OpenEBS's sidecar has been put back; see the Events in {}",
            key.namespace
        );
    }
    print(&format!("{key} runs {NAME}"))
}

pub async fn hand_back(options: &Options) -> Result<()> {
    let key = &options.deployment;
    let cluster = options.cluster.connect(NAME).await?;
    let deployment: Option<Deployment> = cluster.get(kinds::DEPLOYMENT, key).await?;
    let Some(deployment) = deployment.filter(|deployment| applied(deployment).is_some()) else {
        return print(&format!("{key} does not run {NAME}"));
    };
    let replicas = Replicas::read(&cluster, &deployment).await?;
    replicas.check_quorum(options)?;
    replicas.check_restores()?;
    apply(&cluster, &deployment, None).await?;
    print(&format!("{key} restarts with OpenEBS's sidecar"))
}

fn sidecar_of(deployment: &Deployment) -> Result<&Value> {
    let containers = deployment.spec["template"]["spec"]["containers"].as_array();
    let sidecar = containers
        .into_iter()
        .flatten()
        .find(|container| container["name"] == SIDECAR);
    sidecar.with_context(|| {
        format!(
            "{} is not a pool's Deployment, as it has no container {SIDECAR}",
            deployment.metadata.key()
        )
    })
}

/// Adds to `template` what only the live `sidecar` can tell: where it has the pool's devices.
fn complete(mut template: Value, sidecar: &Value) -> Result<Value> {
    let mounted = |volume: &str| {
        let mounts = sidecar["volumeMounts"].as_array()?;
        mounts.iter().find(|mount| mount["name"] == volume)?["mountPath"].as_str()
    };
    // zpool keeps the first path under which it finds a disk, and only a link outlasts a reboot.
    let links = mounted("device").map(|devices| format!("{devices}/disk/by-id"));
    let folders: Vec<&str> = [links.as_deref(), mounted("device"), mounted("sparse")]
        .into_iter()
        .flatten()
        .collect();
    let cache_file = mounted("storagepath").map(|folder| format!("{folder}/pool.cache"));

    let env = template
        .pointer_mut("/spec/containers/0/env")
        .and_then(Value::as_array_mut);
    let env = env.context("--template must have a container with an env")?;
    for (name, value) in [
        ("QUINTET_IMPORT_FROM", Some(folders.join(","))),
        ("QUINTET_CACHE_FILE", cache_file),
    ] {
        if let Some(value) = value.filter(|value| !value.is_empty())
            && !env.iter().any(|given| given["name"] == name)
        {
            env.push(json!({"name": name, "value": value}));
        }
    }
    template["metadata"]["annotations"][APPLIED] = sha256(template.to_string()).into();
    Ok(template)
}

fn applied(deployment: &Deployment) -> Option<&str> {
    applied_in(&deployment.spec["template"])
}

fn applied_in(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"][APPLIED].as_str()
}

/// The replicas of all pools in a Deployment's namespace.
struct Replicas {
    all: Vec<Replica>,
    /// The UID of the Deployment's own pool.
    pool: String,
}

impl Replicas {
    async fn read(cluster: &Cluster, deployment: &Deployment) -> Result<Self> {
        let variables = sidecar_of(deployment)?["env"].as_array();
        let value_of = |name: &str| {
            variables?
                .iter()
                .find(|variable| variable["name"] == name)?["value"]
                .as_str()
        };
        let pool = value_of("OPENEBS_IO_CSPI_ID").or(value_of("OPENEBS_IO_CSTOR_ID"));
        let pool = pool
            .with_context(|| format!("the variables of {SIDECAR} name no pool"))?
            .into();
        let mut all = Vec::new();
        for api in [&V1, &V1ALPHA1] {
            all.extend(
                read::list_optional(cluster, api.kind, &deployment.metadata.namespace, "").await?,
            );
        }
        Ok(Self { all, pool })
    }

    fn is_on_pool(&self, replica: &Replica) -> bool {
        [INSTANCE_LABEL, LEGACY_POOL_LABEL]
            .iter()
            .any(|label| replica.meta.label(label) == Some(&self.pool))
    }

    /// Fails if a restart of the pool's pod would stop a volume.
    fn check_quorum(&self, options: &Options) -> Result<()> {
        let at_risk = restart::volumes_at_risk(&self.all, |replica| self.is_on_pool(replica));
        ensure!(
            at_risk.is_empty() || options.allow_outage,
            "nothing was changed, since these volumes have no quorum of Healthy replicas on other pools, and \
             would stop while the pod restarts: {}; wait for their rebuilds, or set pool.allowOutage",
            at_risk.join(", ")
        );
        Ok(())
    }

    /// Fails if OpenEBS's sidecar would put a replica into service whose restore did not finish.
    fn check_restores(&self) -> Result<()> {
        if let Some(replica) = self
            .all
            .iter()
            .find(|replica| self.is_on_pool(replica) && restart::is_held_back(replica))
        {
            bail!(
                "nothing was changed, since OpenEBS's sidecar would put {} into service although its restore did \
                 not finish; do as its status.message says first",
                replica.meta.name
            );
        }
        Ok(())
    }
}

/// Makes `template` all that this program has in the Deployment.
async fn apply(cluster: &Cluster, deployment: &Deployment, template: Option<Value>) -> Result<()> {
    let meta = &deployment.metadata;
    let mut object = json!({
        "apiVersion": kinds::DEPLOYMENT.api_version,
        "kind": kinds::DEPLOYMENT.name,
        "metadata": {"name": meta.name, "namespace": meta.namespace, "uid": meta.uid},
    });
    if let Some(template) = template {
        object["spec"] = json!({"template": template});
    }
    cluster
        .apply(kinds::DEPLOYMENT, &meta.key(), &object)
        .await?;
    Ok(())
}

async fn until_ready(cluster: &Cluster, key: &Key) {
    let is_ready = |deployment: &Deployment| {
        let status = &deployment.status;
        status["observedGeneration"].as_i64() >= Some(deployment.metadata.generation)
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|count| status[count] == 1)
    };
    while !matches!(cluster.get(kinds::DEPLOYMENT, key).await, Ok(Some(deployment)) if is_ready(&deployment))
    {
        sleep(Duration::from_millis(500)).await;
    }
}

//! `convert`: moves Deployments that run on the hub into the members. The hub's pods stop only once
//! the members run as many.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quintet::{
    app::print,
    client::Cluster,
    meta::{Key, kinds},
    outcome::Result,
    parse::{parse_duration, parse_list},
};
use serde_json::{Value, json};

use super::{flags::NamespaceFlags, manifests::to_yaml, wait::wait};
use crate::{
    api::split::{CachedSplit, DEPLOYMENT_SPLIT, DeploymentSplit, Spec, Target},
    member::create_if_absent,
    model::{dependencies::DependencyKind, template::Template},
    plan::{conversion, joining::Manifest, progress::Progress},
};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Options {
    /// The Deployments. Several become one group
    #[arg(
        required_unless_present = "all",
        conflicts_with = "all",
        value_name = "NAME"
    )]
    names: Vec<String>,
    /// Every Deployment of the namespace, as one group
    #[arg(long)]
    all: bool,
    /// The group of the splits [default: for several, the namespace's name]
    #[arg(long)]
    group: Option<String>,
    /// The members to use, separated by commas [default: all]
    #[arg(long, value_parser = parse_list, value_name = "MEMBERS")]
    targets: Option<std::vec::Vec<String>>,
    /// Copy the Secrets too
    #[arg(long)]
    copy_secrets: bool,
    /// Copy the accounts' Roles and RoleBindings too
    #[arg(long)]
    copy_roles: bool,
    /// Convert Deployments that have volume claims, though their data stays on the hub
    #[arg(long)]
    empty_volumes: bool,
    /// Leave the hub's pods running, so that traffic can be moved first. Run the command again without this
    #[arg(long)]
    keep_hub_replicas: bool,
    /// Print the splits and the steps to take, and change nothing
    #[arg(long)]
    print: bool,
    /// How long to wait for the members
    #[arg(long, default_value = "10m", value_parser = parse_duration, value_name = "TIME")]
    timeout: Duration,
    #[command(flatten)]
    hub: NamespaceFlags,
}

/// One Deployment, and its split.
struct Conversion {
    deployment: Key,
    split: Key,
    /// `None` if the split exists.
    manifest: Option<Manifest>,
    /// Whether the split exists, and does not allow the hub's pods yet.
    must_allow: bool,
}

/// Converts the Deployments, or prints what that would do. It may be run again after any failure.
pub async fn convert(options: Options) -> anyhow::Result<()> {
    let (hub, namespace) = options.hub.connect().await?;
    let conversions = plan(&hub, &namespace, &options).await?;
    if options.print {
        return print(&describe(&conversions)?);
    }
    for conversion in &conversions {
        if let Some(manifest) = &conversion.manifest {
            create_if_absent(&hub, manifest).await?;
            print(&format!("created DeploymentSplit {}", conversion.split))?;
        } else if conversion.must_allow {
            let patch = json!({"spec": {"allowHubReplicas": true}});
            hub.merge(DEPLOYMENT_SPLIT, &conversion.split, &patch)
                .await?;
        }
    }
    wait(options.timeout, async || {
        all_handed_over(&hub, &conversions).await
    })
    .await
    .map_err(|error| {
        anyhow!("{error}. The hub's pods still run; run this again once that is mended")
    })?;
    if options.keep_hub_replicas {
        return print("the members run every replica, and the hub's pods still run too");
    }
    for Conversion { deployment, .. } in &conversions {
        hub.merge(
            kinds::DEPLOYMENT,
            deployment,
            &json!({"spec": {"replicas": 0}}),
        )
        .await?;
        print(&format!("scaled Deployment {deployment} to 0 on the hub"))?;
    }
    Ok(())
}

/// Checks every Deployment before anything is written.
async fn plan(
    hub: &Cluster,
    namespace: &str,
    options: &Options,
) -> anyhow::Result<Vec<Conversion>> {
    let deployments = deployments(hub, namespace, options).await?;
    let autoscalers: Vec<Value> = hub.list(kinds::AUTOSCALER, namespace, "").await?;
    let splits: Vec<CachedSplit> = hub.list(DEPLOYMENT_SPLIT, namespace, "").await?;
    let common = options.common_spec(namespace);
    let mut conversions = Vec::new();
    for deployment in deployments {
        let key = deployment.meta.key();
        let existing = splits.iter().find_map(|split| {
            let spec = split.spec.as_ref().ok()?;
            (spec.template_ref.name == key.name).then_some((split.meta.key(), spec))
        });
        if let Some((split, spec)) = existing {
            let must_allow = deployment.replicas > 0 && spec.allow_hub_replicas != Some(true);
            conversions.push(Conversion {
                deployment: key,
                split,
                manifest: None,
                must_allow,
            });
            continue;
        }
        if splits.iter().any(|split| split.meta.name == key.name) {
            bail!("DeploymentSplit {key} exists, and has another template");
        }
        let spec =
            conversion::split_spec(&deployment, &autoscalers, &common, options.empty_volumes)
                .map_err(|why| anyhow!("cannot convert {key}: {why}"))?;
        if !options.copy_secrets
            && let Some(secret) = conversion::first_named(&deployment, DependencyKind::Secret)
        {
            eprintln!(
                "note: without --copy-secrets, each member needs its own Secret {secret} for {key}"
            );
        }
        let metadata = ObjectMeta {
            name: Some(key.name.clone()),
            namespace: Some(key.namespace.clone()),
            ..ObjectMeta::default()
        };
        let split = DeploymentSplit {
            metadata,
            spec,
            status: None,
        };
        conversions.push(Conversion {
            manifest: Some(Manifest::new(DEPLOYMENT_SPLIT, key.clone(), &split)?),
            split: key.clone(),
            deployment: key,
            must_allow: false,
        });
    }
    Ok(conversions)
}

async fn deployments(
    hub: &Cluster,
    namespace: &str,
    options: &Options,
) -> anyhow::Result<Vec<Template>> {
    if options.all {
        let all: Vec<Template> = hub.list(kinds::DEPLOYMENT, namespace, "").await?;
        ensure!(
            !all.is_empty(),
            "the namespace {namespace} has no Deployment"
        );
        return Ok(all);
    }
    let mut named = Vec::new();
    for name in &options.names {
        let key = Key::new(namespace, name);
        let found = hub.get(kinds::DEPLOYMENT, &key).await?;
        named.push(found.with_context(|| format!("there is no Deployment {key}"))?);
    }
    Ok(named)
}

impl Options {
    /// What the flags put into every split.
    fn common_spec(&self, namespace: &str) -> Spec {
        let is_several = self.all || self.names.len() > 1;
        let target = |name: &String| Target {
            name: Some(name.clone()),
            ..Target::default()
        };
        Spec {
            group: self.group.clone().or(is_several.then(|| namespace.into())),
            targets: self
                .targets
                .as_ref()
                .map(|names| names.iter().map(target).collect()),
            copy_secrets: self.copy_secrets.then_some(true),
            copy_roles: self.copy_roles.then_some(true),
            ..Spec::default()
        }
    }
}

/// Done once every split can take over. Until then no Deployment is scaled down, since they may call
/// each other.
async fn all_handed_over(hub: &Cluster, conversions: &[Conversion]) -> Result<Progress> {
    let mut overall = Progress::Done;
    for Conversion {
        deployment,
        split: key,
        ..
    } in conversions
    {
        let split: Option<CachedSplit> = hub.get(DEPLOYMENT_SPLIT, key).await?;
        let template: Option<Template> = hub.get(kinds::DEPLOYMENT, deployment).await?;
        let (Some(split), Some(template)) = (split, template) else {
            return Ok(Progress::Failed(format!(
                "{key}: the split or its Deployment has been deleted"
            )));
        };
        match conversion::handover(&split, &template) {
            Progress::Failed(why) => return Ok(Progress::Failed(format!("{key}: {why}"))),
            Progress::Waiting(why) if matches!(overall, Progress::Done) => {
                overall = Progress::Waiting(format!("{key}: {why}"));
            }
            Progress::Waiting(_) | Progress::Done => {}
        }
    }
    Ok(overall)
}

/// The new splits as YAML, with the steps of a conversion through Git as comments.
fn describe(conversions: &[Conversion]) -> anyhow::Result<String> {
    let mut lines = vec!["# First, commit the splits below, and wait for each:".to_owned()];
    for Conversion {
        split, must_allow, ..
    } in conversions
    {
        let Key { namespace, name } = split;
        if *must_allow {
            lines.push(format!(
                "#   (the split {name} exists: give it allowHubReplicas: true)"
            ));
        }
        lines.push(format!(
            "#   deployment-splitter status {name} -n {namespace} --wait"
        ));
    }
    let names: Vec<&str> = conversions
        .iter()
        .map(|it| it.deployment.name.as_str())
        .collect();
    lines.push(format!(
        "# Then, in a second commit, set replicas: 0 in: {}",
        names.join(", ")
    ));
    lines.push(to_yaml(
        conversions.iter().filter_map(|it| it.manifest.as_ref()),
    )?);
    Ok(lines.join("\n").trim_end().into())
}

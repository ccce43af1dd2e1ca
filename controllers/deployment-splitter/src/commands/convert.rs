//! `convert`: moves Deployments that run on the hub into the members. The hub's pods stop only once
//! the members run as many.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};

use quintet::{
    app::print,
    client::Cluster,
    meta::{Key, json, kinds},
    outcome::{CommonReason, Result},
    parse::{parse_duration, parse_list},
};
use serde_json::{Value, json};

use super::{
    flags::{NamespaceFlags, parse_object_name},
    manifests::to_yaml,
    wait::wait,
};
use crate::{
    api::{
        overrides::ObjectRef,
        split::{CachedSplit, DEPLOYMENT_SPLIT, DeploymentSplit, Spec, Target},
    },
    member::create_if_absent,
    model::{dependencies::DependencyKind, split::Choices, template::Template},
    plan::{
        conversion,
        joining::Manifest,
        left_behind::{Namespace, left_behind},
        progress::Progress,
    },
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
    #[arg(value_delimiter = ',', value_parser = |text: &str| parse_object_name(text, &["deploy", "deployment"]))]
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
    /// Convert even though a Service, a certificate or a RoleBinding would stay on the hub
    #[arg(long)]
    leave_behind: bool,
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
    write: Option<Write>,
}

enum Write {
    Create(Manifest),
    /// The fields that the spec of a split which exists must get.
    Merge(Value),
}

/// Converts the Deployments, or prints what that would do. It may be run again after any failure.
pub async fn convert(options: Options) -> anyhow::Result<()> {
    let (hub, namespace) = options.hub.connect().await?;
    let conversions = plan(&hub, &namespace, &options).await?;
    if options.print {
        return print(&describe(&conversions)?);
    }
    for Conversion { split, write, .. } in &conversions {
        match write {
            Some(Write::Create(manifest)) => {
                create_if_absent(&hub, manifest).await?;
                print(&format!("created DeploymentSplit {split}"))?;
            }
            Some(Write::Merge(fields)) => {
                hub.merge(DEPLOYMENT_SPLIT, split, &json!({"spec": fields}))
                    .await?;
                print(&format!("set {fields} in DeploymentSplit {split}"))?;
            }
            None => {}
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
    let all: Vec<Template> = hub.list(kinds::DEPLOYMENT, namespace, "").await?;
    let chosen = options.choose(&all, namespace)?;
    let autoscalers: Vec<Value> = hub.list(kinds::AUTOSCALER, namespace, "").await?;
    let splits: Vec<CachedSplit> = hub.list(DEPLOYMENT_SPLIT, namespace, "").await?;
    let split_of = |deployment: &Template| conversion::split_of(deployment, &splits);
    let mut templates = all.clone();
    templates.retain(|deployment| chosen.contains(&deployment) || split_of(deployment).is_some());
    let objects = read_namespace(hub, namespace, templates).await?;

    let mut conversions = Vec::new();
    for deployment in chosen {
        let key = deployment.meta.key();
        let refused = |why: String| anyhow!("cannot convert {key}: {why}");
        let existing = split_of(deployment);
        let mut spec = options.spec(namespace, existing.map(|(_, spec)| spec));
        if deployment.replicas > 0 || existing.is_none() {
            options
                .complete(deployment, &objects, &mut spec)
                .map_err(refused)?;
        }
        let (split, write) = if let Some((split, old)) = existing {
            (
                split.meta.key(),
                json::merge_patch(&json::encode(old)?, &json::encode(&spec)?).map(Write::Merge),
            )
        } else if splits.iter().any(|split| split.meta.name == key.name) {
            bail!("DeploymentSplit {key} exists, and has another template");
        } else {
            let spec =
                conversion::split_spec(deployment, &autoscalers, &spec, options.empty_volumes);
            let mut split = DeploymentSplit::new(&key.name, spec.map_err(refused)?);
            split.metadata.namespace = Some(namespace.into());
            (
                key.clone(),
                Some(Write::Create(Manifest::new(
                    DEPLOYMENT_SPLIT,
                    key.clone(),
                    &split,
                )?)),
            )
        };
        conversions.push(Conversion {
            deployment: key,
            split,
            write,
        });
    }
    Ok(conversions)
}

async fn read_namespace(
    hub: &Cluster,
    namespace: &str,
    templates: Vec<Template>,
) -> Result<Namespace> {
    let bindings = match hub.list(kinds::ROLE_BINDING, namespace, "").await {
        // The role `edit` is enough for a conversion, and cannot read these.
        Err(error) if error.reason == CommonReason::Forbidden => {
            eprintln!(
                "note: you may not list RoleBindings, so any that the pods need go unnoticed"
            );
            Vec::new()
        }
        listed => listed?,
    };
    Ok(Namespace {
        services: hub.list(kinds::SERVICE, namespace, "").await?,
        ingresses: hub.list(kinds::INGRESS, namespace, "").await?,
        bindings,
        templates,
    })
}

impl Options {
    /// The Deployments to convert, among `all` of the namespace.
    fn choose<'a>(
        &self,
        all: &'a [Template],
        namespace: &str,
    ) -> anyhow::Result<Vec<&'a Template>> {
        ensure!(
            !all.is_empty(),
            "the namespace {namespace} has no Deployment"
        );
        for name in &self.names {
            ensure!(
                all.iter().any(|found| found.meta.name == *name),
                "there is no Deployment {namespace}/{name}"
            );
        }
        Ok(all
            .iter()
            .filter(|found| self.all || self.names.contains(&found.meta.name))
            .collect())
    }

    /// The spec that a split has `so_far`, with what the flags set.
    fn spec(&self, namespace: &str, so_far: Option<&Spec>) -> Spec {
        let spec = so_far.cloned().unwrap_or_default();
        let is_several = self.all || self.names.iter().any(|name| *name != self.names[0]);
        let target = |name: &String| Target {
            name: Some(name.clone()),
            ..Target::default()
        };
        let targets = self
            .targets
            .as_ref()
            .map(|names| names.iter().map(target).collect());
        Spec {
            group: self
                .group
                .clone()
                .or(spec.group)
                .or(is_several.then(|| namespace.into())),
            targets: targets.or(spec.targets),
            copy_secrets: self.copy_secrets.then_some(true).or(spec.copy_secrets),
            copy_roles: self.copy_roles.then_some(true).or(spec.copy_roles),
            ..spec
        }
    }

    /// Adds to `spec` what it takes to run `deployment` in the members while it runs on the hub. Fails
    /// if something that it needs would stay behind.
    fn complete(
        &self,
        deployment: &Template,
        namespace: &Namespace,
        spec: &mut Spec,
    ) -> Result<(), String> {
        let opt_ins = Choices::of(spec).opt_ins;
        let left = left_behind(deployment, namespace, opt_ins, self.all);
        if !left.missing.is_empty() && !self.leave_behind {
            return Err(format!(
                "the members would lack {}. If they have their own, or need none, give --leave-behind",
                left.missing.join("; ")
            ));
        }
        if !opt_ins.secrets
            && let Some(secret) = conversion::first_named(deployment, DependencyKind::Secret)
        {
            eprintln!("note: without --copy-secrets, each member needs its own Secret {secret}");
        }
        for service in left.portable {
            let object = ObjectRef {
                kind: service.kind.kind().name.into(),
                name: service.name,
            };
            let included = spec.include.get_or_insert_default();
            if !included.contains(&object) {
                included.push(object);
            }
        }
        spec.allow_hub_replicas = Some(true);
        Ok(())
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
    let mut new = Vec::new();
    for Conversion { split, write, .. } in conversions {
        let Key { namespace, name } = split;
        match write {
            Some(Write::Create(manifest)) => new.push(manifest),
            Some(Write::Merge(fields)) => lines.push(format!(
                "#   (the split {name} exists: add {fields} to its spec)"
            )),
            None => {}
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
    lines.push(to_yaml(new)?);
    Ok(lines.join("\n").trim_end().into())
}

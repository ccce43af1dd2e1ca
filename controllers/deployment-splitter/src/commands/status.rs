//! `status`: shows where a split runs, and can wait for its rollout.

use std::time::Duration;

use anyhow::Context;
use quintet::{
    app::{OutputFormat, print, table},
    client::Cluster,
    controller::conditions,
    meta::{Key, json, kinds},
    outcome::Result,
    parse::parse_duration,
};

use super::{
    flags::{NamespaceFlags, parse_object_name},
    wait::wait,
};
use crate::{
    api::split::{CachedSplit, DEPLOYMENT_SPLIT, Placement, Status},
    model::dependencies::DependencyName,
    plan::progress::{self, Progress},
};

#[derive(clap::Args)]
pub struct Options {
    /// The name of the DeploymentSplit
    #[arg(value_parser = |text: &str| parse_object_name(text, &["split", "deploymentsplit"]))]
    name: String,
    /// Wait until the present template is rolled out, and fail if the rollout does
    #[arg(short, long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "1h", value_parser = parse_duration, value_name = "TIME", requires = "wait")]
    timeout: Duration,
    /// The format
    #[arg(short, long, default_value = "table", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    hub: NamespaceFlags,
}

/// Prints the status. After a wait it does so whether or not the rollout has succeeded.
pub async fn status(options: Options) -> anyhow::Result<()> {
    let (hub, namespace) = options.hub.connect().await?;
    let key = Key::new(namespace, &options.name);
    let read = async || {
        let split: Option<CachedSplit> = hub.get(DEPLOYMENT_SPLIT, &key).await?;
        split.with_context(|| format!("there is no DeploymentSplit {key}"))
    };
    let mut split = read().await?;
    let mut result = Ok(());
    if options.wait {
        result = wait(options.timeout, async || progress(&hub, &key).await).await;
        split = read().await?;
    }
    print(&match options.output {
        OutputFormat::Json => {
            let mut status = json::encode(&split.status)?;
            json::drop_nulls(&mut status);
            serde_json::to_string_pretty(&status)?
        }
        OutputFormat::Table => describe(&split.status),
    })?;
    result
}

async fn progress(hub: &Cluster, key: &Key) -> Result<Progress> {
    let Some(split) = hub.get::<CachedSplit>(DEPLOYMENT_SPLIT, key).await? else {
        return Ok(Progress::Failed("the split has been deleted".into()));
    };
    let name = match &split.spec {
        Ok(spec) => &spec.template_ref.name,
        Err(error) => return Ok(Progress::Failed(error.message.clone())),
    };
    let Some(template) = hub.get_meta(kinds::DEPLOYMENT, &key.sibling(name)).await? else {
        return Ok(Progress::Failed(format!(
            "its template, Deployment {name}, does not exist"
        )));
    };
    let progress = progress::of_split(&split, template.generation);
    if progress == Progress::Done
        && let Some(term) = changed_dependency(hub, &split).await
    {
        return Ok(Progress::Waiting(format!(
            "the controller has not seen the change to {term} yet"
        )));
    }
    Ok(progress)
}

/// A dependency that has changed since the status of `split` was written. One that this user may not
/// read is taken to be unchanged.
async fn changed_dependency<'a>(hub: &Cluster, split: &'a CachedSplit) -> Option<&'a str> {
    for (term, version) in split.status.dependency_versions.iter().flatten() {
        if let Some(DependencyName { kind, name }) = DependencyName::from_term(term)
            && let Ok(found) = hub
                .get_meta(kind.kind(), &split.meta.key().sibling(name))
                .await
            && found.is_none_or(|found| found.resource_version != *version)
        {
            return Some(term);
        }
    }
    None
}

fn describe(status: &Status) -> String {
    let rows = status
        .placements
        .iter()
        .map(|placement| row(status, placement));
    let mut lines = vec![
        table(["MEMBER", "SHARE", "READY", "REVISION", "STATE"], rows),
        String::new(),
    ];
    if let Some(autoscaling) = &status.autoscaling {
        let mut parts = vec![format!("{} replicas", autoscaling.replicas)];
        parts.extend(autoscaling.usage.clone());
        parts.extend(
            autoscaling
                .missing_metrics
                .iter()
                .map(|why| format!("metrics are missing: {why}")),
        );
        lines.push(format!("Autoscaling: {}", parts.join("; ")));
    }
    lines.push(match conditions::find(&status.conditions, "Ready") {
        Some(ready) => format!(
            "Ready: {} ({}): {}",
            ready.status, ready.reason, ready.message
        ),
        None => "The controller has not seen this split yet".into(),
    });
    lines.join("\n")
}

fn row(status: &Status, placement: &Placement) -> [String; 5] {
    let last_good = status
        .rollout
        .as_ref()
        .and_then(|rollout| rollout.last_good_revision.as_ref());
    let revision = match &placement.revision {
        None => "-".into(),
        Some(revision) if Some(revision) == status.revision.as_ref() => {
            format!("{revision} (present)")
        }
        Some(revision) if Some(revision) == last_good => format!("{revision} (last good)"),
        Some(revision) => format!("{revision} (earlier)"),
    };
    let mut state = match (&placement.reason, placement.held_back) {
        (Some(reason), _) => reason.clone(),
        (None, Some(held_back)) => format!("{held_back:?}"),
        (None, None) if placement.replicas == 0 => "NoShare".into(),
        (None, None) => "Available".into(),
    };
    if !placement.members_own.is_empty() {
        state = format!(
            "{state}, with its own {}",
            placement.members_own.join(" and ")
        );
    }
    [
        placement.target.clone(),
        placement.share.unwrap_or(placement.replicas).to_string(),
        format!("{}/{}", placement.ready_replicas, placement.replicas),
        revision,
        state,
    ]
}

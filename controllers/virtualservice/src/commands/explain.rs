//! `explain`: says what a caller imports and why, by repeating the controller's plan.

use anyhow::{Context, bail};
use quintet::{
    app::{ClusterFlags, parse_key, print, table},
    cache::Scope,
    client::Cluster,
    meta::{Key, kinds},
};

use super::review::{CallerReview, Review};
use crate::{
    api::{
        FirstCall, Settings, caller_key,
        names::{NAME, child_of},
    },
    model::{
        candidate::{Mode, Namespace},
        service::Service,
        workload::Workload,
    },
    plan::imports,
};

#[derive(clap::Args)]
pub struct Options {
    /// The caller, as in shop/front for a Service, or shop/worker.deployment for a workload
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_key)]
    caller: Key,
    /// Shows what this choice would give [default: the controller's]
    #[arg(long)]
    first_call: Option<FirstCall>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let key = &options.caller;
    let cluster = options.cluster.connect(NAME).await?;
    let preview = |settings: &mut Settings| {
        if let Some(first_call) = options.first_call {
            settings.observe_only = first_call == FirstCall::None;
        }
    };
    let review = Review::read(&cluster, Scope::only(&key.namespace), preview).await?;
    let Some(review) = review.caller(key) else {
        let why = why_no_caller(&cluster, key).await?;
        return print(&format!("{key} is not restricted: {why}"));
    };

    let status = review
        .record
        .status
        .as_ref()
        .context("its record has no status")?;
    let is_preview = status.settings.observe_only != review.index.settings.observe_only;
    let mut lines = vec![headline(&review, is_preview)];
    lines.extend(remarks(&review));
    lines.extend(
        status
            .warnings
            .values()
            .map(|warning| format!("Warning: {warning}.")),
    );
    lines.push(import_list(&review, is_preview));
    print(&lines.join("\n"))
}

fn headline(review: &CallerReview, is_preview: bool) -> String {
    let key = review.key;
    let sidecar = child_of(key).name;
    let planned = review.planned_sidecar();
    if !review.obstacles.is_empty() {
        let verb = if is_preview { "would not be" } else { "is not" };
        format!("{key} {verb} restricted: {}.", review.obstacles.join("; "))
    } else if is_preview {
        format!("{key} would be restricted.")
    } else if review
        .in_force
        .is_some_and(|(_, live)| live.spec["egress"] == planned["spec"]["egress"])
    {
        format!("{key} is restricted by Sidecar {sidecar}.")
    } else {
        format!("{key} is to be restricted, but Sidecar {sidecar} is not as below; see its Events.")
    }
}

fn remarks(CallerReview { key, caller, .. }: &CallerReview) -> Vec<String> {
    let mut remarks = Vec::new();
    let siblings = caller.group.members.iter().filter(|member| member != key);
    let siblings: Vec<&str> = siblings.map(|sibling| sibling.name.as_str()).collect();
    if !siblings.is_empty() {
        remarks.push(format!(
            "It shares its pods and imports with {}.",
            siblings.join(", ")
        ));
    }
    if caller.candidate.paused {
        remarks.push("It is paused, so its Sidecar is not changed.".into());
    }
    if let Some((inherited, _)) = caller.inherited.as_deref() {
        remarks.push(format!(
            "It keeps the settings and limits of Sidecar {inherited}."
        ));
    }
    remarks
}

/// How much the imports save, and a table of them.
fn import_list(review: &CallerReview, is_preview: bool) -> String {
    let imported = review.hosts_with(&review.imports);
    let visible = review.visible_hosts();
    let uncalled = imports::imports(review.index, review.key, review.caller, [].into_iter());
    let always = review.hosts_with(&uncalled).min(imported);
    let saved = (visible - imported) * 100 / visible.max(1);
    let verb = if review.obstacles.is_empty() && !is_preview {
        "It holds"
    } else {
        "Restricted, it would hold"
    };
    let rows = review
        .imports
        .iter()
        .map(|(import, reason)| [import.to_string(), reason.clone()]);
    let table = table(["IMPORT", "REASON"], rows);
    format!(
        "{verb} {imported} of {visible} hosts, which saves {saved}%. {always} are held even if never called.\n\n{table}"
    )
}

/// Why no controller has a record of `key`, by live reads.
async fn why_no_caller(cluster: &Cluster, key: &Key) -> anyhow::Result<&'static str> {
    let (kind, object) = caller_key::object_of(key);
    let is_service = kind == kinds::SERVICE;
    let candidate = if is_service {
        cluster
            .get::<Service>(kind, &object)
            .await?
            .map(|service| service.candidate)
    } else {
        cluster
            .get::<Workload>(kind, &object)
            .await?
            .map(|workload| workload.candidate)
    };
    let Some(candidate) = candidate else {
        let hint = if is_service {
            format!("; name a workload as in {key}.deployment")
        } else {
            String::new()
        };
        bail!("there is no {} {object}{hint}", kind.name);
    };
    let namespace = cluster
        .get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace))
        .await?;
    Ok(
        match (
            candidate.mode,
            namespace.and_then(|namespace| namespace.mode),
        ) {
            _ if candidate.selector.is_empty() && is_service => {
                "it selects no pods, and a Sidecar would cover its whole namespace"
            }
            _ if candidate.selector.is_empty() => "its CronJob is the caller",
            (Some(Mode::Off), _) => "its lazy-xds is \"false\"",
            (None, Some(Mode::Off)) => "its Namespace's lazy-xds is \"false\"",
            (None, None) => "neither it nor its Namespace has the annotation lazy-xds",
            (None, Some(_)) if !is_service => {
                "it has ended, a Service that selects its pods is the caller, or no controller watches its namespace"
            }
            _ => "no controller has reported on it; none is running, or none watches its namespace",
        },
    )
}

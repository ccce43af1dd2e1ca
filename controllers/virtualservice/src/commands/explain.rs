//! Says what a caller imports and why, by repeating the controller's reasoning.

use anyhow::Context;
use quintet::{
    app::{ClusterFlags, once_synced, parse_key, print},
    cache::{Cache, Scope, Watch},
    client::Cluster,
    meta::{Key, kinds},
};

use super::table;
use crate::{
    NAME,
    api::{CALL_RECORD, SIDECAR, child_of},
    evidence,
    mesh::{
        Mesh,
        source::Source,
        workloads::{Mode, Namespace, Service},
    },
    plan,
    record::Record,
    settings::{FirstCall, Settings},
    survey::{Remit, Survey},
};

#[derive(clap::Args)]
pub struct Options {
    /// The caller
    #[arg(value_name = "NAMESPACE/SERVICE", value_parser = parse_key)]
    service: Key,
    /// Shows what this choice would give [default: the controller's]
    #[arg(long)]
    first_call: Option<FirstCall>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(
    Options {
        service: key,
        first_call,
        cluster,
    }: Options,
) -> anyhow::Result<()> {
    let cluster = cluster.connect(NAME).await?;
    if let Some(why) = why_no_caller(&cluster, &key).await? {
        return print(&format!("{key} is not restricted: {why}"));
    }
    let record = cluster
        .get::<Record>(CALL_RECORD, &key)
        .await?
        .unwrap_or_default();
    let Some(status) = record.status.clone() else {
        let why =
            "no controller has reported on it; none is running, or none watches its namespace";
        return print(&format!("{key} is not restricted: {why}"));
    };
    let is_preview = first_call.is_some() && first_call != status.settings.first_call;
    let settings = Settings {
        first_call: first_call.or(status.settings.first_call),
        ..status.settings
    };
    let remit = Remit {
        scope: Scope::only(&key.namespace),
        kept: Scope::All,
    };
    let mesh = Mesh::start(&cluster, remit.scope.clone(), &settings);
    let all_records = Cache::start(Watch::new(&cluster, CALL_RECORD, Scope::All));
    let survey = Survey::take(
        &settings,
        &remit,
        once_synced(|| mesh.snapshot(&all_records)).await?,
    );
    let caller = survey
        .callers
        .get(&key)
        .context("the Service has just changed; try again")?;
    let mut records = Vec::new();
    for member in &*caller.group {
        records.extend(cluster.get::<Record>(CALL_RECORD, member).await?);
    }
    let imports = plan::imports(
        &survey,
        &key,
        caller,
        records.iter().map(|record| &record.calls),
    );

    let sidecar = child_of(&key);
    let live = cluster
        .get::<Source<serde_json::Value>>(SIDECAR, &sidecar)
        .await?;
    let is_written = live.is_some_and(|live| {
        live.spec["egress"] == plan::sidecar(caller, &imports)["spec"]["egress"]
    });
    let obstacles = evidence::obstacles(
        caller,
        &record,
        &records,
        mesh.sidecars.get(&sidecar)?.as_deref(),
    );
    let mut lines = vec![match (&obstacles[..], is_preview) {
        ([], true) => format!("{key} would be restricted."),
        ([], false) if is_written => format!("{key} is restricted by Sidecar {}.", sidecar.name),
        ([], false) => {
            format!(
                "{key} is to be restricted, but Sidecar {} is not as below; see its Events.",
                sidecar.name
            )
        }
        (obstacles, true) => format!("{key} would not be restricted: {}.", obstacles.join("; ")),
        (obstacles, false) => format!("{key} is not restricted: {}.", obstacles.join("; ")),
    }];
    let siblings: Vec<&str> = caller
        .group
        .iter()
        .filter(|member| **member != key)
        .map(|it| &*it.name)
        .collect();
    lines.extend((!siblings.is_empty()).then(|| {
        format!(
            "It shares its pods and imports with {}.",
            siblings.join(", ")
        )
    }));
    lines.extend(
        caller
            .service
            .paused
            .then(|| "It is paused, so its Sidecar is not changed.".into()),
    );
    lines.extend(
        caller
            .inherited
            .iter()
            .map(|it| format!("It keeps the settings and limits of Sidecar {}.", it.0)),
    );
    lines.extend(
        status
            .warnings
            .values()
            .map(|warning| format!("Warning: {warning}.")),
    );
    if settings.first_call.is_none() {
        lines.push("Add --first-call to this command to see what it would import.".into());
        return print(&lines.join("\n"));
    }

    let (held, all) = plan::share(&survey, &key.namespace, &imports);
    let (always, _) = plan::share(
        &survey,
        &key.namespace,
        &plan::imports(&survey, &key, caller, []),
    );
    let verb = if obstacles.is_empty() && !is_preview {
        "It holds"
    } else {
        "Restricted, it would hold"
    };
    let saved = (all - held) * 100 / all.max(1);
    lines
        .push(format!("{verb} {held} of {all} hosts, which saves {saved}%. {always} are held even if never called.\n"));
    lines.push(table(
        ["IMPORT", "REASON"],
        imports
            .into_iter()
            .map(|(import, reason)| [import.to_string(), reason]),
    ));
    print(&lines.join("\n"))
}

async fn why_no_caller(cluster: &Cluster, key: &Key) -> anyhow::Result<Option<&'static str>> {
    let service = cluster
        .get::<Service>(kinds::SERVICE, key)
        .await?
        .with_context(|| format!("there is no Service {key}"))?;
    let namespace = cluster
        .get::<Namespace>(kinds::NAMESPACE, &Key::global(&key.namespace))
        .await?;
    Ok(
        match (service.mode, namespace.and_then(|namespace| namespace.mode)) {
            _ if service.selector.is_empty() => {
                Some("it selects no pods, and a Sidecar would cover its whole namespace")
            }
            (Some(Mode::Off), _) => Some("its lazy-xds is \"false\""),
            (None, Some(Mode::Off)) => Some("its Namespace's lazy-xds is \"false\""),
            (None, None) => Some("neither it nor its Namespace has the annotation lazy-xds"),
            _ => None,
        },
    )
}

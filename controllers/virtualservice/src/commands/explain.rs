//! `explain`: says what a caller imports and why, by repeating the controller's plan.

use anyhow::Context;
use quintet::{
    app::{ClusterFlags, once_synced, parse_key, print, table},
    cache::{Cache, Scope, Watch},
    client::Cluster,
    meta::{Key, PartialObject, kinds},
};
use serde_json::Value;

use crate::{
    api::{
        FirstCall, Settings,
        kinds::{CALL_RECORD, SIDECAR},
        names::{NAME, child_of},
    },
    model::{
        record::Record,
        service::{Mode, Namespace, Service},
    },
    plan::{
        children, evidence,
        imports::{self, ImportedFraction, Imports},
        index::{CallerScope, MeshIndex, caller::Caller},
    },
    watches::MeshCaches,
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

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let key = &options.service;
    let cluster = options.cluster.connect(NAME).await?;
    if let Some(why) = why_no_caller(&cluster, key).await? {
        return print(&format!("{key} is not restricted: {why}"));
    }
    let record = cluster
        .get::<Record>(CALL_RECORD, key)
        .await?
        .unwrap_or_default();
    let Some(status) = &record.status else {
        let why =
            "no controller has reported on it; none is running, or none watches its namespace";
        return print(&format!("{key} is not restricted: {why}"));
    };

    let settings = Settings {
        first_call: options.first_call.or(status.settings.first_call),
        ..status.settings.clone()
    };
    let scope = CallerScope {
        watched: Scope::only(&key.namespace),
        kept: Scope::All,
    };
    let mesh = MeshCaches::start(&cluster, scope.watched.clone(), &settings);
    let all_records = Cache::start(Watch::new(&cluster, CALL_RECORD, Scope::All));
    let index = MeshIndex::new(
        &settings,
        &scope,
        once_synced(|| mesh.snapshot(&all_records)).await?,
    );
    let caller = index
        .callers
        .get(key)
        .context("the Service has just changed; try again")?;
    let mut group = Vec::new();
    for member in &*caller.group {
        group.extend(cluster.get::<Record>(CALL_RECORD, member).await?);
    }

    let imports = imports::imports(
        &index,
        key,
        caller,
        group.iter().map(|record| &record.calls),
    );
    let child = child_of(key);
    let planned = children::sidecar(caller, &imports);
    let live = cluster.get::<PartialObject<Value>>(SIDECAR, &child).await?;
    let explanation = Explanation {
        index: &index,
        key,
        caller,
        imports,
        obstacles: evidence::obstacles(
            caller,
            &record,
            &group,
            mesh.sidecars.get(&child)?.as_deref(),
        ),
        is_preview: settings.first_call != status.settings.first_call,
        is_written: live.is_some_and(|live| live.spec["egress"] == planned["spec"]["egress"]),
    };

    let mut lines = vec![explanation.headline()];
    lines.extend(explanation.remarks());
    lines.extend(
        status
            .warnings
            .values()
            .map(|warning| format!("Warning: {warning}.")),
    );
    lines.push(explanation.import_list());
    print(&lines.join("\n"))
}

/// The plan for one caller, to be put into words.
struct Explanation<'a> {
    index: &'a MeshIndex,
    key: &'a Key,
    caller: &'a Caller,
    imports: Imports,
    obstacles: Vec<String>,
    /// Whether the plan is for another `--first-call` than the controller's.
    is_preview: bool,
    /// Whether the Sidecar in the cluster has the planned imports.
    is_written: bool,
}

impl Explanation<'_> {
    fn headline(&self) -> String {
        let key = self.key;
        let sidecar = child_of(key).name;
        if !self.obstacles.is_empty() {
            let verb = if self.is_preview {
                "would not be"
            } else {
                "is not"
            };
            format!("{key} {verb} restricted: {}.", self.obstacles.join("; "))
        } else if self.is_preview {
            format!("{key} would be restricted.")
        } else if self.is_written {
            format!("{key} is restricted by Sidecar {sidecar}.")
        } else {
            format!(
                "{key} is to be restricted, but Sidecar {sidecar} is not as below; see its Events."
            )
        }
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let siblings = self
            .caller
            .group
            .iter()
            .filter(|member| *member != self.key);
        let siblings: Vec<&str> = siblings.map(|sibling| sibling.name.as_str()).collect();
        if !siblings.is_empty() {
            remarks.push(format!(
                "It shares its pods and imports with {}.",
                siblings.join(", ")
            ));
        }
        if self.caller.service.paused {
            remarks.push("It is paused, so its Sidecar is not changed.".into());
        }
        if let Some((inherited, _)) = self.caller.inherited.as_deref() {
            remarks.push(format!(
                "It keeps the settings and limits of Sidecar {inherited}."
            ));
        }
        remarks
    }

    /// How much the imports save, and a table of them.
    fn import_list(&self) -> String {
        if self.index.settings.first_call.is_none() {
            return "Add --first-call to this command to see what it would import.".into();
        }
        let fraction =
            |imports| imports::imported_fraction(self.index, &self.key.namespace, imports);
        let ImportedFraction { imported, visible } = fraction(&self.imports);
        let uncalled = imports::imports(self.index, self.key, self.caller, []);
        let always = fraction(&uncalled).imported;
        let saved = (visible - imported) * 100 / visible.max(1);
        let verb = if self.obstacles.is_empty() && !self.is_preview {
            "It holds"
        } else {
            "Restricted, it would hold"
        };
        let rows = self
            .imports
            .iter()
            .map(|(import, reason)| [import.to_string(), reason.clone()]);
        let table = table(["IMPORT", "REASON"], rows);
        format!(
            "{verb} {imported} of {visible} hosts, which saves {saved}%. {always} are held even if never called.\n\n{table}"
        )
    }
}

/// Why the Service is no caller, by live reads.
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

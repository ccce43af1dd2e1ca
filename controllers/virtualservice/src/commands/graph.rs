//! `graph`: prints the learned call graph.

use anyhow::bail;
use jiff::Timestamp;
use quintet::{
    app::{ClusterFlags, OutputFormat, once_synced, print, table},
    cache::{Cache, Scope, Watch},
    meta::Key,
    parse::parse_name,
};
use serde::Serialize;

use crate::{
    api::{Callee, kinds::CALL_RECORD, names::NAME},
    model::record::Record,
};

#[derive(clap::Args)]
pub struct Options {
    /// Only the callers in this namespace
    #[arg(short, long, value_parser = parse_name)]
    namespace: Option<String>,
    /// The format
    #[arg(short, long, default_value = "table")]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Edge<'a> {
    caller: &'a Key,
    callee: &'a Callee,
    last_seen: Timestamp,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let cluster = options.cluster.connect(NAME).await?;
    let scope = options.namespace.map_or(Scope::All, Scope::only);
    let cache = Cache::<Record>::start(Watch::new(&cluster, CALL_RECORD, scope));
    let records = once_synced(|| cache.list(None)).await?;
    if let Some(problem) = cache.sync_state().problem(CALL_RECORD) {
        bail!(problem);
    }
    let edges = records.iter().flat_map(|(caller, record)| {
        record.calls.callees.iter().map(move |(callee, call)| Edge {
            caller,
            callee,
            last_seen: call.seen,
        })
    });
    print(&match options.output {
        OutputFormat::Json => serde_json::to_string_pretty(&edges.collect::<Vec<_>>())?,
        OutputFormat::Table => {
            let rows = edges.map(|edge| {
                [
                    edge.caller.to_string(),
                    edge.callee.to_string(),
                    format!("{:.0}", edge.last_seen),
                ]
            });
            table(["CALLER", "CALLEE", "LAST SEEN"], rows)
        }
    })
}

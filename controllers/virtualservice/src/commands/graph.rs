//! `graph`: prints the learned call graph.

use std::collections::BTreeMap;

use jiff::Timestamp;
use quintet::{
    app::{print, table},
    meta::Key,
};
use serde::Serialize;

use super::review::{CallerFlags, read_records};
use crate::api::Callee;

#[derive(clap::Args)]
pub struct Options {
    /// The format
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    callers: CallerFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    /// For Graphviz
    Dot,
    Mermaid,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Edge<'a> {
    caller: &'a Key,
    callee: &'a Callee,
    last_seen: Timestamp,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (cluster, scope) = options.callers.connect().await?;
    let records = read_records(&cluster, scope).await?;
    let edges = records.iter().flat_map(|(caller, record)| {
        record.calls.callees.iter().map(move |(callee, call)| Edge {
            caller,
            callee,
            last_seen: call.seen,
        })
    });
    print(&match options.output {
        Format::Dot => dot(edges),
        Format::Mermaid => mermaid(edges),
        Format::Json => serde_json::to_string_pretty(&edges.collect::<Vec<_>>())?,
        Format::Table => {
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

fn dot<'a>(edges: impl Iterator<Item = Edge<'a>>) -> String {
    // A user may put any text in a record.
    let quoted = |name: String| format!("\"{}\"", name.replace('\\', r"\\").replace('"', r#"\""#));
    let mut lines = vec!["digraph calls {".to_owned(), "  rankdir=LR".into()];
    lines.extend(edges.map(|Edge { caller, callee, .. }| {
        format!(
            "  {} -> {}",
            quoted(caller.to_string()),
            quoted(callee.to_string())
        )
    }));
    lines.push("}".into());
    lines.join("\n")
}

fn mermaid<'a>(edges: impl Iterator<Item = Edge<'a>>) -> String {
    let mut numbers = BTreeMap::new();
    let mut node = |name: String| {
        let label: String = name.chars().map(mermaid_character).collect();
        let next = numbers.len();
        format!("n{}[\"{label}\"]", numbers.entry(name).or_insert(next))
    };
    let mut lines = vec!["flowchart LR".to_owned()];
    lines.extend(edges.map(|Edge { caller, callee, .. }| {
        format!(
            "  {} --> {}",
            node(caller.to_string()),
            node(callee.to_string())
        )
    }));
    lines.join("\n")
}

/// A character of a label, as an entity code unless it is one that names usually have.
fn mermaid_character(character: char) -> String {
    if character.is_ascii_alphanumeric() || "./-".contains(character) {
        character.into()
    } else {
        format!("#{};", u32::from(character))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_node_and_stays_text() {
        let [front, cart] = ["shop/front", "shop/cart"].map(Key::from);
        let callees = [
            Callee::Service(cart.clone()),
            Callee::Entry(r#"a"]<b>\"#.into()),
        ];
        let edges = || {
            [&front, &cart]
                .into_iter()
                .zip(&callees)
                .map(|(caller, callee)| Edge {
                    caller,
                    callee,
                    last_seen: Timestamp::UNIX_EPOCH,
                })
        };
        assert_eq!(
            dot(edges()),
            r#"digraph calls {
  rankdir=LR
  "shop/front" -> "shop/cart"
  "shop/cart" -> "a\"]<b>\\"
}"#
        );
        assert_eq!(
            mermaid(edges()),
            r#"flowchart LR
  n0["shop/front"] --> n1["shop/cart"]
  n1["shop/cart"] --> n2["a#34;#93;#60;b#62;#92;"]"#
        );
    }
}

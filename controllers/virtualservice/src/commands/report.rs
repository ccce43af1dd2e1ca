//! `report`: what each caller holds and would hold, and why it is not restricted.

use quintet::{
    app::{OutputFormat, print, table},
    meta::Key,
};
use serde::Serialize;

use super::review::{CallerFlags, CallerReview, Review};

#[derive(clap::Args)]
pub struct Options {
    /// The format
    #[arg(short, long, default_value = "table")]
    output: OutputFormat,
    #[command(flatten)]
    callers: CallerFlags,
}

/// One caller. The numbers count hosts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    caller: &'a Key,
    holds: usize,
    would_hold: usize,
    unrestricted: usize,
    not_restricted_because: Vec<String>,
    warnings: Vec<&'a str>,
}

impl<'a> From<CallerReview<'a>> for Row<'a> {
    fn from(review: CallerReview<'a>) -> Self {
        let status = review.record.status.as_ref();
        let mut row = Self {
            caller: review.key,
            holds: review.held_hosts(),
            would_hold: review.hosts_with(&review.imports),
            unrestricted: review.visible_hosts(),
            not_restricted_because: review.obstacles,
            warnings: status
                .iter()
                .flat_map(|status| status.warnings.values())
                .map(String::as_str)
                .collect(),
        };
        // A pause or a failed write shows only in the status.
        if row.not_restricted_because.is_empty() && !review.record.is_restricted() {
            row.not_restricted_because
                .extend(status.map(|status| status.message.clone()));
        }
        row
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (cluster, scope) = options.callers.connect().await?;
    let review = Review::read(&cluster, scope, |_| {}).await?;
    let rows: Vec<Row> = review.callers().map(Row::from).collect();
    print(&match options.output {
        OutputFormat::Json => serde_json::to_string_pretty(&rows)?,
        OutputFormat::Table if rows.is_empty() => {
            "There are no callers. To make some, annotate a Namespace with lazy-xds=observe.".into()
        }
        OutputFormat::Table => as_table(&rows),
    })
}

fn as_table(rows: &[Row]) -> String {
    let total = |count: fn(&Row) -> usize| rows.iter().map(count).sum::<usize>().to_string();
    let cells = rows.iter().map(|row| {
        [
            row.caller.to_string(),
            row.holds.to_string(),
            row.would_hold.to_string(),
            row.unrestricted.to_string(),
            row.not_restricted_because.join("; "),
        ]
    });
    let totals = [
        "total".into(),
        total(|row| row.holds),
        total(|row| row.would_hold),
        total(|row| row.unrestricted),
        String::new(),
    ];
    let header = [
        "CALLER",
        "HOLDS",
        "WOULD HOLD",
        "OF",
        "NOT RESTRICTED BECAUSE",
    ];
    let mut lines = vec![table(header, cells.chain([totals]))];
    for Row {
        caller, warnings, ..
    } in rows
    {
        lines.extend(
            warnings
                .iter()
                .map(|warning| format!("Warning for {caller}: {warning}.")),
        );
    }
    lines.join("\n")
}

//! The commands that only read.

pub mod explain;
pub mod graph;

use std::{
    io::{ErrorKind, Write},
    time::Duration,
};

use quintet::{Next, Result};
use tokio::time::{Instant, sleep};

const LIST_LIMIT: Duration = Duration::from_mins(2);

/// Waits for `read` to get past the first lists of its caches. Any other failure is final.
async fn once_listed<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + LIST_LIMIT;
    loop {
        match read() {
            Err(error) if error.next == Next::Reread && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(Duration::from_millis(20)).await;
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [header.map(Into::into)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().fold(0, |widest, row| row[column].len().max(widest)));
    let lines = rows.iter().map(|row| {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("   ").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

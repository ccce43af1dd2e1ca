//! What every command needs: to parse its arguments, to print, and to exit.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
    time::Duration,
};

use clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
use tokio::time::{Instant, sleep};

use super::shutdown::Stopped;
use crate::{
    meta::Key,
    outcome::{Next, Result},
    parse::parse_name,
};

/// How long a command waits for its caches.
const SYNC_TIMEOUT: Duration = Duration::from_mins(2);

/// Parses the command line, or exits: with the help that was asked for, or with one line.
pub fn parse_arguments<T: clap::Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() || error.kind() == DisplayHelpOnMissingArgumentOrSubcommand {
            error.exit();
        }
        eprintln!("{}", on_one_line(&error));
        std::process::exit(error.exit_code())
    })
}

fn on_one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let is_advice = |paragraph: &&str| {
        paragraph.starts_with("Usage:") || paragraph.starts_with("For more information")
    };
    let paragraphs = text.split("\n\n").filter(|paragraph| !is_advice(paragraph));
    let parts: Vec<String> = paragraphs.map(collapse_whitespace).collect();
    format!("{}; see --help", parts.join("; "))
}

/// Ends `main`, with any failure as one line.
pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    match result {
        Err(error) if !error.is::<Stopped>() => {
            eprintln!("error: {}", collapse_whitespace(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Parses `namespace/name`.
pub fn parse_key(text: &str) -> Result<Key, &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("must be <namespace>/<name>")?;
    let key = Key::new(parse_name(namespace)?, name);
    if !key.is_valid() {
        return Err("no object can have that name");
    }
    Ok(key)
}

/// Repeats `read` until the caches that it reads are synced. Any other failure is final.
pub async fn once_synced<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + SYNC_TIMEOUT;
    loop {
        match read() {
            Err(error) if error.next == Next::Requeue && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Prints a line. A closed pipe, as after `| head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

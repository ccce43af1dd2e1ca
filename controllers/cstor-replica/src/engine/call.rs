//! Runs a program from PATH. No shell is involved.

use std::{
    process::{Output, Stdio},
    time::Duration,
};

use jiff::civil::Date;
use quintet::outcome::{Error, Result};
use tokio::process::{Child, Command};

use crate::{api::Reason, metrics::METRICS};

/// The deadline of most calls. To disconnect a volume takes about six seconds, and two deadlines
/// must fit into a reconcile's.
const CALL_TIMEOUT: Duration = Duration::from_secs(45);

/// A program that has started. It is killed when this is dropped.
pub struct Running {
    pub child: Child,
    /// Such as `zfs list`.
    what: String,
}

impl Running {
    /// Starts `program`, with a pipe for its output.
    pub fn start(program: &str, arguments: &[&str], input: Stdio) -> Result<Self> {
        let subcommand = arguments.first().filter(|first| !first.starts_with('-'));
        let what = subcommand.map_or(program.into(), |first| format!("{program} {first}"));
        METRICS.count_call(&what);
        let child = Command::new(program)
            .args(arguments)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| failure(format!("cannot run {program}: {error}")))?;
        Ok(Self { child, what })
    }

    /// Waits for the program to succeed, and returns what it has printed.
    pub async fn finish(self) -> Result<String> {
        let what = self.what.clone();
        printed(&what, &self.output().await?)
    }

    async fn output(self) -> Result<Output> {
        let output = self.child.wait_with_output().await;
        output.map_err(|error| failure(format!("{} failed: {error}", self.what)))
    }

    async fn output_within(self, limit: Duration) -> Result<Output> {
        let too_slow = failure(format!("{} took longer than {limit:?}", self.what));
        tokio::time::timeout(limit, self.output())
            .await
            .map_err(|_| too_slow)?
    }
}

/// Runs `program` to its end, and returns what it has printed.
pub async fn call(program: &str, arguments: &[&str]) -> Result<String> {
    call_within(CALL_TIMEOUT, program, arguments).await
}

pub(super) async fn call_within(
    limit: Duration,
    program: &str,
    arguments: &[&str],
) -> Result<String> {
    let running = Running::start(program, arguments, Stdio::null())?;
    let what = running.what.clone();
    printed(&what, &running.output_within(limit).await?)
}

/// Like [`call`], for a program whose exit code is its answer.
pub async fn run(program: &str, arguments: &[&str]) -> Result<Output> {
    Running::start(program, arguments, Stdio::null())?
        .output_within(CALL_TIMEOUT)
        .await
}

fn printed(what: &str, output: &Output) -> Result<String> {
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    // `zpool import` logs a dated line for each device that it looks at.
    let is_log = |line: &str| {
        line.split_once('/')
            .is_some_and(|(day, _)| day.parse::<Date>().is_ok())
    };
    let said = String::from_utf8_lossy(&output.stderr);
    let words: Vec<&str> = said
        .lines()
        .filter(|line| !is_log(line))
        .flat_map(str::split_whitespace)
        .collect();
    Err(failure(format!("{what} failed: {}", words.join(" "))))
}

pub(super) fn failure(message: String) -> Error {
    Error::retry(Reason::EngineFailed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_that_hangs_is_given_up() {
        assert_eq!(
            call("sleep", &["600"]).await.unwrap_err().message,
            "sleep 600 took longer than 45s"
        );
    }

    #[tokio::test]
    async fn a_failure_quotes_the_complaint_and_not_the_log() {
        let script = "echo '2020-01-02/14:18:19.308 Skipping /dev/a' >&2; echo 'cannot open /dev/b' >&2; exit 1";
        assert_eq!(
            call("sh", &["-c", script]).await.unwrap_err().message,
            "sh failed: cannot open /dev/b"
        );
    }
}

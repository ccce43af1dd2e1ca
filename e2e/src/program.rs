//! Running other programs.

use std::{fs::File, path::PathBuf, process::Stdio};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{io::AsyncWriteExt, process::Command};

/// Where `program` is on PATH, which `hack/env.sh` extends with the tools and Quintet's binaries.
pub fn installed(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// Runs `command` to its end with `input`, and returns what it printed.
pub async fn run(command: &mut Command, input: &str) -> Result<String> {
    Ok(String::from_utf8(
        run_on_bytes(command, input.as_bytes()).await?,
    )?)
}

pub(crate) async fn run_on_bytes(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {:?}", command.as_std()))?;
    let mut stdin = child.stdin.take().context("no standard input")?;
    let (_, output) = tokio::join!(
        async move { stdin.write_all(input).await },
        child.wait_with_output()
    );
    let output = output?;
    ensure!(
        output.status.success(),
        "{:?} failed: {}",
        command.as_std(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

/// One HTTP GET.
pub async fn fetch(url: &str) -> Result<(u16, String)> {
    let response = Client::builder(TokioExecutor::new())
        .build_http::<Empty<Bytes>>()
        .get(url.parse()?)
        .await?;
    Ok((
        response.status().as_u16(),
        String::from_utf8(response.into_body().collect().await?.to_bytes().into())?,
    ))
}

/// A background process, killed when dropped.
pub struct Daemon {
    child: Mutex<std::process::Child>,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn start(command: &mut std::process::Command) -> Result<Self> {
        let log = tempfile::NamedTempFile::new()?;
        let output = File::options().append(true).open(log.path())?;
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        Ok(Self {
            child: command
                .spawn()
                .with_context(|| format!("cannot start {command:?}"))?
                .into(),
            log,
        })
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap_or_default()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid(), signal)?)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child.lock())
    }

    /// Sends SIGKILL, and waits until the process has ended.
    pub fn kill(&self) -> Result<()> {
        let mut child = self.child.lock();
        child.kill()?;
        Ok(child.wait().map(drop)?)
    }

    pub fn has_ended(&self) -> Result<bool> {
        Ok(self.child.lock().try_wait()?.is_some())
    }

    pub async fn wait(&self) -> Result<std::process::ExitStatus> {
        crate::eventually("it exits", async || {
            self.child.lock().try_wait()?.context("it still runs")
        })
        .await
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn terminate(&self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.wait().await?;
        ensure!(
            status.success(),
            "it ended with {status}: {}",
            self.log_tail()
        );
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

thread_local! {
    pub(crate) static CONTROLLER_LOGS: std::cell::RefCell<Vec<String>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// The last lines logged by the controllers that this thread has stopped since the last call.
pub fn take_controller_logs() -> Vec<String> {
    CONTROLLER_LOGS.take()
}

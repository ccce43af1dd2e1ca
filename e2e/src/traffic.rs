//! Requests to a Service, from the pod `client` beside it.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use quintet::meta::Key;
use tokio::process::Child;

use crate::Api;

pub struct Traffic(Child);

impl Traffic {
    /// Numbered requests to `standin web`, at random times.
    pub fn start(api: &Api, service: &Key, pause_ms: u32) -> Result<Self> {
        Self::run(
            api,
            &service.namespace,
            &format!("load {} --pause-ms={pause_ms}", service.name),
        )
    }

    /// Ten requests a second to each of `urls`.
    pub fn steady(api: &Api, namespace: &str, urls: &[String]) -> Result<Self> {
        Self::run(api, namespace, &format!("steady {}", urls.join(" ")))
    }

    fn run(api: &Api, namespace: &str, arguments: &str) -> Result<Self> {
        let line = format!("-n {namespace} exec -i client -- standin {arguments}");
        let mut command = api.command("kubectl");
        command
            .args(line.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(Self(command.kill_on_drop(true).spawn()?))
    }

    /// Fails if a request was lost. Returns how many there were.
    pub async fn stop(mut self) -> Result<u32> {
        drop(self.0.stdin.take());
        let output = self.0.wait_with_output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)?
            .trim()
            .parse()
            .ok()
            .filter(|&sent| sent > 0)
            .context("nothing was sent")
    }
}

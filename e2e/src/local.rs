//! A chart's controller as a local process, with the arguments and the RBAC that the chart renders.

use std::{collections::HashMap, io::Write, net::Ipv4Addr, net::SocketAddr, process::Command};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    ControlPlane, Daemon,
    api::text,
    chart::{NAMESPACE, render},
    eventually, fetch, loopback, run,
};

/// The port of probes and metrics. It lies between the resolver's ports and the ephemeral range.
const ADMIN_PORT: u16 = 30080;

/// A chart whose objects have been applied, apart from those that run pods.
pub struct Release {
    chart: &'static str,
    objects: Vec<Value>,
    /// The token of each ServiceAccount.
    tokens: Mutex<HashMap<String, String>>,
}

impl Release {
    pub async fn install(plane: &ControlPlane, chart: &'static str, values: Value) -> Result<Self> {
        Self::install_as(plane, chart, chart, values).await
    }

    pub async fn install_as(
        plane: &ControlPlane,
        name: &str,
        chart: &'static str,
        values: Value,
    ) -> Result<Self> {
        let objects = render(name, chart, &values).await?;
        let release = Self {
            chart,
            objects,
            tokens: Mutex::default(),
        };
        plane.api.namespace(NAMESPACE).await?;
        release
            .apply(plane, |object| {
                !runs_pods(object) && !plane.crds.contains(object)
            })
            .await?;
        Ok(release)
    }

    pub async fn reapply(&self, plane: &ControlPlane) -> Result<()> {
        self.apply(plane, |object| !runs_pods(object)).await
    }

    /// Applies the release's Deployments, from which no pod comes.
    pub async fn apply_deployments(&self, plane: &ControlPlane) -> Result<()> {
        self.apply(plane, |object| object["kind"] == "Deployment")
            .await
    }

    async fn apply(&self, plane: &ControlPlane, is_wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let mut objects = self.objects.clone();
        objects.retain(is_wanted);
        plane.api.apply_objects("", &objects).await
    }

    /// Deletes the release's objects without waiting, but for the CRDs and the objects that a
    /// `newer` release has too.
    pub async fn delete(&self, plane: &ControlPlane, newer: Option<&Self>) -> Result<()> {
        let id = |object: &Value| {
            ["/kind", "/metadata/namespace", "/metadata/name"].map(|at| object.pointer(at).cloned())
        };
        let kept: Vec<_> = newer
            .iter()
            .flat_map(|newer| &newer.objects)
            .map(id)
            .collect();
        let is_kept = |object: &Value| {
            object["kind"] == "CustomResourceDefinition" || kept.contains(&id(object))
        };
        let manifests: String = self
            .objects
            .iter()
            .filter(|object| !is_kept(object))
            .map(Value::to_string)
            .collect();
        let arguments = [
            "delete",
            "--wait=false",
            "--ignore-not-found",
            "--filename",
            "-",
        ];
        run(plane.api.command("kubectl").args(arguments), &manifests)
            .await
            .map(drop)
    }

    /// Starts the controller, and waits until it is ready.
    pub async fn run(&self, plane: &ControlPlane) -> Result<Replica> {
        self.start(plane, "controller", plane.address, |_, _| {})
            .await?
            .ready()
            .await
    }

    /// Starts `component`, which reaches the API server through `via`. `adjust` is given its
    /// command, and the address that is its own.
    pub async fn start(
        &self,
        plane: &ControlPlane,
        component: &str,
        via: SocketAddr,
        adjust: impl FnOnce(&mut Command, Ipv4Addr),
    ) -> Result<Replica> {
        self.start_container(plane, component, via, |command, ip| {
            command.args(["--namespace", NAMESPACE]);
            adjust(command, ip);
        })
        .await
    }

    /// Starts the Job `component`, which is a command and not a controller, with more `flags`.
    pub async fn start_command(
        &self,
        plane: &ControlPlane,
        component: &str,
        flags: &[&str],
    ) -> Result<Replica> {
        self.start_container(plane, component, plane.address, |command, _| {
            command.args(flags);
        })
        .await
    }

    async fn start_container(
        &self,
        plane: &ControlPlane,
        component: &str,
        via: SocketAddr,
        adjust: impl FnOnce(&mut Command, Ipv4Addr),
    ) -> Result<Replica> {
        let mut pods = self
            .objects
            .iter()
            .map(|object| &object["spec"]["template"]["spec"]);
        let pod = pods
            .find(|pod| pod["containers"][0]["name"] == component)
            .context("no such component")?;
        let token = self.token(plane, text(&pod["serviceAccountName"])).await?;
        let mut kubeconfig = NamedTempFile::new()?;
        kubeconfig.write_all(plane.kubeconfig(via, &token).as_bytes())?;

        let ip = loopback();
        let mut command = Command::new(self.chart);
        command.args(Vec::<String>::deserialize(&pod["containers"][0]["args"])?);
        command.arg("--kubeconfig").arg(kubeconfig.path());
        command
            .env("QUINTET_ADMIN_ADDRESS", format!("{ip}:{ADMIN_PORT}"))
            .env_remove("OTEL_EXPORTER_OTLP_ENDPOINT");
        let variables = pod["containers"][0]["env"].as_array().into_iter().flatten();
        command.envs(
            variables.filter_map(|variable| {
                Some((text(&variable["name"]), variable["value"].as_str()?))
            }),
        );
        adjust(&mut command, ip);
        Ok(Replica {
            process: Daemon::start(&mut command)?,
            ip,
            _kubeconfig: kubeconfig,
        })
    }

    async fn token(&self, plane: &ControlPlane, account: &str) -> Result<String> {
        if let Some(token) = self.tokens.lock().get(account) {
            return Ok(token.clone());
        }
        let token = plane.api.token(&format!("{NAMESPACE}/{account}")).await?;
        self.tokens.lock().insert(account.into(), token.clone());
        Ok(token)
    }
}

fn runs_pods(object: &Value) -> bool {
    !object["spec"]["template"].is_null()
}

/// One process of a controller or of the resolver.
pub struct Replica {
    pub process: Daemon,
    pub ip: Ipv4Addr,
    _kubeconfig: NamedTempFile,
}

impl Replica {
    pub async fn admin(&self, path: &str) -> Result<(u16, String)> {
        fetch(&format!("http://{}:{ADMIN_PORT}{path}", self.ip)).await
    }

    pub async fn ready(self) -> Result<Self> {
        self.until_readyz(200, "ok").await?;
        Ok(self)
    }

    pub async fn until_readyz(&self, status: u16, naming: &str) -> Result<()> {
        eventually(&format!("/readyz says {naming}"), async || {
            let answer = self.admin("/readyz").await?;
            ensure!(
                answer.0 == status && answer.1.contains(naming),
                "it says {answer:?}"
            );
            Ok(())
        })
        .await
    }

    /// The sum of the series of a metric whose labels contain `labels`.
    pub async fn metric(&self, name: &str, labels: &str) -> Result<u64> {
        let (_, metrics) = self.admin("/metrics").await?;
        let series = metrics
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(labels));
        series
            .map(|line| {
                Ok(line
                    .rsplit(' ')
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches(".0")
                    .parse::<u64>()?)
            })
            .sum()
    }

    pub async fn until_metric(
        &self,
        name: &str,
        labels: &str,
        holds: impl Fn(u64) -> bool,
    ) -> Result<()> {
        eventually(&format!("{name} moves"), async || {
            let value = self.metric(name, labels).await?;
            ensure!(holds(value), "it is {value}");
            Ok(())
        })
        .await
    }
}

// Shown by the test runner only if the test fails.
impl Drop for Replica {
    fn drop(&mut self) {
        crate::program::CONTROLLER_LOGS
            .with_borrow_mut(|words| words.push(self.process.log_tail()));
    }
}

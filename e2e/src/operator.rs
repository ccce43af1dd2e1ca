//! Other projects' operators, built by hand and named by an environment variable. Run them sealed.

use std::process::Command;

use anyhow::{Context, Result};
use quintet::meta::Kind;
use tempfile::TempDir;

use crate::{Api, ControlPlane, Daemon, ThirdParty, upstream};

const CONFIG: Kind = Kind::new(
    "scylla.scylladb.com/v1alpha1",
    "ScyllaOperatorConfig",
    "scyllaoperatorconfigs",
);
const ACCOUNT: &str = r"
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: operator, namespace: default}]
";

pub struct Operator {
    pub process: Daemon,
    _folder: TempDir,
}

impl Operator {
    pub const SCYLLA: &str = "SCYLLA_OPERATOR";

    /// Installs the CRDs that scylla-operator will not start without.
    pub async fn install_scylla_crds(api: &Api) -> Result<()> {
        for crds in [ThirdParty::PROMETHEUS_OPERATOR, ThirdParty::FOR_OPERATORS] {
            crds.install(api).await?;
        }
        for plural in ["scylladbmonitorings", "scyllaoperatorconfigs"] {
            let path = upstream(&format!(
                "scylla-monitoring/crds/scylla.scylladb.com_{plural}.yaml"
            ));
            api.apply(
                "",
                &std::fs::read_to_string(path.context("scylla-operator needs UPSTREAM_FIXTURES")?)?,
            )
            .await?;
        }
        Ok(())
    }

    pub async fn scylla(plane: &ControlPlane, flags: &str) -> Result<Self> {
        let arguments =
            format!("operator --kubeconfig=kubeconfig --namespace=default --image=none {flags}");
        let operator = Self::start(plane, Self::SCYLLA, &arguments).await?;
        let configured = plane.api.until(CONFIG, "cluster", "has images", |config| {
            config["status"]["grafanaImage"].is_string()
        });
        configured
            .await
            .with_context(|| operator.process.log_tail())?;
        Ok(operator)
    }

    pub async fn prometheus(plane: &ControlPlane) -> Result<Self> {
        Self::start(
            plane,
            "PROMETHEUS_OPERATOR",
            "--prometheus-config-reloader=localhost/reloader:1",
        )
        .await
    }

    async fn start(plane: &ControlPlane, variable: &str, arguments: &str) -> Result<Self> {
        plane.api.apply("default", ACCOUNT).await?;
        let token = plane
            .api
            .kubectl("-n default create token operator")
            .await?;
        let folder = tempfile::tempdir()?;
        std::fs::write(
            folder.path().join("kubeconfig"),
            plane.kubeconfig(plane.address, token.trim()),
        )?;
        let mut command = Command::new(std::env::var(variable)?);
        command
            .args(arguments.split_whitespace())
            .env("KUBECONFIG", "kubeconfig")
            .current_dir(&folder);
        Ok(Self {
            process: Daemon::start(&mut command)?,
            _folder: folder,
        })
    }
}

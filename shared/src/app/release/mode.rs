//! Which kind of release a process does.

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::{
    checks::ReleaseChecks, command::ReleaseCommand, in_place::InPlace,
    rbac_finalizer::RbacFinalizer,
};
use crate::{cache::Scope, client::Cluster, controller::Releasing, meta::Key};

/// When a process releases its objects.
#[derive(Clone, Copy)]
pub enum Mode {
    Never,
    /// When its Deployment is deleted, or stops naming a namespace.
    InPlace,
    /// At once: the process is the `release` command.
    Command(ReleaseCommand),
}

/// The release of one process.
pub struct Release {
    pub checks: ReleaseChecks,
    mode: Mode,
    cluster: Cluster,
    controller: Key,
    scope: Scope,
    releasing: Releasing,
}

impl Release {
    /// `controller` names the Deployment, the ServiceAccount and the Lease. `scope` is the
    /// namespaces that this process watches.
    pub fn new(mode: Mode, cluster: Cluster, controller: Key, scope: Scope) -> Self {
        let kept = match mode {
            Mode::Never | Mode::InPlace => Scope::All,
            Mode::Command(_) => Scope::NONE,
        };
        Self {
            checks: ReleaseChecks::default(),
            mode,
            cluster,
            controller,
            scope,
            releasing: Releasing::all_but(kept),
        }
    }

    /// The namespaces that are being released.
    pub fn releasing(&self) -> &Releasing {
        &self.releasing
    }

    /// Runs beside the workers, and starts the `shutdown` once a release is over.
    pub async fn run(
        &self,
        terminated: &CancellationToken,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<()> {
        match self.mode {
            Mode::Never => Ok(()),
            Mode::InPlace => {
                let _shut_down = shutdown.drop_guard_ref();
                let in_place = InPlace {
                    cluster: &self.cluster,
                    controller: &self.controller,
                    scope: &self.scope,
                    releasing: &self.releasing,
                    checks: &self.checks,
                };
                shutdown
                    .run_until_cancelled(Box::pin(in_place.run(terminated)))
                    .await;
                Ok(())
            }
            Mode::Command(command) => {
                let _shut_down = shutdown.drop_guard_ref();
                let released = command.wait(&self.cluster, &self.checks);
                shutdown
                    .run_until_cancelled(released)
                    .await
                    .context("interrupted")?
            }
        }
    }

    /// Ends the `release` command, after the workers have stopped.
    pub async fn clean_up(&self) -> anyhow::Result<()> {
        if let Mode::Command(_) = self.mode {
            for step in self.checks.last_steps() {
                step().await?;
            }
            // A controller that was killed has left its finalizer on its account and roles.
            let rbac = RbacFinalizer::read(&self.cluster.unfenced(), &self.controller).await?;
            Box::pin(rbac.remove()).await?;
        }
        Ok(())
    }
}

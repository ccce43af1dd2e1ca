//! `crds`: prints the CRDs that the chart installs.

use kube::CustomResourceExt;

use crate::api::{split::DeploymentSplit, target::SyncTarget};

/// Prints the CRDs of DeploymentSplit and SyncTarget.
pub fn crds() -> anyhow::Result<()> {
    quintet::app::crd::print([DeploymentSplit::crd(), SyncTarget::crd()])
}

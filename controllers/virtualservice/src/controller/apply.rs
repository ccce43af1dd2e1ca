//! The writes to a caller's Sidecar and Telemetry.

use quintet::{meta::Owner, outcome::Result};

use super::{context::Context, migrate};
use crate::{
    api::{
        kinds::{SIDECAR, TELEMETRY},
        names::child_of,
    },
    metrics::METRICS,
    plan::{
        children::{Plan, SidecarAction, TelemetryAction},
        index::caller::Caller,
    },
};

/// Carries out `plan`. The objects that the Sidecar relies on come first. If the Telemetry fails,
/// or a common object is contested, an existing Sidecar is still updated before the error is
/// returned.
pub async fn children(
    context: &Context,
    owner: &Owner,
    caller: &Caller,
    plan: &Plan,
) -> Result<()> {
    let mut prerequisites = telemetry(context, owner, &plan.telemetry).await;
    match &plan.sidecar {
        SidecarAction::Apply { sidecar, adopt } => {
            if prerequisites.is_err() && context.sidecars.of(owner)?.is_empty() {
                // Without a log, every call would stay a first call.
                return prerequisites;
            }
            if caller.uses_wildcard {
                match context.common.ensure().await {
                    Err(error) if error.is_contested() => {
                        prerequisites = prerequisites.and(Err(error));
                    }
                    ensured => ensured?,
                }
            }
            if let Some(uid) = adopt {
                migrate::adopt_sidecar(context, owner, uid).await?;
            }
            let wrote = context
                .sidecars
                .apply(owner, child_of(&owner.key), sidecar.clone())
                .await?;
            METRICS.count_write(SIDECAR, wrote);
        }
        SidecarAction::Delete => context.sidecars.prune(owner, &[]).await?,
    }
    migrate::delete(context, &owner.key, &plan.deletions).await?;
    prerequisites
}

async fn telemetry(context: &Context, owner: &Owner, action: &TelemetryAction) -> Result<()> {
    match action {
        TelemetryAction::Apply(telemetry) => {
            let wrote = context
                .telemetries
                .apply(owner, child_of(&owner.key), telemetry.clone())
                .await?;
            METRICS.count_write(TELEMETRY, wrote);
            Ok(())
        }
        TelemetryAction::Keep => Ok(()),
        TelemetryAction::Delete => context.telemetries.prune(owner, &[]).await,
    }
}

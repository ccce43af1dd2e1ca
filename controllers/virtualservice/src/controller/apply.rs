//! The writes to a caller's Sidecar and Telemetry.

use quintet::{meta::Owner, outcome::Result};

use super::{context::Context, migrate};
use crate::plan::children::{Plan, PlanInput, SidecarAction, TelemetryAction};

/// Carries out `plan`. The objects that the Sidecar relies on come first. If the Telemetry fails,
/// or a common object is contested, an existing Sidecar is still updated before the error is
/// returned.
pub async fn children(
    context: &Context,
    owner: &Owner,
    input: &PlanInput<'_>,
    plan: &Plan,
) -> Result<()> {
    let Context {
        sidecars,
        telemetries,
        ..
    } = context;
    let key = input.key;
    let mut prerequisites = match &plan.telemetry {
        TelemetryAction::Apply(telemetry) => telemetries.apply(key, owner, telemetry).await,
        TelemetryAction::Keep => Ok(()),
        TelemetryAction::Delete => telemetries.delete(key, owner).await,
    };
    match &plan.sidecar {
        SidecarAction::Apply { sidecar, adopt } => {
            let is_new = !sidecars.exists(key, owner)?;
            if prerequisites.is_err() && is_new {
                // Without a log, every call would stay a first call.
                return prerequisites;
            }
            if input.caller.has_first_calls {
                match context.common.ensure().await {
                    Err(error) if error.is_contested() && !is_new => {
                        prerequisites = prerequisites.and(Err(error));
                    }
                    ensured => ensured?,
                }
            }
            if let Some(uid) = adopt {
                migrate::adopt_sidecar(context, owner, uid).await?;
            }
            sidecars.apply(key, owner, sidecar).await?;
        }
        SidecarAction::Delete => sidecars.delete(key, owner).await?,
    }
    migrate::delete(context, key, &plan.deletions).await?;
    prerequisites
}

//! The reads for the plans.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use quintet::{
    meta::{Owner, kinds, sha256},
    outcome::{Error, Next, Result},
};
use serde::Deserialize;
use serde_json::Value;

use super::context::Context;
use crate::{
    api::Reason,
    model::{NamespaceState, Stack, Volume},
    plan::{
        children::{Mounted, needs_variable},
        conflict,
    },
};

/// Fails if another controller is writing the stack of `owner`.
pub(super) fn check_uncontested(context: &Context, owner: &Owner) -> Result<()> {
    let watches = &context.watches;
    let leases = match watches
        .operator_leases
        .as_ref()
        .map(|leases| leases.list(None))
    {
        Some(Ok(leases)) => leases,
        Some(Err(syncing)) if syncing.next == Next::Requeue => return Err(syncing),
        // RBAC may not allow the watch. The signs on the objects remain.
        Some(Err(_)) | None => Vec::new(),
    };
    let mut objects = Vec::new();
    for child_kind in &watches.child_kinds {
        // A kind that cannot be read fails its own component later.
        let labelled = child_kind.labelled_for(&owner.key).unwrap_or_default();
        objects.extend(
            labelled
                .into_iter()
                .map(|object| (child_kind.kind(), object)),
        );
    }
    conflict::check(owner, &leases, &objects, Timestamp::now())
}

/// The Services and budgets around `stack`.
pub(super) fn namespace(context: &Context, stack: &Stack) -> Result<NamespaceState> {
    let namespace = Some(stack.key.namespace.as_str());
    let services = context.watches.services.list(namespace)?;
    let budgets = context.watches.budgets.list(namespace)?;
    NamespaceState::new(&stack.selector, &services, &budgets)
}

/// What is in the objects that Grafana mounts. Only the keys that Grafana reads count, so that a new
/// label on a Secret restarts nothing.
pub(super) async fn mounted(context: &Context, stack: &Stack) -> Result<Mounted> {
    let mut hashes = String::new();
    let mut token_has_dollar = false;
    for mount in stack.mounts() {
        let (watch, reason) = match mount.kind() {
            kinds::SECRET => (&context.watches.secrets, Reason::WaitingForSecret),
            _ => (&context.watches.config_maps, Reason::WaitingForConfigMap),
        };
        let object: Value = watch
            .fetch(&stack.key.sibling(&mount.object))
            .await?
            .unwrap_or_default();
        for key in &mount.keys {
            let places = [&object["data"][key], &object["binaryData"][key]];
            let Some(value) = places.into_iter().find(|value| value.is_string()) else {
                return Err(Error::wait(
                    reason,
                    format!(
                        "Grafana needs the key {key} in {} {}",
                        mount.kind().name,
                        mount.object
                    ),
                ));
            };
            hashes += &sha256(value.to_string());
            if mount.volume == Volume::PrometheusBearerToken {
                let token = ByteString::deserialize(value).unwrap_or_default();
                token_has_dollar = needs_variable(&token.0, &mount.object)?;
            }
        }
    }
    Ok(Mounted {
        hash: sha256(hashes),
        token_has_dollar,
    })
}

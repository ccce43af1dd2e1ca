//! Writes the front Service of a headless Service. Like a user's own Service, it leads to the pods
//! and during a sleep to the resolvers, so an address that a client has cached goes on working.

use quintet::{
    meta::{Owner, json},
    outcome::Result,
};

use super::context::Context;
use crate::{api::names::WITHHELD, model::objects::Objects};

/// Applies the front Service, if the Service is headless. Its pods are `withheld` along with those
/// of the headless Service.
pub async fn apply(
    context: &Context,
    owner: &Owner,
    objects: &Objects,
    withheld: bool,
) -> Result<()> {
    let Some(service) = objects
        .service
        .as_ref()
        .filter(|service| service.is_headless())
    else {
        return Ok(());
    };
    let Some(mut selector) = service.selector().cloned() else {
        return Ok(());
    };
    if withheld {
        selector.insert(WITHHELD.into(), "true".into());
    }
    let key = owner.key.sibling(objects.binding.front_service());
    let front = json::encode(&service.private_service(&selector))?;
    context
        .watches
        .private_services
        .apply(owner, key, front)
        .await
        .map(drop)
}

//! Deleting a CRD or a namespace deletes every replica in it, though nobody has asked for that data to go.

use quintet::{
    client::Cluster,
    meta::{Key, Meta, MetaOnly, kinds},
    outcome::Result,
};

use crate::api::Api;

/// What is being deleted and takes the replica along, if anything.
pub async fn swept_by(cluster: &Cluster, api: &Api, replica: &Meta) -> Result<Option<String>> {
    for (kind, name) in [
        (kinds::CRD, api.kind.resource()),
        (kinds::NAMESPACE, replica.namespace.clone()),
    ] {
        if cluster
            .get::<MetaOnly>(kind, &Key::global(&name))
            .await?
            .is_some_and(|it| it.metadata.is_deleting())
        {
            return Ok(Some(format!("the {} {name}", kind.name)));
        }
    }
    Ok(None)
}

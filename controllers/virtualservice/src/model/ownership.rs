//! Telling the controller's objects from users'.

use quintet::{children::Ownership, meta::Meta};

use crate::api::names::NAME;

/// Whether any installation of this controller wrote the object.
pub fn is_managed(metadata: &Meta) -> bool {
    Ownership::by_owner_reference(NAME).has_marked(metadata)
}

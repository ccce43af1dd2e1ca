//! What every Kubernetes object has: a kind, a key, metadata, and JSON as its form on the wire.

mod hash;
pub mod json;
mod key;
mod kind;
pub mod kinds;
mod labels;
mod managed_fields;
mod object;
mod owner;
mod time;

pub use hash::sha256;
pub use key::{Key, ObjectVersion};
pub use kind::Kind;
pub use labels::{Labels, PackedLabels};
pub use managed_fields::{ManagedFields, MetaWithManagedFields};
pub use object::{Ignored, Meta, MetaOnly, PartialObject};
pub use owner::Owner;
pub use time::elapsed;

pub(crate) use managed_fields::merge_field_sets;

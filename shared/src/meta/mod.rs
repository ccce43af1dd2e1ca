mod hash;
pub mod json;
pub mod kinds;
mod labels;
pub(crate) mod managed_fields;
mod object;
mod time;

pub use hash::sha256;
pub use labels::{Labels, PackedLabels};
pub use managed_fields::{ManagedFields, MetaWithManagedFields};
pub use object::{Key, Kind, Meta, MetaOnly, Owner};
pub use time::elapsed;

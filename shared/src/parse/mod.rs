//! One reader for each kind of value that people type into a flag, an annotation or a field.
//!
//! Each takes every form that Kubernetes accepts or stores, and the usual variations on it. An error
//! names the forms that work. It is written to follow the field's name: `spec.size must be ...`.

mod boolean;
mod duration;
mod list;
mod name;
mod quantity;
mod url;

pub use boolean::parse_bool;
pub use duration::parse_duration;
pub use list::parse_list;
pub use name::{parse_host, parse_name};
pub use quantity::parse_quantity;
pub use url::parse_url;

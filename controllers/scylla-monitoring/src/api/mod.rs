//! The ScyllaDBMonitoring API, and the names that the controller writes.

mod group;
pub mod kinds;
pub mod names;
mod reason;
pub mod spec;
mod status;

pub use group::Group;
pub use reason::{ActionReasons, ChildReasons, Reason, child_kinds};
pub use spec::Spec;
pub use status::Status;

/// A ScyllaDBMonitoring, as it is cached.
pub type Monitoring = quintet::controller::Object<Spec, Status>;

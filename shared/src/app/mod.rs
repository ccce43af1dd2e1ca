mod access;
mod admin;
mod builder;
mod command;
pub mod crd;
pub(crate) mod flags;
pub(crate) mod leader;
pub(crate) mod readiness;
pub(crate) mod release;
mod shutdown;
mod work;

pub use builder::App;
pub use command::{exit_code, once_synced, parse_arguments, parse_key, print};
pub use flags::{ClusterFlags, Flags, ScopeFlags};
pub use release::ReleaseFlags;

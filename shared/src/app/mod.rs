//! A controller's process: its flags, leader election, readiness, release and shutdown.
//!
//! | File | Holds |
//! |---|---|
//! | `builder` | [`App`], to which a controller adds its caches and reconcilers |
//! | `process` | What runs from start to exit: logs, the admin server, the writer of Events |
//! | `workers`, `leader` | The reconciles, which run only on the replica that holds the Lease |
//! | `readiness`, `access`, `admin` | What `/readyz` checks, and the server that answers it |
//! | `release` | Finalizing objects that no controller will manage any longer |
//! | `flags`, `command`, `output`, `shutdown` | The command line, the output, and the exit |

mod access;
mod admin;
mod builder;
mod command;
pub mod crd;
mod flags;
mod leader;
mod output;
mod process;
mod readiness;
mod release;
mod shutdown;
mod workers;

pub use builder::App;
pub use command::{exit_code, once_synced, parse_arguments, parse_key, print};
pub use flags::{ClusterFlags, Flags, ScopeFlags};
pub use output::{OutputFormat, table};
pub use release::ReleaseFlags;
pub use shutdown::on_signal;

//! The member clusters: reading them, and writing to them.
//!
//! | File | Holds |
//! |---|---|
//! | `connector`, `kubeconfig` | Starts a monitor for each kubeconfig |
//! | `monitor` | Probes one member, and connects whenever the member answers |
//! | `registry`, `health` | What is known of every member |
//! | `connection` | One member for as long as it answers: its sessions and its writer |
//! | `client` | What the parts of a connection share |
//! | `session`, `handlers` | The caches of one namespace, and what their changes enqueue |
//! | `writer`, `execute` | Sends the steps that the plan makes |
//! | `claims` | Claims other hubs' copies, and refuses their claims |
//! | `tombstones` | Deletes what a delayed write creates after its workload has gone |

mod claims;
mod client;
mod connection;
mod connector;
mod execute;
mod handlers;
mod health;
mod kubeconfig;
mod monitor;
mod options;
mod registry;
mod session;
mod tombstones;
mod writer;

pub use connection::Connection;
pub use connector::Connector;
pub use health::{Access, Health};
pub use options::Options;
pub use registry::Registry;
pub use session::Session;
pub use tombstones::Tombstones;

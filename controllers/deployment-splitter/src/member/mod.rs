//! The member clusters: reading them, and writing to them.
//!
//! | File | Holds |
//! |---|---|
//! | `kubeconfig_store`, `kubeconfig` | Finds and validates each member's kubeconfig |
//! | `connector` | Starts a monitor for each kubeconfig, and renews tokens |
//! | `monitor` | Probes one member, and connects whenever the member answers |
//! | `registry`, `health` | What is known of every member |
//! | `connection` | One member for as long as it answers: its sessions and its writer |
//! | `client` | What the parts of a connection share |
//! | `session`, `dependencies`, `handlers` | The caches of one namespace, and what their changes enqueue |
//! | `usage` | Reads pods' metrics |
//! | `writer`, `execute` | Sends the steps that the plan makes |
//! | `claims` | Claims other hubs' copies, and refuses their claims |
//! | `tombstones` | Deletes what a delayed write creates after its workload has gone |

mod claims;
mod client;
mod connection;
mod connector;
mod dependencies;
mod execute;
mod handlers;
mod health;
pub mod kubeconfig;
pub mod kubeconfig_store;
mod monitor;
mod options;
mod registry;
mod session;
mod tombstones;
mod usage;
mod writer;

pub use connection::Connection;
pub use connector::{Connector, Login, cluster_identity};
pub use execute::create_if_absent;
pub use health::{Access, Health};
pub use options::Options;
pub use registry::Registry;
pub use session::Session;
pub use tombstones::Tombstones;

//! Admits only the clients that the workload's NetworkPolicies would let reach its pods.
//!
//! [`updater`] copies policies, pods and nodes into a [`snapshot`], and [`gate`] checks each new
//! client against that snapshot.

mod client_index;
pub mod gate;
mod gateways;
mod snapshot;
pub mod state;
pub mod updater;

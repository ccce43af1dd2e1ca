//! What the monitor, the sessions and the writer of one member share.

use quintet::{children::Ownership, client::Cluster};

use crate::{model::dependencies::OptIns, watches::Queues};

/// One member, reached through one kubeconfig.
pub struct MemberClient {
    /// The name of the SyncTarget.
    pub target: String,
    pub cluster: Cluster,
    /// A hash of the member's address and CA, which a new token leaves as it is.
    pub server: String,
    /// How the copies and dependencies are marked.
    pub ownership: Ownership,
    /// The identity of the hub.
    pub hub: String,
    pub opt_ins: OptIns,
    pub workloads: Queues,
}

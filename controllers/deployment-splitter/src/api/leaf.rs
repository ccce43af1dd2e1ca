//! What a leaf stores for its root.

use serde::{Deserialize, Serialize};

use super::split::Placement;

/// One member's part of what a split keeps in its status. A Deployment's status has no room for
/// that, so each leaf carries its part in an annotation.
#[derive(Deserialize, Serialize)]
pub struct LeafRecord {
    pub basis: String,
    pub placement: Option<Placement>,
    /// Whether the controller has pushed the leaf to its member. If the kubeconfig is then removed,
    /// no syncer takes over.
    pub pushed: bool,
}

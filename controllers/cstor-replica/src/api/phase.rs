//! The values of `status.phase`.

use strum::{EnumString, IntoStaticStr};

/// The phase of a replica. A legacy CStorPool uses some of the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum Phase {
    /// No controller has seen the replica yet.
    #[strum(serialize = "")]
    Unset,
    /// The volume is to be created for the first time.
    Init,
    /// The volume has been lost, and is to be created again.
    Recreate,
    /// No target is connected.
    Offline,
    /// The volume has quorum, and waits for a rebuild.
    Degraded,
    /// The volume has no quorum, and waits for a rebuild.
    NewReplicaDegraded,
    /// The volume has quorum, and is being rebuilt.
    Rebuilding,
    /// The volume has no quorum, and is being rebuilt.
    ReconstructingNewReplica,
    Healthy,
    /// The engine refused to destroy the volume.
    DeletionFailed,
    /// The volume waits for a restore, or is in any other state.
    Error,
}

impl Phase {
    /// The phase as it is stored.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the phase says that the replica has no volume. Such a phase decides whether the
    /// coming volume gets quorum, so an outage must not overwrite it.
    pub fn awaits_volume(self) -> bool {
        matches!(self, Self::Unset | Self::Init | Self::Recreate)
    }

    /// The phase that follows when no volume of the replica is known to be serving.
    pub fn without_service(self) -> Self {
        match self {
            Self::Unset | Self::Init => Self::Init,
            Self::Recreate => Self::Recreate,
            _ => Self::Offline,
        }
    }
}

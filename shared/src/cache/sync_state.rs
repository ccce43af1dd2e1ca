//! Whether a cache can be trusted.

use tokio::sync::watch;

use crate::{
    meta::Kind,
    outcome::{CommonReason, Error, Result},
};

/// The current [`SyncState`] of a cache, and its changes.
pub(crate) type SyncSignal = watch::Receiver<SyncState>;

/// Whether a cache has a complete list of its kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncState {
    /// The first list is under way, and nothing has gone wrong.
    Syncing,
    /// The list or the watch fails, for the reason given.
    Failed(String),
    /// Likewise, because the server answers 403.
    Forbidden(String),
    /// The cluster does not serve the kind.
    Absent,
    /// The cache has a complete list.
    Synced,
}

impl SyncState {
    /// Whether reads succeed. A kind that is absent reads as empty.
    pub fn is_readable(&self) -> bool {
        matches!(self, Self::Absent | Self::Synced)
    }

    /// Why a cache of `kind` is not synced, if it is not.
    pub fn problem(&self, kind: Kind) -> Option<String> {
        match self {
            Self::Syncing => Some(format!("still listing {}", kind.resource())),
            Self::Failed(why) | Self::Forbidden(why) => Some(why.clone()),
            Self::Absent => Some(format!(
                "the CRD {} ({}) is not installed",
                kind.resource(),
                kind.version()
            )),
            Self::Synced => None,
        }
    }

    /// Fails unless a cache of `kind` is readable.
    pub(super) fn check_readable(&self, kind: Kind) -> Result<()> {
        let problem = || self.problem(kind).unwrap_or_default();
        match self {
            // A first list is over in moments, so users are not told of it.
            Self::Syncing => Err(Error::requeue(CommonReason::CacheLoading, problem())),
            Self::Failed(_) | Self::Forbidden(_) => {
                Err(Error::wait(CommonReason::CacheLoading, problem()))
            }
            Self::Absent | Self::Synced => Ok(()),
        }
    }

    /// The state of a cache whose reflectors are in `states`: that of the worst.
    pub(super) fn combined(states: &[Self]) -> Self {
        if let Some(unreadable) = states.iter().find(|state| !state.is_readable()) {
            unreadable.clone()
        } else if states.contains(&Self::Absent) {
            Self::Absent
        } else {
            Self::Synced
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{SyncState::*, *};
    use crate::{meta::kinds::POD, outcome::Next};

    #[test]
    fn a_cache_is_as_good_as_its_worst_reflector() {
        assert_eq!(SyncState::combined(&[Synced, Synced]), Synced);
        assert_eq!(SyncState::combined(&[Synced, Absent]), Absent);
        assert_eq!(SyncState::combined(&[Absent, Syncing, Synced]), Syncing);
    }

    #[test]
    fn users_are_told_of_a_failed_watch_but_not_of_a_first_list() {
        assert_eq!(Syncing.check_readable(POD).unwrap_err().next, Next::Requeue);
        assert_eq!(
            Failed("forbidden".into())
                .check_readable(POD)
                .unwrap_err()
                .next,
            Next::Wait
        );
        assert_eq!(Absent.check_readable(POD), Ok(()));
    }
}

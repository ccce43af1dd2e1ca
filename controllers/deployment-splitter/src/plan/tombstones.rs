//! What is deleted in a member after its workload has gone.

use std::time::{Duration, Instant};

use super::{desired::DesiredCopy, schedule::Schedule};

/// How long a tombstone is kept. That is far longer than a network or a load balancer holds a
/// request.
const LIFETIME: Duration = Duration::from_hours(1);

/// The record that the copies of a workload were deleted.
pub struct Tombstone {
    pub deletion: DesiredCopy,
    /// The members that were emptied. An abandoned member is not among them.
    members: Vec<String>,
    created: Instant,
}

/// What one session of a member shows of a deleted workload.
#[derive(Clone, Copy)]
pub struct Leftovers {
    pub has_copy: bool,
    /// Whether the workload's namespace has a dependency that nothing uses.
    pub has_unused_dependency: bool,
    /// Whether the session's caches have synced.
    pub is_synced: bool,
}

impl Leftovers {
    /// Whether the deletion is submitted again.
    pub fn need_deletion(self) -> bool {
        self.is_synced && (self.has_copy || self.has_unused_dependency)
    }
}

impl Tombstone {
    /// The tombstone of a `deletion` that has carried out `schedule`. A paused workload gets no
    /// tombstone, since nothing was deleted for it.
    pub fn new(deletion: DesiredCopy, schedule: &Schedule, now: Instant) -> Option<Self> {
        if deletion.owner.paused {
            return None;
        }
        let members = schedule
            .assignments
            .iter()
            .filter(|assignment| assignment.is_writable())
            .map(|assignment| assignment.observed().name.clone())
            .collect();
        Some(Self {
            deletion,
            members,
            created: now,
        })
    }

    /// Whether the tombstone is to be dropped.
    pub fn is_expired(&self, now: Instant) -> bool {
        now.duration_since(self.created) >= LIFETIME
    }

    /// Whether leftovers are deleted in `member`. If the workload `exists` on the hub, its
    /// reconciles decide instead.
    pub fn deletes_in(&self, member: &str, exists: bool) -> bool {
        !exists && self.members.iter().any(|name| name == member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::member::{Contact, ObservedMember},
        plan::tests::fixtures::{deletion_schedule, desired},
    };

    /// The tombstone of a deletion in which `east` was up and `west` was not.
    fn tombstone(is_paused: bool, now: Instant) -> Option<Tombstone> {
        let member = |name: &str, contact| ObservedMember {
            name: name.into(),
            contact,
            ..ObservedMember::default()
        };
        let schedule = deletion_schedule(vec![
            member("east", Contact::Up(Duration::MAX)),
            member("west", Contact::Connecting),
        ]);
        let mut deletion = desired(None);
        deletion.owner.paused = is_paused;
        Tombstone::new(deletion, &schedule, now)
    }

    #[test]
    fn a_tombstone_deletes_only_in_an_emptied_member_and_while_the_workload_is_gone() {
        let tombstone = tombstone(false, Instant::now()).unwrap();
        assert!(tombstone.deletes_in("east", false));
        assert!(!tombstone.deletes_in("east", true));
        assert!(!tombstone.deletes_in("west", false));
        assert!(!tombstone.deletes_in("unknown", false));
    }

    #[test]
    fn a_paused_workload_gets_no_tombstone() {
        assert!(tombstone(true, Instant::now()).is_none());
    }

    #[test]
    fn a_tombstone_expires() {
        let created = Instant::now();
        let tombstone = tombstone(false, created).unwrap();
        assert!(!tombstone.is_expired(created + LIFETIME / 2));
        assert!(tombstone.is_expired(created + LIFETIME));
    }

    #[test]
    fn a_copy_or_an_unused_dependency_is_deleted_only_through_synced_caches() {
        let none = Leftovers {
            has_copy: false,
            has_unused_dependency: false,
            is_synced: true,
        };
        assert!(!none.need_deletion());
        for found in [
            Leftovers {
                has_copy: true,
                ..none
            },
            Leftovers {
                has_unused_dependency: true,
                ..none
            },
        ] {
            assert!(found.need_deletion());
            assert!(
                !Leftovers {
                    is_synced: false,
                    ..found
                }
                .need_deletion()
            );
        }
    }
}

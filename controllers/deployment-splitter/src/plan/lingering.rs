//! Keeps an attachment in the members for a moment after it has left the hub.
//!
//! A tool that replaces a Service deletes it first, and the members' addresses must outlast that.
//! And when an application is deleted with `deletionPolicy: Orphan`, its Service may go just before
//! its split does.

use std::time::{Duration, Instant};

use crate::model::{
    attachments::ATTACHED_KINDS,
    dependencies::{Dependencies, DependencyName},
};

/// How long an attachment is kept.
pub const LINGER: Duration = Duration::from_secs(10);

/// The attachments that one workload has had lately, each with the time at which it left, if it has.
#[derive(Default)]
pub struct RecentAttachments(Vec<(DependencyName, Option<Instant>)>);

impl RecentAttachments {
    /// Records the `present` dependencies, and returns the attachments that left less than
    /// [`LINGER`] ago.
    pub fn update(&mut self, present: &Dependencies, now: Instant) -> Vec<DependencyName> {
        self.0.retain_mut(|(name, left)| {
            !present.contains_key(name) && now - *left.get_or_insert(now) < LINGER
        });
        let lingering = self.0.iter().map(|(name, _)| name.clone()).collect();
        let attached = present
            .keys()
            .filter(|name| ATTACHED_KINDS.contains(&name.kind));
        self.0.extend(attached.map(|name| (name.clone(), None)));
        self.0.shrink_to_fit();
        lingering
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::dependencies::DependencyKind;

    #[test]
    fn an_attachment_lingers_from_when_it_is_first_missed_and_a_config_map_does_not() {
        let service = DependencyKind::Service.named("web");
        let both = [
            (service.clone(), None),
            (DependencyKind::ConfigMap.named("web"), None),
        ];
        let mut recent = RecentAttachments::default();
        let start = Instant::now();
        assert_eq!(recent.update(&both.into(), start), []);
        let missed = start + LINGER * 5;
        let none = Dependencies::new();
        for time in [missed, missed + LINGER / 2] {
            assert_eq!(recent.update(&none, time), std::slice::from_ref(&service));
        }
        assert_eq!(recent.update(&none, missed + LINGER), []);
    }
}

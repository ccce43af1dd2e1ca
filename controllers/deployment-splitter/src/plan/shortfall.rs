//! The deadline for pods that fail after their rollout, when Kubernetes no longer applies `progressDeadlineSeconds`.

use jiff::Timestamp;

use super::{sites::Site, standing::Clock};
use crate::{
    api::split::Shortfall,
    model::{progress::Progress, template::Template},
};

/// Brings the site's record of its shortfall up to date, and marks its copy overdue if that has lasted too long.
pub fn apply_deadline(site: &mut Site, template: &Template, clock: &mut Clock) {
    let Site { view, last, .. } = site;
    let copy = view.copy.as_mut().filter(|copy| copy.runs(&template.hash));
    last.shortfall = copy
        .as_deref()
        .and_then(|copy| shortfall(copy, last.shortfall, clock.now));
    if let Some((copy, shortfall)) = copy.zip(last.shortfall) {
        copy.is_overdue |= clock.is_over_since(template.progress_deadline(), shortfall.since);
    }
}

/// Only a new best counts as progress, since a pod that crashes may be ready for a moment after each start.
fn shortfall(copy: &Progress, last: Option<Shortfall>, now: Timestamp) -> Option<Shortfall> {
    let available = copy.counters.available_replicas;
    let is_rolling = copy.counters.replicas > copy.counters.updated_replicas;
    if available >= copy.wanted || is_rolling {
        return None;
    }
    let unchanged =
        last.filter(|last| copy.wanted == last.wanted && available <= last.most_available);
    unchanged.or(Some(Shortfall {
        wanted: copy.wanted,
        most_available: available,
        since: now,
    }))
}

//! What is left to release.

use futures::{FutureExt, future::BoxFuture};

use crate::{
    cache::{Cache, Projection, SyncState},
    controller::Releasing,
    outcome::Result,
};

type Check = Box<dyn Fn() -> Option<Vec<String>> + Send + Sync>;
type Step = Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// The checks that say whether a release is over, and the steps that follow it.
#[derive(Default)]
pub struct ReleaseChecks {
    checks: Vec<Check>,
    last_steps: Vec<Step>,
}

impl ReleaseChecks {
    /// See [`crate::app::App::release_until`].
    pub fn add_check(
        &mut self,
        remaining: impl Fn() -> Option<Vec<String>> + Send + Sync + 'static,
    ) {
        self.checks.push(Box::new(remaining));
    }

    /// See [`crate::app::App::after_release`].
    pub fn add_last_step<F>(&mut self, step: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.last_steps.push(Box::new(move || step().boxed()));
    }

    /// One line for each thing that is not yet released. `None` if nothing could remain.
    pub(super) fn remaining(&self) -> Option<Vec<String>> {
        let lists: Vec<Vec<String>> = self.checks.iter().filter_map(|check| check()).collect();
        if lists.is_empty() {
            return None;
        }
        let mut lines = lists.concat();
        lines.sort();
        lines.dedup();
        Some(lines)
    }

    pub(super) fn last_steps(&self) -> &[Step] {
        &self.last_steps
    }
}

/// One line for each of the `objects` that is being released and `is_held`. `None` if their kind is
/// not installed.
pub fn unreleased<T: Projection>(
    objects: &Cache<T>,
    releasing: &Releasing,
    is_held: impl Fn(&T) -> bool,
) -> Option<Vec<String>> {
    if objects.sync_state() == SyncState::Absent {
        return None;
    }
    let lines = match objects.list(None) {
        Ok(listing) => listing
            .iter()
            .filter(|(key, object)| releasing.covers(&key.namespace) && is_held(object))
            .map(|(key, _)| format!("{} {key} is not released", objects.kind().name))
            .collect(),
        Err(error) => vec![error.message],
    };
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_waits_for_every_check() {
        let mut checks = ReleaseChecks::default();
        checks.add_check(|| None);
        assert_eq!(checks.remaining(), None);
        checks.add_check(|| Some(Vec::new()));
        assert_eq!(checks.remaining(), Some(Vec::new()));
        checks.add_check(|| Some(vec!["a root".into()]));
        checks.add_check(|| Some(vec!["a split".into(), "a root".into()]));
        assert_eq!(checks.remaining().unwrap(), ["a root", "a split"]);
    }
}

//! What a failed step means for the steps after it.

use quintet::outcome::{CommonReason, Error, Next, Result};

use super::object_steps::{ObjectKind, ScaleWhen, Step};

/// The failures so far among the steps for one copy.
#[derive(Default)]
pub struct StepResults {
    /// The first failure after which new pods might not work. The copy then keeps its template,
    /// though its replicas may still change.
    blocking: Option<Error>,
    /// The last failure with which the pods can run, using the object as it is.
    harmless: Option<Error>,
}

impl StepResults {
    /// Whether `step` is to be run, given the failures so far.
    pub fn allow(&self, step: &Step) -> bool {
        match step {
            Step::Apply {
                kind: ObjectKind::Copy,
                ..
            }
            | Step::Repair {
                kind: ObjectKind::Copy,
                ..
            } => self.blocking.is_none(),
            Step::Scale {
                when: ScaleWhen::Blocked,
                ..
            } => self.blocking.is_some(),
            _ => true,
        }
    }

    /// Records that `step` has failed. Fails itself if no further step is to be run.
    pub fn record(&mut self, step: &Step, error: Error) -> Result<()> {
        let dependency = step.dependency_kind();
        let is_precondition = matches!(
            step,
            Step::CheckNotTemplate { .. } | Step::CreateNamespace { .. }
        );
        let is_harmless = error.is_contested()
            || dependency.is_some_and(|kind| {
                !kind.precedes_pods() || error.reason == CommonReason::NameTaken
            });
        if error.next == Next::Requeue
            || error.reason == CommonReason::ApiUnreachable
            || (is_precondition && !is_harmless)
        {
            return Err(self.blocking.take().unwrap_or(error));
        }
        if is_harmless {
            self.harmless = Some(error);
        } else if self.blocking.is_none() {
            self.blocking = Some(error);
        }
        Ok(())
    }

    /// Fails with the error that did most harm, if any step has failed.
    pub fn finish(self) -> Result<()> {
        match self.blocking.or(self.harmless) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::model::dependencies::DependencyKind;

    fn apply(kind: ObjectKind) -> Step {
        Step::Apply {
            kind,
            name: "web".into(),
            manifest: Value::Null,
            version: None,
            adopt: false,
        }
    }

    #[test]
    fn a_refused_dependency_holds_the_template_back_but_not_the_scale() {
        let dependency = apply(ObjectKind::Dependency(DependencyKind::ConfigMap));
        let scale = Step::Scale {
            copy: Box::default(),
            replicas: 1,
            when: ScaleWhen::Blocked,
        };
        for (reason, is_blocked) in [
            (CommonReason::Forbidden, true),
            (CommonReason::NameTaken, false),
            (CommonReason::Contested, false),
        ] {
            let mut results = StepResults::default();
            assert_eq!(results.record(&dependency, Error::wait(reason, "")), Ok(()));
            assert_eq!(results.allow(&apply(ObjectKind::Copy)), !is_blocked);
            assert_eq!(results.allow(&scale), is_blocked);
            assert_eq!(results.finish().unwrap_err().reason, reason);
        }
    }

    #[test]
    fn a_refused_ingress_is_reported_and_holds_nothing_back() {
        let ingress = apply(ObjectKind::Dependency(DependencyKind::Ingress));
        let refusal = Error::retry(CommonReason::Rejected, "");
        let mut results = StepResults::default();
        assert_eq!(results.record(&ingress, refusal.clone()), Ok(()));
        assert!(results.allow(&apply(ObjectKind::Copy)));
        assert_eq!(results.finish(), Err(refusal));
    }

    #[test]
    fn nothing_follows_a_failed_check_a_conflict_or_a_lost_connection() {
        let check = Step::CheckNotTemplate {
            name: "web".into(),
            template_uid: "template".into(),
        };
        for (step, error) in [
            (check, Error::wait(CommonReason::NameTaken, "")),
            (
                apply(ObjectKind::Copy),
                Error::requeue(CommonReason::Conflict, ""),
            ),
            (
                apply(ObjectKind::Copy),
                Error::retry(CommonReason::ApiUnreachable, ""),
            ),
        ] {
            assert_eq!(
                StepResults::default().record(&step, error.clone()),
                Err(error)
            );
        }
    }
}

//! How far a copy has come in its rollout.

use jiff::Timestamp;
use quintet::{
    children::{Child, Scaler},
    outcome::{ReasonEnum, Result},
};
use serde::Deserialize;

use super::pods::{Cause, Obstacle};
use crate::api::{
    Reason,
    names::{
        HOLDS_ANNOTATION, ORDERED_REPLICAS_ANNOTATION, TARGET_ANNOTATION, TEMPLATE_HASH_ANNOTATION,
        USES_ANNOTATION,
    },
};

/// The state of a copy, or of a leaf.
#[derive(Clone, Debug, Default)]
pub struct RolloutStatus {
    /// The copy's `spec.replicas`.
    pub wanted: i32,
    /// The replicas that the controller requested, which the member's admission may have changed.
    pub requested: Option<i32>,
    pub counters: Counters,
    /// Whether the counters describe the copy's present spec.
    pub observed: bool,
    /// The revision that the copy was made from.
    pub revision: String,
    pub uid: String,
    /// The SyncTarget through which the copy was made.
    pub target: Option<String>,
    /// See [`is_newly_adopted`].
    pub is_newly_adopted: bool,
    /// Who else has set `spec.replicas`.
    pub scaler: Option<Scaler>,
    /// Whether the rollout has passed `progressDeadlineSeconds`.
    pub is_overdue: bool,
    /// What keeps replicas of the newest ReplicaSet from running, oldest first.
    pub obstacles: Vec<Obstacle>,
}

/// The pod counts of a Deployment's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Counters {
    pub replicas: i32,
    pub updated_replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
}

impl std::iter::Sum for Counters {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, counters| Self {
            replicas: sum.replicas.saturating_add(counters.replicas),
            updated_replicas: sum
                .updated_replicas
                .saturating_add(counters.updated_replicas),
            ready_replicas: sum.ready_replicas.saturating_add(counters.ready_replicas),
            available_replicas: sum
                .available_replicas
                .saturating_add(counters.available_replicas),
        })
    }
}

#[derive(Deserialize)]
struct Deployment {
    spec: Counters,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    observed_generation: i64,
    #[serde(flatten)]
    counters: Counters,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
    last_update_time: Option<Timestamp>,
}

impl Status {
    fn condition(&self, reason: Reason) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.reason == reason.name())
    }

    /// Which of the `wanted` pods the member refuses to create.
    fn refusal(&self, wanted: i32) -> Option<Obstacle> {
        let refused = self.condition(Reason::FailedCreate)?;
        let Counters {
            replicas,
            updated_replicas,
            ..
        } = self.counters;
        let obstacle = |cause, since: Option<Timestamp>, created: i32| Obstacle {
            cause,
            message: refused.message.clone(),
            since: since.unwrap_or_default(),
            replicas: count(wanted.saturating_sub(created)),
        };
        if replicas < wanted || replicas == updated_replicas {
            return Some(obstacle(
                Cause::FailedCreate,
                refused.last_transition_time,
                replicas,
            ));
        }
        // A rollout that replaces its pods one by one is refused too, and still makes progress.
        let progressing = self.condition(Reason::ReplicaSetUpdated);
        let last_progress = progressing.and_then(|condition| condition.last_update_time);
        let since = refused.last_transition_time.max(last_progress);
        Some(obstacle(Cause::FailedSurge, since, updated_replicas))
    }
}

impl RolloutStatus {
    /// Reads a copy or a leaf.
    pub fn of(copy: &Child) -> Result<Self> {
        let Deployment { spec, status } = copy.decode()?;
        Ok(Self {
            wanted: spec.replicas,
            requested: copy
                .meta
                .annotation(ORDERED_REPLICAS_ANNOTATION)
                .and_then(|count| count.parse().ok()),
            counters: status.counters,
            observed: status.observed_generation >= copy.meta.generation,
            revision: copy
                .meta
                .annotation(TEMPLATE_HASH_ANNOTATION)
                .unwrap_or_default()
                .into(),
            uid: copy.meta.uid.clone(),
            target: copy.meta.annotation(TARGET_ANNOTATION).map(Into::into),
            is_newly_adopted: is_newly_adopted(copy),
            scaler: copy.scaler(),
            is_overdue: status.condition(Reason::ProgressDeadlineExceeded).is_some(),
            obstacles: status.refusal(spec.replicas).into_iter().collect(),
        })
    }

    /// Whether the copy has `replicas`, or has more because the member's admission raised them.
    pub fn meets(&self, replicas: i32) -> bool {
        self.wanted == replicas || (self.requested == Some(replicas) && self.wanted > replicas)
    }

    /// Whether the member's admission has lowered a request for `replicas`.
    pub fn is_reduced_from(&self, replicas: u32) -> bool {
        self.requested == Some(signed(replicas)) && count(self.wanted) < replicas
    }

    /// The oldest obstacle that cannot be a mere slow start.
    pub fn definite_obstacle(&self) -> Option<&Obstacle> {
        self.obstacles
            .iter()
            .find(|obstacle| obstacle.cause != Cause::NoSandbox)
    }

    /// Whether the copy has `revision`, and its counters describe that.
    pub fn runs(&self, revision: &str) -> bool {
        self.observed && self.revision == revision
    }

    /// Whether all of the pods, and no more, are available and of `revision`.
    pub fn has_rolled_out(&self, revision: &str) -> bool {
        let Counters {
            replicas,
            updated_replicas,
            available_replicas,
            ..
        } = self.counters;
        self.runs(revision) && [replicas, updated_replicas, available_replicas] == [self.wanted; 3]
    }

    /// Whether a pod of `revision` is available.
    pub fn has_available_pod(&self, revision: &str) -> bool {
        let Counters {
            replicas,
            updated_replicas,
            available_replicas,
            ..
        } = self.counters;
        self.runs(revision) && available_replicas > replicas - updated_replicas
    }

    /// The counters, in which the replicas of a revision other than `revision` are not up to date,
    /// whatever the member says.
    pub fn counters_for(&self, revision: &str) -> Counters {
        let updated_replicas = if self.revision == revision {
            self.counters.updated_replicas
        } else {
            0
        };
        Counters {
            updated_replicas,
            ..self.counters
        }
    }
}

/// The dependencies that `copy` lists, by their terms.
pub fn listed_uses(copy: &Child) -> impl Iterator<Item = String> {
    listed(copy, USES_ANNOTATION)
}

/// The versions of dependencies that `copy` holds.
pub fn listed_holds(copy: &Child) -> impl Iterator<Item = String> {
    listed(copy, HOLDS_ANNOTATION)
}

fn listed(copy: &Child, annotation: &str) -> impl Iterator<Item = String> {
    let list = copy.meta.annotation(annotation);
    list.into_iter()
        .flat_map(|list| list.split(','))
        .map(Into::into)
}

/// Whether `copy` was the member's own, and nothing has been applied to it yet.
pub fn is_newly_adopted(copy: &Child) -> bool {
    copy.is_adopted() && copy.meta.annotation(TEMPLATE_HASH_ANNOTATION).is_none()
}

/// Converts a count of the API, which is signed, to a count of the plan, which is not.
pub fn count(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

/// The reverse of [`count`].
pub fn signed(count: u32) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

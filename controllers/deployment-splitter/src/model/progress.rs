//! How a copy is doing.

use jiff::Timestamp;
use quintet::{
    children::{Child, Scaler},
    outcome::Result,
};
use serde::Deserialize;

use super::pods::{Cause, Obstacle};

/// On a copy or a leaf: the hash of the template that it was made from.
pub const TEMPLATE_HASH: &str = "quintet.dev/template-hash";
/// On a copy: the replicas that we asked for, which the member's admission may have changed.
pub const ORDERED_REPLICAS: &str = "quintet.dev/ordered-replicas";
/// On a copy: the SyncTarget through which it was made.
pub const TARGET: &str = "quintet.dev/target";

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub wanted: i32,
    pub ordered: Option<i32>,
    pub counters: Counters,
    /// The counters describe its present spec.
    pub observed: bool,
    pub template: String,
    pub uid: String,
    /// The SyncTarget through which it was made.
    pub target: Option<String>,
    /// See [`is_newly_adopted`].
    pub is_newly_adopted: bool,
    pub scaler: Option<Scaler>,
    /// Its rollout has passed `progressDeadlineSeconds`.
    pub is_overdue: bool,
    /// What keeps replicas of its newest ReplicaSet from running, oldest first.
    pub obstacles: Vec<Obstacle>,
}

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
        all.fold(Self::default(), |sum, one| Self {
            replicas: sum.replicas.saturating_add(one.replicas),
            updated_replicas: sum.updated_replicas.saturating_add(one.updated_replicas),
            ready_replicas: sum.ready_replicas.saturating_add(one.ready_replicas),
            available_replicas: sum
                .available_replicas
                .saturating_add(one.available_replicas),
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
    fn condition(&self, reason: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.reason == reason)
    }

    /// Which of the `wanted` pods the member refuses to create.
    fn refusal(&self, wanted: i32) -> Option<Obstacle> {
        let refused = self.condition("FailedCreate")?;
        let Counters {
            replicas,
            updated_replicas,
            ..
        } = self.counters;
        let (cause, since, made) = if replicas < wanted || replicas == updated_replicas {
            (Cause::FailedCreate, refused.last_transition_time, replicas)
        } else {
            // A rollout that replaces its pods one by one is refused too, and still gets on.
            let progress = self
                .condition("ReplicaSetUpdated")
                .and_then(|it| it.last_update_time);
            (
                Cause::FailedSurge,
                refused.last_transition_time.max(progress),
                updated_replicas,
            )
        };
        let replicas = count(wanted.saturating_sub(made));
        Some(Obstacle {
            cause,
            message: refused.message.clone(),
            since: since.unwrap_or_default(),
            replicas,
        })
    }
}

impl Progress {
    pub fn of(copy: &Child) -> Result<Self> {
        let Deployment { spec, status } = copy.decode()?;
        Ok(Self {
            wanted: spec.replicas,
            ordered: copy
                .meta
                .annotation(ORDERED_REPLICAS)
                .and_then(|count| count.parse().ok()),
            counters: status.counters,
            observed: status.observed_generation >= copy.meta.generation,
            template: copy
                .meta
                .annotation(TEMPLATE_HASH)
                .unwrap_or_default()
                .into(),
            uid: copy.meta.uid.clone(),
            target: copy.meta.annotation(TARGET).map(Into::into),
            is_newly_adopted: is_newly_adopted(copy),
            scaler: copy.scaler(),
            is_overdue: status.condition("ProgressDeadlineExceeded").is_some(),
            obstacles: status.refusal(spec.replicas).into_iter().collect(),
        })
    }

    /// Whether it asks for `replicas`, or for more because the member has raised our order.
    pub fn meets(&self, replicas: i32) -> bool {
        self.wanted == replicas || (self.ordered == Some(replicas) && self.wanted > replicas)
    }

    pub fn runs(&self, template: &str) -> bool {
        self.observed && self.template == template
    }

    pub fn has_rolled_out(&self, template: &str) -> bool {
        let Counters {
            replicas,
            updated_replicas,
            available_replicas,
            ..
        } = self.counters;
        self.runs(template) && [replicas, updated_replicas, available_replicas] == [self.wanted; 3]
    }

    /// Whether a pod of `template` is available.
    pub fn proves(&self, template: &str) -> bool {
        let Counters {
            replicas,
            updated_replicas,
            available_replicas,
            ..
        } = self.counters;
        self.runs(template) && available_replicas > replicas - updated_replicas
    }

    /// Replicas of another template are not up to date, whatever the member says.
    pub fn counters_for(&self, template: &str) -> Counters {
        let updated_replicas = if self.template == template {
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

/// Whether `copy` was the member's own, and nothing has been applied to it yet.
pub fn is_newly_adopted(copy: &Child) -> bool {
    copy.is_adopted() && copy.meta.annotation(TEMPLATE_HASH).is_none()
}

/// The API counts in signed integers, and plans in unsigned ones.
pub fn count(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

/// The reverse of [`count`].
pub fn signed(count: u32) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

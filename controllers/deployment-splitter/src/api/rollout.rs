//! `spec.rollout` and `status.rollout` of a DeploymentSplit.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::overrides::MemberSelector;

/// Takes each change through the members in waves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Rollout {
    /// A member is in the first wave that picks it, or else in one more wave after these. Omitted: one member at a
    /// time, by name.
    pub waves: Option<Vec<Wave>>,
    /// How long a wave must stay available before the next wave starts, such as 10m. Defaults to 1m.
    pub soak: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Wave {
    /// The members of the wave.
    pub targets: Vec<MemberSelector>,
}

/// How far the present revision has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutState {
    /// The revision that is being rolled out.
    pub revision: String,
    /// The last revision that was available in every member. The later waves keep it.
    pub last_good_revision: Option<String>,
    /// The last wave that has been started, counted from 1. Absent if the revision goes to every member.
    pub wave: Option<i32>,
    /// Since when the waves so far have been available.
    pub soaking_since: Option<Timestamp>,
    /// What has stopped the rollout.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Failure {
    /// The member in which the revision has failed.
    pub target: String,
    /// How it has failed.
    pub message: String,
}

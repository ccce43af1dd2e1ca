//! The status of a ScyllaDBMonitoring.

use quintet::{
    controller::conditions::{Conclusion, Condition},
    outcome::Error,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The state of the stack.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Available, Progressing and Degraded, in all and for each component, as well as Ready and ServicesMatched.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

impl quintet::controller::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        if !conclusion.conditions.is_empty() {
            self.observed_generation = Some(conclusion.generation);
            conclusion.set_reported(&mut self.conditions);
        } else if !conclusion.outcome.as_ref().is_err_and(Error::is_contested) {
            // The reconcile failed before it reached either component. A contested stack is the
            // exception: the other controller writes these fields, and the two would fight.
            self.observed_generation = Some(conclusion.generation);
            for (name, status) in [
                ("Available", None),
                ("Progressing", Some(false)),
                ("Degraded", Some(true)),
            ] {
                conclusion.set(&mut self.conditions, &conclusion.condition(name, status));
            }
        }
        conclusion.set_kstatus(&mut self.conditions);
    }
}

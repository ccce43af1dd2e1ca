//! The record of a workload's sleeps in the status. Its numbers are whole, so that each reads back
//! exactly as it was written.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The present sleep.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sleep {
    /// When the workload went to zero replicas.
    pub since: Timestamp,
    /// The CPU that its pods requested together.
    pub cpu_millicores: i64,
    /// The memory that its pods requested together.
    pub memory_mebibytes: i64,
}

/// The sum of some sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Savings {
    /// How long they lasted.
    pub asleep_seconds: i64,
    /// How many of them have ended.
    pub wake_ups: i64,
    /// Each sleep's length, times the CPU that the pods would have requested.
    pub cpu_millicore_seconds: i64,
    /// Each sleep's length, times the memory that the pods would have requested.
    pub memory_mebibyte_seconds: i64,
}

impl Savings {
    #[expect(clippy::cast_precision_loss, reason = "a figure for people")]
    pub fn cpu_core_seconds(self) -> f64 {
        self.cpu_millicore_seconds as f64 / 1000.0
    }

    #[expect(clippy::cast_precision_loss, reason = "a figure for people")]
    pub fn memory_byte_seconds(self) -> f64 {
        self.memory_mebibyte_seconds as f64 * f64::from(1 << 20)
    }
}

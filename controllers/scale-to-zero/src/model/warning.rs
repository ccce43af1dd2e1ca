//! The findings that make up the condition `Warning`.

use crate::api::Reason;

/// A problem that stops nothing, but may cost requests or sleep.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub reason: Reason,
    pub message: String,
}

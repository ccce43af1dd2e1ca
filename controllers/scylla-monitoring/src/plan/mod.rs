//! The controller's decisions, as pure functions.
//!
//! | Module | Decides |
//! |---|---|
//! | `children` | The objects that follow from the spec |
//! | `dashboards`, `rules`, `promql` | The dashboards, and the alerting and recording rules |
//! | `certificates`, `private_key`, `password` | When a credential is issued, and how |
//! | `prune` | Which children are deleted |
//! | `adoption` | Which objects are taken over, and what a delete does to them |
//! | `conflict` | Whether another controller is writing the stack |
//! | `health` | The conditions |

pub mod adoption;
pub mod certificates;
pub mod children;
pub mod conflict;
mod dashboards;
#[cfg(test)]
mod fixtures;
pub mod health;
pub mod password;
mod private_key;
mod promql;
pub mod prune;
mod rules;

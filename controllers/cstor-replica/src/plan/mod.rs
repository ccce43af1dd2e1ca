//! The controller's decisions, as pure functions.
//!
//! | File | Decides |
//! |---|---|
//! | `claims` | Whose a dataset is |
//! | `step` | The next step towards a replica's spec |
//! | `deletion` | Whether a deleted replica's volume may be destroyed, and how |
//! | `upgrade` | The next step towards `versionDetails.desired` |
//! | `status` | What a replica's status says |
//! | `pool_check` | Whether the controller may work on the engine's pool at all |
//! | `pool_status` | What the pool's status says, and whether the pool is read-only |

pub mod claims;
pub mod deletion;
#[cfg(test)]
mod fixtures;
pub mod pool_check;
pub mod pool_status;
pub mod status;
pub mod step;
pub mod upgrade;

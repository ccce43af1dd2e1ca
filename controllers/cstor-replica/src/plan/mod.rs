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
//! | `pool_conditions` | What an instance's conditions say |
//! | `pool_lifecycle` | Whether the pool is created or destroyed |
//! | `disks` | The next disk to add or to replace |
//! | `transfer` | The next step of a backup or a restore |
//! | `export` | What an export reads |
//! | `restart` | Whether the pool's pod can restart without an outage |

pub mod claims;
pub mod deletion;
pub mod disks;
pub mod export;
#[cfg(test)]
mod fixtures;
pub mod pool_check;
pub mod pool_conditions;
pub mod pool_lifecycle;
pub mod pool_status;
pub mod restart;
pub mod status;
pub mod step;
pub mod transfer;
pub mod upgrade;

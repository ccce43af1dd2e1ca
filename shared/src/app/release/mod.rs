//! Release: finalizing objects without deleting them, because no controller will manage them any
//! longer.
//!
//! The reconcilers do the finalizing, for the namespaces that [`crate::controller::Releasing`]
//! covers. This module decides which namespaces those are, and waits until the work is done.
//!
//! | File | Holds |
//! |---|---|
//! | `mode` | Which kind of release a process does |
//! | `command` | The `release` command, which works in a stopped controller's place |
//! | `in_place` | The release by a running controller that is removed, or loses a namespace |
//! | `deployment` | What the controller's own Deployment says about that |
//! | `checks` | What is left to release |
//! | `rbac_finalizer`, `rbac_group` | The finalizer that keeps the controller's RBAC until the end |

mod checks;
mod command;
mod deployment;
mod in_place;
mod mode;
mod rbac_finalizer;
mod rbac_group;

pub(super) use checks::unreleased;
pub(super) use command::ReleaseCommand;
pub use command::ReleaseFlags;
pub(super) use mode::{Mode, Release};

//! How a reconcile ends: with [`Done`], or with an [`Error`] that says what should happen next.

mod done;
mod error;
mod reason;

pub use done::{Completion, Done};
pub use error::{Error, Next, Result};
pub use reason::{AnyReason, CommonReason, ReasonEnum};

pub(crate) use error::{root_cause, truncate};

/// The result of one reconcile.
pub type Outcome = Result<Done>;

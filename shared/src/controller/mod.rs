//! What is the same in every reconcile: the workers, finalizers, status and Events.
//!
//! A controller of a resource with a spec and a status implements [`Controller`]. Anything else
//! that works on the keys of a queue implements [`Reconciler`].

pub mod conditions;
mod events;
mod object;
mod releasing;
mod resource;
mod run_loop;
mod status_schema;
mod unsaved_status;

pub use events::Events;
pub use object::{Object, Spec, Status};
pub use releasing::Releasing;
pub use resource::{Controller, Report};
pub use run_loop::Reconciler;

pub(crate) use resource::ResourceReconciler;
pub(crate) use run_loop::RunLoop;

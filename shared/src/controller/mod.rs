pub mod conditions;
mod events;
pub(crate) mod resource;
pub(crate) mod run_loop;
pub(crate) mod status_schema;
pub(crate) mod unsaved_status;

pub use crate::app::release::Releasing;
pub use events::Events;
pub use resource::{Controller, Object, Spec, Status};
pub use run_loop::Reconciler;

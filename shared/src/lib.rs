//! What Quintet's controllers have in common. Each has one shape:
//!
//! ```text
//! watch -> cache -> queue of keys -> read -> plan (pure) -> write -> status
//! ```
//!
//! A controller makes an [`App`], starts a [`Cache`] for each kind that it reads and [`Children`]
//! for each kind that it writes, points their changes at a [`Queue`], and implements
//! [`Controller`] (or [`Reconciler`], if its objects have no status of ours).

mod access;
mod admin;
mod app;
mod authors;
mod cache;
mod children;
mod cluster;
mod command;
pub mod conditions;
pub mod crd;
mod events;
mod flags;
pub mod json;
pub mod kinds;
mod labels;
mod leader;
mod managed;
mod metrics;
mod object;
mod object_metrics;
mod outcome;
mod pauses;
mod process_metrics;
mod queue;
mod readiness;
mod release;
mod run_loop;
mod status_schema;
mod telemetry;
mod transport;

pub use app::{App, accept, exit_code};
pub use authors::Authors;
pub use cache::{Cache, Change, Fill, Listing, News, Projection, Referenced, Scope, Watch};
pub use children::{Child, Children, Manager, Slot};
pub use cluster::Cluster;
pub use command::{once_listed, parse_key, print};
pub use events::Events;
pub use flags::{ClusterFlags, Flags, parse_duration, parse_name};
pub use labels::{Labels, PackedLabels};
pub use managed::{Controller, Object, Spec, Status};
pub use object::{Key, Kind, Meta, Owner};
pub use object_metrics::{ObjectMetric, on_scrape};
pub use outcome::{Done, Error, Next, Outcome, Result};
pub use queue::{Priority, Queue};
pub use run_loop::Reconciler;

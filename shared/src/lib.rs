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
mod credentials;
mod events;
mod flags;
mod hash;
pub mod json;
pub mod kinds;
pub mod kubeconfig;
mod labels;
mod leader;
mod listener;
mod managed;
mod metrics;
mod object;
mod object_metrics;
mod outcome;
mod parse;
mod pauses;
mod process_metrics;
pub mod prometheus;
mod queue;
mod readiness;
mod release;
mod run_loop;
mod shutdown;
mod status_schema;
mod telemetry;
mod time;
pub mod tls;
mod transport;
mod unsaved;
mod work;

pub use app::App;
pub use authors::{Authors, SignedMeta};
pub use cache::{Cache, Change, Fill, Listing, News, Projection, Referenced, Scope, Watch};
pub use children::{Child, Children, Manager, Scaler, Slot};
pub use cluster::Cluster;
pub use command::{exit_code, once_listed, parse_arguments, parse_key, print};
pub use events::Events;
pub use flags::{ClusterFlags, Flags, ScopeFlags};
pub use hash::sha256;
pub use labels::{Labels, PackedLabels};
pub use listener::{accept, bind, listen};
pub use managed::{Controller, Object, Spec, Status};
pub use object::{Key, Kind, Meta, MetaOnly, Owner};
pub use object_metrics::{ObjectMetric, on_scrape};
pub use outcome::{Done, Error, Next, Outcome, Result};
pub use parse::{
    parse_bool, parse_duration, parse_host, parse_list, parse_name, parse_quantity, parse_url,
};
pub use queue::{Priority, Queue};
pub use release::{ReleaseFlags, Releasing};
pub use run_loop::Reconciler;
pub use time::elapsed;

//! What Quintet's controllers have in common. Every controller has one shape:
//!
//! ```text
//! watch -> cache -> queue of keys -> reconcile: read -> plan (pure) -> apply -> status
//! ```
//!
//! Start reading at [`app::App`]. A controller makes an `App`, starts a [`cache::Cache`] for each
//! kind that it reads and [`children::Children`] for each kind that it writes, points their changes
//! at a [`queue::Queue`], and implements [`controller::Controller`].
//!
//! A module imports only the modules above it in this table:
//!
//! | Module | Holds |
//! |---|---|
//! | [`parse`] | Readers for the values that people type |
//! | [`outcome`] | How a reconcile ends: results, errors and reasons |
//! | [`meta`] | Kinds, keys, metadata and JSON |
//! | [`net`] | Listeners, TLS and the HTTP client |
//! | [`telemetry`] | Logs, traces and metrics |
//! | [`client`] | Calls to API servers and to Prometheus |
//! | [`queue`] | The work queue |
//! | [`cache`] | Watches and their caches |
//! | [`children`] | Apply and prune, for the objects that a controller writes |
//! | [`controller`] | The workers, finalizers, status and Events |
//! | [`app`] | The process: flags, leader election, readiness, release and shutdown |

pub mod app;
pub mod cache;
pub mod children;
pub mod client;
pub mod controller;
pub mod meta;
pub mod net;
pub mod outcome;
pub mod parse;
pub mod queue;
pub mod telemetry;

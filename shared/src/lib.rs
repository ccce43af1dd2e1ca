//! What Quintet's controllers have in common.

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

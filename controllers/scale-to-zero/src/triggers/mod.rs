//! Polls triggers on workers of their own, so that a slow Prometheus never delays a wake-up.

mod options;
mod poller;
mod prometheus;
mod results;

pub use self::{options::Options, poller::poll, results::TriggerResults};

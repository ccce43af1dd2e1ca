//! The harness behind `make test`, `make e2e`, `make bench` and `make demo`.

mod api;
mod audit;
pub mod beside;
pub mod chart;
mod collector;
mod control_plane;
mod engine;
pub mod envoy;
mod fixtures;
mod kubelet;
mod link;
mod local;
mod member;
mod node;
mod operator;
mod program;
pub mod proxy;
pub mod scenarios;
mod seal;
mod traffic;
mod wait;

pub use api::{Api, condition, text};
pub use audit::{Audit, Write};
pub use collector::Collector;
pub use control_plane::{ControlPlane, loopback};
pub use engine::Engine;
pub use fixtures::{ThirdParty, kubeelasti_crd, upstream};
pub use link::Link;
pub use local::{Release, Replica};
pub use member::{Member, grant_to_hub, run_member};
pub use node::Node;
pub use operator::Operator;
pub use program::{Daemon, fetch, installed, last_words, run};
pub use seal::{is_sealed, sealed};
pub use traffic::Traffic;
pub use wait::eventually;

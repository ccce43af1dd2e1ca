//! What a real istiod makes of the controller's objects, and what a real Envoy then does.

mod calls;
mod config;
mod differential;
mod generated;
mod matching;
mod mesh;
mod process;
mod proxy;
mod savings;
mod tap;

pub use self::{calls::*, differential::*, savings::*};
use crate::runner::{Need, Test, UPSTREAM_FIXTURES, tests};

const ISTIOD: Need = Need::Optional("ISTIOD");
const ENVOY: Need = Need::Optional("ENVOY");

pub fn tests() -> Vec<Test> {
    let tests = tests![
        a_permissive_mesh_shrinks,
        a_strict_mesh_shrinks,
        online_boutique_shrinks.needs(Need::Optional("PUBLIC_MANIFESTS")),
        envoy_is_smaller_and_is_sent_less_among_2000_services.needs(ENVOY),
        envoy_keeps_mtls_on_first_calls_in_a_permissive_mesh.needs(ENVOY),
        envoy_keeps_mtls_on_first_calls_in_a_strict_mesh.needs(ENVOY),
        envoy_keeps_its_long_connections.needs(ENVOY),
        no_call_changes,
    ];
    tests
        .into_iter()
        .map(|test| test.sealed().needs(ISTIOD).needs(UPSTREAM_FIXTURES))
        .collect()
}

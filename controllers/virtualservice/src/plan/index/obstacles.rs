//! What keeps callers from being restricted: in the whole mesh, in one namespace, or in their own
//! pods.

use quintet::meta::Key;

use super::{overlap::Overlaps, view::View};
use crate::model::{
    config::lets_misses_through,
    host::{self, Import},
    own_hosts::OwnHosts,
    pod::DataPlane,
    proxy::{EnvoyFilter, UsersSidecar},
    snapshot::within,
};

/// The obstacles for every caller.
pub fn in_mesh(view: &View) -> Vec<String> {
    let View {
        settings,
        config,
        mesh,
        ..
    } = view;
    let mut obstacles = Vec::from_iter(view.revisions.unreadable.clone());
    if !view.revisions.export_alike() {
        obstacles.push(
            "the revisions of istiod disagree on rootNamespace or on a default exportTo".into(),
        );
    }
    if let Some(root) = config
        .root_namespace
        .as_ref()
        .filter(|root| **root != settings.root_namespace)
    {
        obstacles.push(format!(
            "the mesh's rootNamespace is {root}, but the controller's is {}",
            settings.root_namespace
        ));
    }
    if view
        .revisions
        .configs
        .values()
        .any(|config| config.sidecar_defaults.captures_nothing())
    {
        obstacles.push("the mesh's interceptionMode is NONE, so no first call can be made".into());
    }
    let own = &settings.own_service.namespace;
    if view.hidden.contains(own) {
        obstacles.push(format!(
            "discoverySelectors leave out the controller's namespace {own}"
        ));
    }
    if config.enable_auto_mtls == Some(false) {
        obstacles.push("a first call would have the mTLS that enableAutoMtls turns off".into());
    }
    if !view.revisions.discover_alike() {
        obstacles.push("the revisions of istiod have different discoverySelectors".into());
    }
    for (key, policy) in within(&mesh.peer_authentications, &settings.root_namespace) {
        if policy.selector.is_empty() && policy.disables_mtls {
            obstacles.push(format!(
                "the mesh-wide PeerAuthentication {key} turns off the mTLS that a first call would use"
            ));
        }
    }
    obstacles
}

/// The obstacles for the callers of `namespace`, whose Sidecars would shadow `inherited`.
pub fn in_namespace(
    view: &View,
    namespace: &str,
    inherited: Option<(&Key, &UsersSidecar)>,
) -> Vec<String> {
    let mut obstacles = Vec::new();
    let (source, policy) =
        match inherited.and_then(|(key, sidecar)| Some((key, sidecar.outbound_policy()?))) {
            Some((key, policy)) => (format!("Sidecar {key}"), policy),
            None => ("the mesh".into(), &view.config.outbound_traffic_policy),
        };
    if !lets_misses_through(policy) {
        obstacles.push(format!(
            "{source} has the outbound policy REGISTRY_ONLY, which blocks a first call"
        ));
    }
    if let Some((key, _)) = inherited.filter(|(_, sidecar)| sidecar.diverts_misses()) {
        obstacles.push(format!(
            "Sidecar {key} sets egressProxy, bind or captureMode, which diverts a first call"
        ));
    }
    if let Some((
        key,
        UsersSidecar {
            revision: Some(revision),
            ..
        },
    )) = inherited
        && view
            .revisions
            .configs
            .keys()
            .any(|other| *other != **revision)
    {
        obstacles.push(format!(
            "Sidecar {key} is only for revision {revision}, and the controller's copy of it would be for all"
        ));
    }
    // A rule in the caller's namespace outranks the controller's.
    let log_host = view.full_name(&view.settings.own_service);
    let encrypting = view.destination_rules().find(|(key, pattern, rule)| {
        key.namespace == namespace && rule.breaks_plaintext && host::covers(pattern, &log_host)
    });
    if let Some((key, ..)) = encrypting {
        obstacles.push(format!(
            "DestinationRule {key} sets TLS for {log_host}, which has none, so no log can come"
        ));
    }
    obstacles
}

/// Why the objects of first calls cannot be exported to `namespace`, where every sidecar would see
/// them.
pub fn to_first_calls(view: &View, namespace: &str) -> Vec<String> {
    let own_namespace = &view.settings.own_service.namespace;
    let hosts = OwnHosts::new(view.settings);
    let mut obstacles = Vec::new();
    // The routes of first calls lead to any address.
    for (key, sidecar) in view.users_sidecars(namespace) {
        let imports = sidecar.catch_all(namespace);
        if sidecar.selector.is_empty()
            || !host::is_imported(imports.iter(), own_namespace, &hosts.ports())
        {
            continue;
        }
        let policy = sidecar
            .outbound_policy()
            .unwrap_or(&view.config.outbound_traffic_policy);
        if !lets_misses_through(policy) || sidecar.diverts_misses() {
            obstacles.push(format!(
                "the routes of first calls would open the REGISTRY_ONLY or bypass the egress of Sidecar {key}"
            ));
        } else if imports != [Import::all_of("*")] && !sidecar.is_recommended {
            obstacles.push(format!(
                "the routes of first calls would reach what Sidecar {key} leaves out"
            ));
        }
    }
    for (key, pattern, _) in view.destination_rules() {
        if key.namespace == namespace && host::covers(&pattern, &hosts.http()) {
            obstacles.push(format!(
                "DestinationRule {key} would override the mTLS of first calls"
            ));
        }
    }
    for (key, filter) in &view.mesh.envoy_filters {
        if matches!(
            **filter,
            EnvoyFilter::Users {
                patches_passthrough: true,
                ..
            }
        ) && view.reach(key).includes(namespace)
        {
            obstacles.push(format!(
                "EnvoyFilter {key} patches allow_any, which the routes of first calls would bypass"
            ));
        }
    }
    obstacles
}

/// Why what the member at `position` selects could never learn, or would ignore a Sidecar.
pub fn in_pods(
    view: &View,
    namespace: &str,
    overlaps: &Overlaps,
    position: usize,
) -> Option<String> {
    let selector = &overlaps.members[position].candidate.selector;
    if let Some(entry) = view.workload_entry_of(namespace, selector) {
        return Some(format!(
            "it selects WorkloadEntry {entry}, and only a pod's log is believed"
        ));
    }
    let planes: Vec<DataPlane> = overlaps.pods(position).map(|pod| pod.data_plane).collect();
    let obstacle = if planes.contains(&DataPlane::ProxylessGrpc) {
        "a proxyless gRPC client obeys a Sidecar, but sends no access log"
    } else if planes.contains(&DataPlane::Uncaptured) {
        "a pod has the interceptionMode NONE, and so can make no first call"
    } else if !planes.is_empty() && !planes.contains(&DataPlane::Usual) {
        "its pods are ambient or gateways, which ignore a Sidecar"
    } else {
        return None;
    };
    Some(obstacle.into())
}

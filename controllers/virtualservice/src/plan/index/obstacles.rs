//! What keeps callers from being restricted: in the whole mesh, in one namespace, or in their own
//! pods.

use quintet::meta::Key;

use super::{view::View, wildcard};
use crate::model::{
    config::lets_misses_through,
    host::{self, Import},
    pod::DataPlane,
    policy::Target,
    proxy::UsersSidecar,
    service::Service,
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
    if settings.first_call.is_none() {
        obstacles.push("the controller has no --first-call".into());
        return obstacles;
    }
    let is_mtls = settings.is_mtls();
    if is_mtls && settings.istio_namespaces().contains(&&**own) {
        obstacles.push(format!(
            "--first-call=mtls needs the controller in a namespace other than Istio's {own}"
        ));
    }
    if is_mtls && config.enable_auto_mtls == Some(false) {
        obstacles.push("--first-call=mtls would add the mTLS that enableAutoMtls turns off".into());
    }
    if is_mtls && !view.revisions.discover_alike() {
        obstacles
            .push("--first-call=mtls needs the same discoverySelectors in every revision".into());
    }
    for (kind, policies) in [
        ("PeerAuthentication", &mesh.peer_authentications),
        ("AuthorizationPolicy", &mesh.authorization_policies),
    ] {
        let wide = within(policies, &settings.root_namespace)
            .iter()
            .filter(|(_, policy)| policy.target == Target::Namespace);
        obstacles.extend(wide.filter_map(|(key, policy)| {
            Some(format!(
                "the mesh-wide {kind} {key} {}",
                policy.refusal(is_mtls)?
            ))
        }));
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

/// Why the wildcard cannot be exported to `namespace`, where every sidecar would see it.
pub fn to_wildcard(view: &View, namespace: &str) -> Vec<String> {
    let own_namespace = &view.settings.own_service.namespace;
    let wildcard = wildcard::host(view.settings);
    let mut obstacles = Vec::new();
    if namespace == own_namespace {
        obstacles.push("--first-call=mtls cannot serve the controller's own namespace".into());
    }
    // The wildcard's routes lead to any address.
    for (key, sidecar) in view
        .users_sidecars(namespace)
        .filter(|(_, sidecar)| !sidecar.selector.is_empty())
    {
        let imports = sidecar.catch_all(namespace);
        let is_locked = !lets_misses_through(
            sidecar
                .outbound_policy()
                .unwrap_or(&view.config.outbound_traffic_policy),
        );
        if is_locked || sidecar.diverts_misses() {
            obstacles.push(format!(
                "the wildcard would open the REGISTRY_ONLY or bypass the egress of Sidecar {key}"
            ));
        } else if imports != [Import::all_of("*")]
            && host::is_imported(imports.iter(), own_namespace, &wildcard)
        {
            obstacles.push(format!(
                "the wildcard would reach what Sidecar {key} leaves out"
            ));
        }
    }
    let mut rules = view.destination_rules();
    if let Some((key, ..)) = rules
        .find(|(key, pattern, _)| key.namespace == namespace && host::covers(pattern, &wildcard))
    {
        obstacles.push(format!(
            "DestinationRule {key} would override the wildcard's mTLS"
        ));
    }
    obstacles
}

/// Why what a Service selects could never learn, or would ignore a Sidecar.
pub fn in_workload(view: &View, key: &Key, service: &Service) -> Option<String> {
    if let Some(entry) = view.workload_entry_of(key, service) {
        return Some(format!(
            "it selects WorkloadEntry {entry}, and only a pod's log is believed"
        ));
    }
    let planes: Vec<DataPlane> = view
        .pods_of(key, service)
        .map(|pod| pod.data_plane)
        .collect();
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

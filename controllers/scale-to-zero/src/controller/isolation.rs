//! Workloads that a `NetworkPolicy` isolates: the resolver must be able to judge their clients, and
//! must itself be admitted to their pods.

use k8s_openapi::api::core::v1::PodSpec;
use quintet::{
    app::App,
    cache::{Cache, Projection, Scope},
    children::{Children, Ownership},
    meta::{Meta, kinds},
    queue::Queue,
};
use serde::Deserialize;

use crate::{
    api::{
        CachedElastiService,
        kinds::NETWORK_POLICY,
        names::{NAME, RESOLVER_LABELS},
    },
    model::network_policy::Policy,
};

/// The containers in which meshes take a pod's connections, and pass them on from a local address.
const SIDECARS: [&str; 5] = [
    "istio-proxy",
    "linkerd-proxy",
    "kuma-sidecar",
    "consul-dataplane",
    "envoy-sidecar",
];

/// What the controller watches and writes for the sake of `NetworkPolicies`.
pub struct Isolation {
    pub policies: Cache<Policy>,
    /// The policies that admit the resolver.
    pub children: Children,
    pub resolver_pods: Cache<ResolverPod>,
    pub resolver_namespace: String,
    pub scope: Scope,
}

impl Isolation {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<CachedElastiService>) -> Self {
        let policies: Cache<Policy> = app.cache(app.watch(NETWORK_POLICY));
        let all = objects.clone();
        policies.enqueue(queue, move |change| {
            let matters = change.sides().any(|policy| policy.isolated.is_some());
            if matters {
                all.keys(Some(&change.key.namespace))
            } else {
                Vec::new()
            }
        });

        let selector = RESOLVER_LABELS
            .map(|(name, value)| format!("{name}={value}"))
            .join(",");
        let resolver_pods: Cache<ResolverPod> =
            app.cache(app.watch_own(kinds::POD).labelled(selector));
        let all = objects.clone();
        resolver_pods.enqueue(queue, move |change| {
            if change.sides().any(|pod| pod.sidecar.is_some()) {
                all.keys(None)
            } else {
                Vec::new()
            }
        });

        // Their owner reference is to the user's policy, so they cannot have one to the ElastiService as well.
        let children = app.children(
            app.watch(NETWORK_POLICY),
            Ownership::by_instance_label(NAME, &app.instance),
            queue,
        );
        Self {
            policies,
            children,
            resolver_pods,
            resolver_namespace: app.namespace.clone(),
            scope: app.scope.clone(),
        }
    }
}

/// Whether a resolver sees its clients' addresses.
#[derive(PartialEq, Deserialize)]
#[serde(from = "RawPod")]
pub struct ResolverPod {
    /// The container that hides them.
    pub sidecar: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawPod {
    metadata: Meta,
    spec: PodSpec,
}

impl Projection for ResolverPod {}

impl From<RawPod> for ResolverPod {
    fn from(RawPod { metadata, spec }: RawPod) -> Self {
        if metadata.annotation("sidecar.istio.io/interceptionMode") == Some("TPROXY") {
            return Self { sidecar: None };
        }
        let mut containers = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        Self {
            sidecar: containers
                .find(|it| SIDECARS.contains(&it.name.as_str()))
                .map(|it| it.name.clone()),
        }
    }
}

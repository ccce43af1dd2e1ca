//! The names that the controller writes into objects, or looks for in them.

/// The field manager of KubeElasti's writes, which is the name of its binary.
pub const KUBEELASTI: &str = "manager";

pub const NAME: &str = "scale-to-zero";

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

/// That label's value on our slices.
pub const MANAGED_BY_CONTROLLER: &str = "scale-to-zero.quintet.dev";

/// Its value on those that Kubernetes keeps for a Service with a selector.
pub const MANAGED_BY_KUBERNETES: &str = "endpointslice-controller.k8s.io";

/// The annotation of our slices that holds their [`Phase`].
pub const PHASE_ANNOTATION: &str = "quintet.dev/phase";

/// The label with its own name that Kubernetes gives each namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// No pod has this label.
pub const WITHHELD: &str = "quintet.dev/pods-withheld";

/// The labels that the chart gives to the resolver's pods.
pub const RESOLVER_LABELS: [(&str, &str); 2] = [
    ("app.kubernetes.io/name", NAME),
    ("app.kubernetes.io/component", "resolver"),
];

//! The names that the controller writes into objects, or looks for in them.

/// The controller's name, which is also its field manager.
pub const NAME: &str = "scale-to-zero";
/// The field manager of KubeElasti's writes, which is the name of its binary.
pub const KUBEELASTI: &str = "manager";
/// The finalizer of ElastiServices. It is KubeElasti's.
pub const FINALIZER: &str = "elasti.truefoundry.com/finalizer";
/// The type of the condition that reports problems which stop nothing.
pub const WARNING_CONDITION: &str = "Warning";

/// The label that names an EndpointSlice's Service.
pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
/// The label that names an EndpointSlice's manager.
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// That label's value on the controller's slices.
pub const MANAGED_BY_CONTROLLER: &str = "scale-to-zero.quintet.dev";
/// Its value on the slices that Kubernetes keeps for a Service with a selector.
pub const MANAGED_BY_KUBERNETES: &str = "endpointslice-controller.k8s.io";
/// Its value on the slices that Kubernetes copies from an Endpoints object.
pub const MANAGED_BY_MIRRORING: &str = "endpointslicemirroring-controller.k8s.io";
/// The annotation of the controller's slices that tells the resolvers the Service's phase.
pub const PHASE_ANNOTATION: &str = "quintet.dev/phase";
/// The annotation of the controller's slices that tells the resolvers how far a wake-up has come.
pub const PROGRESS_ANNOTATION: &str = "quintet.dev/progress";
/// The annotation of the controller's slices with the replicas that the workload had before it
/// slept.
pub const AWAKE_REPLICAS_ANNOTATION: &str = "quintet.dev/awake-replicas";

/// The label with its own name that Kubernetes gives each namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// A label that no pod has. As a key in a Service's selector, it takes all pods out of that
/// Service.
pub const WITHHELD: &str = "quintet.dev/pods-withheld";
/// The label in which a chart names its application.
pub const APP_NAME_LABEL: &str = "app.kubernetes.io/name";
/// The labels that the chart gives to the resolver's pods.
pub const RESOLVER_LABELS: [(&str, &str); 2] = [
    (APP_NAME_LABEL, NAME),
    ("app.kubernetes.io/component", "resolver"),
];

/// The annotations of KEDA's ScaledObjects.
pub mod keda {
    /// Stops KEDA from scaling.
    pub const PAUSED: &str = "autoscaling.keda.sh/paused";
    /// Makes KEDA hold the workload at this many replicas.
    pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
    /// Makes KEDA scale between one replica and its maximum. Versions before 2.18 ignore it.
    pub const FORCE_ACTIVATION: &str = "autoscaling.keda.sh/force-activation";
    /// Marks a pause as the controller's, and names the ElastiService.
    pub const PAUSED_FOR: &str = "quintet.dev/paused-for";
    /// Marks a forced activation as the controller's, and names the ElastiService.
    pub const ACTIVATED_FOR: &str = "quintet.dev/activated-for";
}

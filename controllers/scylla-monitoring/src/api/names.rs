//! The names of labels, annotations and the finalizer.

/// The controller's name, which is also its field manager.
pub const NAME: &str = "scylla-monitoring";
/// The finalizer that a ScyllaDBMonitoring has while it adopts children.
pub const FINALIZER: &str = "quintet.dev/adopting";

/// The label with the name of a child's ScyllaDBMonitoring.
pub const STACK_LABEL: &str = "scylla-operator.scylladb.com/scylladbmonitoring-name";
/// The label with a child's component: `prometheus` or `grafana`.
pub const COMPONENT_LABEL: &str = "scylla-operator.scylladb.com/controller-name";
/// The label that tells a ScyllaDB node's Service, `member`, from its cluster's, `identity`.
pub const SERVICE_TYPE_LABEL: &str = "scylla-operator.scylladb.com/scylla-service-type";
/// The annotation that scylla-operator puts on everything that it writes.
pub const OPERATOR_HASH: &str = "scylla-operator.scylladb.com/managed-hash";
/// The key of the CA certificates in a ConfigMap.
pub const CA_BUNDLE: &str = "ca-bundle.crt";

//! The names of annotations, labels and children, and the format of the access log.

use quintet::meta::Key;

/// The controller's name, which is also its field manager.
pub const NAME: &str = "virtualservice";
/// The annotation that makes a Service or a workload a caller, and a ServiceEntry or a route lazy.
pub const LAZY_XDS: &str = "lazy-xds";
/// The annotation that declares imports.
pub const DEPENDENCIES: &str = "quintet.dev/dependencies";
/// The annotation that declares imports by the labels of their Services.
pub const DEPENDENCY_SELECTOR: &str = "quintet.dev/dependency-selector";
/// The annotation on a Sidecar that `recommend` printed.
pub const RECOMMENDED: &str = "quintet.dev/recommended";
/// The label or annotation that names a revision of istiod.
pub const REVISION: &str = "istio.io/rev";
/// lazyxds' field manager, and the value of its label.
pub const LAZYXDS: &str = "lazyxds-manager";

/// The `logFormat` of the OpenTelemetry provider, which is all that a sidecar may report of a call.
/// The authority comes last, because the application can put anything in it.
pub const LOG_FORMAT: &str = "%ENVIRONMENT(POD_NAME)%.%ENVIRONMENT(POD_NAMESPACE)% \
    %DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT% %UPSTREAM_CLUSTER% %REQ(:AUTHORITY)%";

/// The path of a sidecar's probe of the controller, and the header that has `<pod>.<namespace>`.
pub const PROBE_PATH: &str = "/probe";
pub const PROBE_HEADER: &str = "x-pod";

const CHILD_PREFIX: &str = "lazyxds-";

/// The key of a caller's Sidecar and Telemetry, and of lazyxds' EnvoyFilter for the caller.
pub fn child_of(caller: &Key) -> Key {
    caller.sibling(format!("{CHILD_PREFIX}{}", caller.name))
}

/// The inverse of [`child_of`].
pub fn caller_of(child: &Key) -> Option<Key> {
    Some(child.sibling(child.name.strip_prefix(CHILD_PREFIX)?))
}

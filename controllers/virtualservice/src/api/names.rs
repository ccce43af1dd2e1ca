//! The names of annotations, labels and children, and the format of the access log.

use quintet::meta::Key;

/// The controller's name, which is also its field manager.
pub const NAME: &str = "virtualservice";
/// The annotation that makes a Service a caller, or a ServiceEntry lazy.
pub const LAZY_XDS: &str = "lazy-xds";
/// The annotation that declares imports.
pub const DEPENDENCIES: &str = "quintet.dev/dependencies";
/// The label or annotation that names a revision of istiod.
pub const REVISION: &str = "istio.io/rev";
/// lazyxds' field manager, and the value of its label.
pub const LAZYXDS: &str = "lazyxds-manager";

/// The `logFormat` of the OpenTelemetry provider, which is all that a sidecar may report of a call.
/// The authority comes last, because the application can put anything in it.
pub const LOG_FORMAT: &str = "%ENVIRONMENT(POD_NAME)%.%ENVIRONMENT(POD_NAMESPACE)% \
    %DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT% %UPSTREAM_CLUSTER% %REQ(:AUTHORITY)%";

const CHILD_PREFIX: &str = "lazyxds-";

/// The key of a caller's Sidecar and Telemetry, and of lazyxds' EnvoyFilter for the caller.
pub fn child_of(caller: &Key) -> Key {
    caller.sibling(format!("{CHILD_PREFIX}{}", caller.name))
}

/// The inverse of [`child_of`].
pub fn caller_of(child: &Key) -> Option<Key> {
    Some(child.sibling(child.name.strip_prefix(CHILD_PREFIX)?))
}

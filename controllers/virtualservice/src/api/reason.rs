//! The reasons of the controller's Events, warnings and errors.

use quintet::outcome::ReasonEnum;
use strum::IntoStaticStr;

/// Why a caller is as it is, or needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
pub enum Reason {
    /// The caller has a Sidecar that the controller wrote.
    Restricted,
    /// The caller's calls are learned, but the caller has no Sidecar of the controller's.
    Observing,

    /// `quintet.dev/paused` cannot be read.
    InvalidAnnotation,
    /// A declared dependency cannot be read.
    InvalidDependency,
    /// `lazy-xds` cannot be read.
    InvalidSpec,
    /// A user's Sidecar does not import the controller's Service.
    LogsCutOff,
    /// None of the caller's pods has sent a log for `--silence-after`.
    LogsSilent,
    /// A host under `.svc` that is no Service was called with mTLS.
    MistakenForService,
    /// A pod's revision has no usable log provider that leads to the controller.
    NoLogProvider,
    /// Prometheus did not give the caller's earlier calls.
    SeedingFailed,
    /// A Sidecar from `recommend` lacks an import that a safe first call needs.
    StaleSidecar,
    /// The CallRecord is full.
    TooManyCallees,
    /// A call to a Service that takes mTLS was passed through without it.
    UnencryptedCall,

    /// The first index of the mesh has not been built yet.
    #[strum(serialize = "NoSurvey")]
    NoIndex,
    /// A live read contradicts the index.
    #[strum(serialize = "StaleSurvey")]
    StaleIndex,
}

impl ReasonEnum for Reason {}

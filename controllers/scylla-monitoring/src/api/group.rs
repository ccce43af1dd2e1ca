//! The two API groups under which the same kind is offered.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use quintet::meta::Kind;

use super::spec::ScyllaDBMonitoring;

/// The API group that an installation serves.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Group {
    /// scylla-operator's own, for clusters where that does not run
    #[value(name = "scylla.scylladb.com")]
    Scylla,
    /// Runs beside scylla-operator
    #[value(name = "quintet.dev")]
    Quintet,
}

impl Group {
    /// The ScyllaDBMonitoring of this group.
    pub fn kind(self) -> Kind {
        let api_version = match self {
            Self::Scylla => "scylla.scylladb.com/v1alpha1",
            Self::Quintet => "quintet.dev/v1alpha1",
        };
        Kind::new(api_version, "ScyllaDBMonitoring", "scylladbmonitorings")
    }

    /// The CRD of [`Self::kind`].
    pub fn crd(self) -> CustomResourceDefinition {
        let mut crd = ScyllaDBMonitoring::crd();
        crd.metadata.name = Some(self.kind().resource());
        crd.spec.group = self.kind().group().into();
        crd
    }
}

//! The kinds that the common crate does not name.

use quintet::meta::Kind;

pub const ELASTI_SERVICE: Kind = Kind::new(
    "elasti.truefoundry.com/v1alpha1",
    "ElastiService",
    "elastiservices",
);

pub const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");

pub const SCALED_OBJECT: Kind = Kind::new("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");

//! The kinds that describe a pool.

use quintet::meta::Kind;

/// The two APIs in which a pool is described.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PoolApi {
    /// CStorPoolInstance.
    Instance,
    /// CStorPool.
    Legacy,
}

impl PoolApi {
    pub fn kind(self) -> Kind {
        match self {
            Self::Instance => Kind::new(
                "cstor.openebs.io/v1",
                "CStorPoolInstance",
                "cstorpoolinstances",
            ),
            Self::Legacy => Kind::new("openebs.io/v1alpha1", "CStorPool", "cstorpools"),
        }
    }
}

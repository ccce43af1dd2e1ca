//! Reasons: the CamelCase words in conditions and Events that programs match on.

use std::fmt;

use strum::IntoStaticStr;

/// An enum whose variants are reasons. Each controller has one, beside [`CommonReason`].
///
/// Users see the variants' names, so to rename one is a breaking change.
pub trait ReasonEnum: Copy + Into<&'static str> {
    /// The reason as a condition or an Event stores it.
    fn name(self) -> &'static str {
        self.into()
    }
}

/// The reasons that the common crate gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum CommonReason {
    /// The reconcile had nothing to do.
    NothingToDo,
    /// The reconcile has written to its own object, and the next reconcile goes on from there.
    Requeued,
    /// The object has the annotation `quintet.dev/paused`.
    Paused,
    /// The spec cannot be used.
    InvalidSpec,
    /// An annotation's value cannot be read.
    InvalidAnnotation,
    /// A kubeconfig, or the credentials that it names, cannot be loaded.
    InvalidKubeconfig,
    /// Another writer keeps changing the same object.
    Contested,
    /// A child's name belongs to an object of someone else's.
    NameTaken,
    /// The cluster does not serve a kind that is needed.
    #[strum(serialize = "MissingCRD")]
    MissingCrd,
    /// An object does not decode.
    Unreadable,
    /// An object could not be turned into JSON.
    EncodingFailed,
    /// A cache has no complete list.
    CacheLoading,
    /// A cache does not yet show a write that the controller has made.
    CacheBehind,
    /// This replica's Lease may have run out.
    NotLeader,
    /// The API server gave no answer.
    ApiUnreachable,
    /// The API server's certificate is not trusted, or no token could be had.
    BadCredentials,
    /// The API server answered 401 or 403.
    Forbidden,
    /// The API server answered 409.
    Conflict,
    /// The API server answered 400 or 422.
    Rejected,
    /// The API server answered with any other error.
    ApiError,
    /// The reconcile panicked.
    Panicked,
    /// The reconcile ran out of time.
    TimedOut,
}

impl ReasonEnum for CommonReason {}

/// A variant of any [`ReasonEnum`]. It compares with one directly: `error.reason == Reason::X`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AnyReason(&'static str);

impl AnyReason {
    /// The reason as a condition or an Event stores it.
    pub fn name(self) -> &'static str {
        self.0
    }
}

impl<R: ReasonEnum> From<R> for AnyReason {
    fn from(reason: R) -> Self {
        Self(reason.name())
    }
}

impl<R: ReasonEnum> PartialEq<R> for AnyReason {
    fn eq(&self, other: &R) -> bool {
        self.0 == other.name()
    }
}

impl fmt::Display for AnyReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

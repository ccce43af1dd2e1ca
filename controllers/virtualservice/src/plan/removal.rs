//! What is deleted for a caller that has gone, or has opted out.

use quintet::outcome::{CommonReason, Error, Result};

use super::leftovers::{Deletion, Leftovers};

/// What is known of a key that the index does not list as a caller.
#[derive(Clone, Copy)]
pub struct FormerCaller<'a> {
    pub cause: Cause,
    pub has_record: bool,
    pub leftovers: &'a Leftovers,
    /// Whether the controller restricts callers. Until it does, lazyxds' objects stay in place.
    pub replaces_lazyxds: bool,
}

/// Why a Service or a workload is no caller.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// Its namespace is being released, which a pause does not hold up.
    Released,
    /// It has gone, or has opted out.
    Unmanaged { is_paused: bool },
}

/// What goes with the Sidecar, the Telemetry and the CallRecord.
#[derive(Debug, PartialEq)]
pub struct Removal {
    pub leftovers: Vec<Deletion>,
    /// Whether a live read must first show that the object is no caller. What was learned cannot
    /// be rebuilt, so a cache is not enough to delete it.
    pub needs_live_read: bool,
}

/// Plans the removal. Fails if the removal has to wait for the end of a pause.
pub fn plan(former: FormerCaller) -> Result<Removal> {
    let Cause::Unmanaged { is_paused } = former.cause else {
        return Ok(Removal {
            leftovers: Vec::new(),
            needs_live_read: false,
        });
    };
    let leftovers = if former.replaces_lazyxds {
        former.leftovers.deletions()
    } else {
        Vec::new()
    };
    let loses_learned_calls = former.has_record || !leftovers.is_empty();
    // The reconcile has to be retried: the index does not announce the end of a pause of an object
    // that is no caller.
    if loses_learned_calls && is_paused {
        return Err(Error::wait(CommonReason::Paused, "it is paused"));
    }
    Ok(Removal {
        leftovers,
        needs_live_read: loses_learned_calls,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        api::kinds::{ENVOY_FILTER, SIDECAR},
        model::proxy::{EnvoyFilter, Sidecar},
    };

    const OPTED_OUT: FormerCaller = FormerCaller {
        cause: Cause::Unmanaged { is_paused: false },
        has_record: true,
        leftovers: &Leftovers {
            sidecar: None,
            filter: None,
        },
        replaces_lazyxds: true,
    };

    fn of_lazyxds() -> Leftovers {
        Leftovers {
            sidecar: Some(Arc::new(Sidecar::Lazyxds {
                uid: "s".into(),
                hosts: Vec::new(),
            })),
            filter: Some(Arc::new(EnvoyFilter::Lazyxds { uid: "f".into() })),
        }
    }

    #[test]
    fn learned_calls_are_deleted_only_after_a_live_read() {
        let unrecorded = FormerCaller {
            has_record: false,
            ..OPTED_OUT
        };
        assert!(plan(OPTED_OUT).unwrap().needs_live_read);
        assert!(!plan(unrecorded).unwrap().needs_live_read);
        assert!(
            plan(FormerCaller {
                leftovers: &of_lazyxds(),
                ..unrecorded
            })
            .unwrap()
            .needs_live_read
        );
    }

    #[test]
    fn a_pause_keeps_the_record() {
        let paused = FormerCaller {
            cause: Cause::Unmanaged { is_paused: true },
            ..OPTED_OUT
        };
        assert_eq!(plan(paused).unwrap_err().reason, CommonReason::Paused);
        assert!(
            plan(FormerCaller {
                has_record: false,
                ..paused
            })
            .is_ok()
        );
    }

    #[test]
    fn lazyxds_objects_go_sidecar_first_and_only_once_they_are_replaced() {
        let former = FormerCaller {
            leftovers: &of_lazyxds(),
            ..OPTED_OUT
        };
        let kinds = |former| -> Vec<_> {
            let deletions = plan(former).unwrap().leftovers;
            deletions.iter().map(|deletion| deletion.kind).collect()
        };
        assert_eq!(kinds(former), [SIDECAR, ENVOY_FILTER]);
        assert_eq!(
            kinds(FormerCaller {
                replaces_lazyxds: false,
                ..former
            }),
            []
        );
    }

    #[test]
    fn a_release_needs_no_live_read_and_spares_lazyxds_objects() {
        let released = FormerCaller {
            cause: Cause::Released,
            leftovers: &of_lazyxds(),
            ..OPTED_OUT
        };
        assert_eq!(
            plan(released).unwrap(),
            Removal {
                leftovers: Vec::new(),
                needs_live_read: false
            }
        );
    }
}

//! The decisions in releasing a Service, which leaves the Service awake and reachable.

use std::time::Duration;

use quintet::{
    meta::{Key, Labels},
    outcome::Done,
};

use super::lifecycle::Scaling;
use crate::{
    api::{Mode, Reason, Spec, Status},
    model::{objects::Objects, route::Binding},
};

/// How long a release waits for a woken pod and for the resolvers' clients. Requests that are still
/// held then wait on the Service itself.
const RELEASE_TIMEOUT: Duration = Duration::from_mins(2);

/// What a deleted ElastiService must release: what its routes say that it `held`, or else what its
/// spec `claims`. For the same Service, the spec is the more recent.
pub fn binding_to_release(held: Option<Binding>, claims: Option<Binding>) -> Option<Binding> {
    match (held, claims) {
        (Some(held), Some(claims)) if held.service == claims.service => Some(claims),
        (held, claims) => held.or(claims),
    }
}

/// The `held` binding, if the ElastiService at `key` stopped naming its workload during a sleep.
/// `spec` is `None` if it does not decode.
pub fn former_sleeping_workload<'a>(
    key: &Key,
    held: Option<&'a Binding>,
    spec: Option<&Spec>,
    status: &Status,
) -> Option<&'a Binding> {
    let is_still_named = held?.workload.reference(key) == spec?.scale_target_ref.reference(key);
    if is_still_named || !status.is_in(Mode::Proxy) {
        return None;
    }
    held
}

/// The scaling that wakes the `former` workload, if that exists and still has no `replicas`.
pub fn wake_former(
    former: &Binding,
    replicas: Option<i32>,
    before_sleep: Option<i32>,
) -> Option<Scaling> {
    if replicas != Some(0) {
        return None;
    }
    Some(Scaling {
        replicas: former.awake_replicas.max(before_sleep.unwrap_or_default()),
        why: "it is no longer the target",
    })
}

/// The selector to give a Service whose endpoints the controller published, and which would
/// otherwise have none after the release. `has_children` is whether the ElastiService still has a
/// slice or a private Service.
pub fn selector_to_restore<'a>(
    spec: Option<&Spec>,
    objects: &'a Objects,
    has_children: bool,
) -> Option<&'a Labels> {
    if objects.service.as_ref()?.selector().is_some() {
        return None;
    }
    match objects.routes.first() {
        Some(route) if route.in_path => Some(&route.selector),
        // The routes go with the controller's namespace, if that is deleted first.
        None if has_children && spec.is_some_and(Spec::measures_traffic) => {
            objects.workload_selector().ok()
        }
        _ => None,
    }
}

/// How far a release has come.
#[derive(Clone, Copy)]
pub struct ReleaseProgress {
    /// The controller has managed the Service, the Service exists, and it has or will have pods.
    pub is_worth_waiting: bool,
    /// The resolvers are still listed in the Service's slices, for the clients that they have.
    pub is_draining: bool,
    /// The time that was given to release the whole namespace is up.
    pub is_overdue: bool,
    pub waited: Duration,
}

/// What the release still waits for, given the result of the `wake`. `None` once the slices and the
/// routes may be deleted.
pub fn pending(progress: ReleaseProgress, wake: Done) -> Option<Done> {
    let left = RELEASE_TIMEOUT.saturating_sub(progress.waited);
    if !progress.is_worth_waiting || progress.is_overdue || left.is_zero() {
        return None;
    }
    if !wake.ready {
        return Some(wake.requeue_after(left));
    }
    if !progress.is_draining {
        return None;
    }
    let draining = Done {
        requeue_after: wake.requeue_after,
        ..Done::pending(Reason::Releasing, "moving traffic off the resolver")
    };
    Some(draining.requeue_after(left))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::tests::spec,
        model::{
            objects::tests::{objects, service},
            route::{Route, tests::route},
        },
    };

    const BEGUN: ReleaseProgress = ReleaseProgress {
        is_worth_waiting: true,
        is_draining: false,
        is_overdue: false,
        waited: Duration::ZERO,
    };

    #[test]
    fn nothing_is_deleted_until_the_workload_is_awake_and_the_resolvers_are_drained() {
        let waking = Done::pending(Reason::Waking, "");
        let awake = Done::ready(Reason::Awake, "");
        assert_eq!(
            pending(BEGUN, waking.clone()),
            Some(waking.requeue_after(RELEASE_TIMEOUT))
        );
        let draining = ReleaseProgress {
            is_draining: true,
            ..BEGUN
        };
        assert_eq!(
            pending(draining, awake.clone()).unwrap().reason,
            Reason::Releasing
        );
        assert_eq!(pending(BEGUN, awake), None);
    }

    #[test]
    fn a_release_does_not_wait_for_ever_or_for_nothing() {
        for progress in [
            ReleaseProgress {
                waited: RELEASE_TIMEOUT,
                ..BEGUN
            },
            ReleaseProgress {
                is_overdue: true,
                ..BEGUN
            },
            ReleaseProgress {
                is_worth_waiting: false,
                ..BEGUN
            },
        ] {
            assert_eq!(pending(progress, Done::pending(Reason::Waking, "")), None);
        }
    }

    #[test]
    fn the_service_that_is_held_is_released_whatever_the_spec_names() {
        let held = route().binding;
        let other = Binding {
            service: "other".into(),
            ..held.clone()
        };
        let resized = Binding {
            awake_replicas: 3,
            ..held.clone()
        };
        assert_eq!(
            binding_to_release(Some(held.clone()), Some(other.clone())),
            Some(held.clone())
        );
        assert_eq!(
            binding_to_release(Some(held), Some(resized.clone())),
            Some(resized)
        );
        assert_eq!(binding_to_release(None, Some(other.clone())), Some(other));
    }

    #[test]
    fn only_a_service_whose_endpoints_the_controller_published_gets_a_selector() {
        let traffic = spec(json!({"triggers": [{"type": "traffic"}]}));
        let restores = |objects: Objects, has_children| {
            selector_to_restore(Some(&traffic), &objects, has_children).is_some()
        };
        let without_selector = |routes| Objects {
            service: Some(service(json!({}))),
            routes,
            ..objects()
        };
        let in_path = || {
            vec![Route {
                in_path: true,
                ..route()
            }]
        };
        assert!(restores(without_selector(in_path()), false));
        assert!(restores(without_selector(Vec::new()), true));
        assert!(!restores(without_selector(Vec::new()), false));
        assert!(!restores(without_selector(vec![route()]), true));
        assert!(!restores(
            Objects {
                routes: in_path(),
                ..objects()
            },
            true
        ));
    }

    #[test]
    fn a_workload_is_former_only_if_the_spec_named_another_during_its_sleep() {
        let held = route().binding;
        let same = spec(json!({}));
        let mut other = spec(json!({}));
        other.scale_target_ref.name = "other".into();
        let is_former = |spec, mode: Mode| {
            let status = Status {
                mode: Some(mode.name().into()),
                ..Status::default()
            };
            former_sleeping_workload(&route().owner, Some(&held), spec, &status).is_some()
        };
        assert!(is_former(Some(&other), Mode::Proxy));
        assert!(!is_former(Some(&other), Mode::Serve));
        assert!(!is_former(Some(&same), Mode::Proxy));
        assert!(!is_former(None, Mode::Proxy));
    }

    #[test]
    fn a_former_workload_is_woken_only_from_zero_and_gets_its_replicas_back() {
        let former = Binding {
            awake_replicas: 2,
            ..route().binding
        };
        let woken_to = |replicas, before_sleep| {
            wake_former(&former, replicas, before_sleep).map(|scaling| scaling.replicas)
        };
        assert_eq!(woken_to(Some(0), Some(5)), Some(5));
        assert_eq!(woken_to(Some(0), Some(1)), Some(2));
        assert_eq!(woken_to(Some(0), None), Some(2));
        assert_eq!(woken_to(Some(7), Some(5)), None);
        assert_eq!(woken_to(None, Some(5)), None);
    }
}

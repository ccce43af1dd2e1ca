//! Where the Service should lead: to the resolvers, to the pods, or to both while the nodes catch
//! up.

use std::time::{Duration, Instant};

use quintet::cache::Listing;

use super::{
    inputs::{Observed, PodState, Settings},
    lifecycle::Plan,
    resolver_status::ResolverStatus,
    slices::{PublishedSlices, ResolverSlices, WantedSlice, alias_slices, pod_slices},
};
use crate::model::{
    endpoints::{Phase, Progress, Slice},
    objects::Objects,
};

/// What the slices of a Service are planned from.
pub struct SliceInput<'a> {
    pub plan: &'a Plan,
    pub settings: &'a Settings,
    pub observed: &'a Observed,
    pub objects: &'a Objects,
    pub published: &'a PublishedSlices,
    pub resolvers: &'a ResolverStatus,
    /// The slices of the private Service.
    pub private_slices: &'a Listing<Slice>,
    /// A NetworkPolicy keeps the resolver out of the path.
    pub has_policy_obstacle: bool,
    /// The replicas that a wake-up restores.
    pub awake_replicas: Option<i32>,
    pub progress: Option<Progress>,
}

/// The slices that the Service should have, and what follows from writing them.
pub struct SlicePlan {
    /// The controller's other slices of the Service are deleted.
    pub slices: Vec<WantedSlice>,
    /// Endpoints that others left behind can be deleted without leaving a gap.
    pub delete_stale: bool,
    /// Traffic could bypass the resolver until now, so the time before does not count as idle.
    pub restarts_cooldown: bool,
    pub requeue_after: Option<Duration>,
    routing: Routing,
    can_hold: bool,
}

/// Since when the slices have led where they do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RoutingTimer {
    /// There are no slices, or the last write failed.
    #[default]
    Stopped,
    /// The slices give new clients to the resolvers, which can hold requests or cannot.
    Routed { can_hold: bool, since: Instant },
    /// The slices list the resolvers as terminating.
    Draining { since: Instant },
}

impl RoutingTimer {
    pub fn is_draining(self) -> bool {
        matches!(self, Self::Draining { .. })
    }

    /// The timer once `plan` has been written. It runs on if the plan changed nothing.
    pub fn after(self, plan: &SlicePlan, now: Instant) -> Self {
        if plan.slices.is_empty() {
            return Self::Stopped;
        }
        if plan.routing.resolvers == Some(ResolverUse::Terminating) {
            return Self::Draining {
                since: self.draining_since().unwrap_or(now),
            };
        }
        Self::Routed {
            can_hold: plan.can_hold,
            since: self.routed_since(plan.can_hold).unwrap_or(now),
        }
    }

    fn routed_since(self, can_hold_now: bool) -> Option<Instant> {
        match self {
            Self::Routed { can_hold, since } if can_hold == can_hold_now => Some(since),
            _ => None,
        }
    }

    fn draining_since(self) -> Option<Instant> {
        match self {
            Self::Draining { since } => Some(since),
            _ => None,
        }
    }
}

/// Plans the slices of one Service.
pub fn plan_slices(input: &SliceInput, timer: RoutingTimer, now: Instant) -> SlicePlan {
    let &SliceInput {
        plan,
        settings,
        objects,
        published,
        resolvers,
        ..
    } = input;
    let can_hold = input.observed.demand.can_hold;
    let settle_left =
        |since: Option<Instant>| settings.settle.saturating_sub(now - since.unwrap_or(now));
    let unsettled = settle_left(timer.routed_since(can_hold));
    let drain_left = settle_left(timer.draining_since());
    let resolvers_in_use =
        !published.resolvers.is_empty() && (resolvers.connected || !drain_left.is_zero());

    let mut routing = Routing::decide(RoutingInput {
        divert: plan.divert,
        in_path: settings.in_path,
        can_hold,
        pods_published: published.to_pods,
        resolvers_in_use,
        unsettled,
    });
    if input.has_policy_obstacle && !plan.divert {
        // Even with a `traffic` trigger, the resolver's ports must stop leading to the pods.
        routing.resolvers = resolvers_in_use.then_some(ResolverUse::Terminating);
    }

    let mut slices = Vec::new();
    if routing.to_pods {
        slices.extend(pod_slices(&objects.routes, input.private_slices));
    }
    if let Some(resolver_use) = routing.resolvers {
        slices.extend(resolver_slices(input, resolver_use));
    }

    if plan.divert {
        slices.extend(alias_slices(objects));
    }

    let has_frozen = !objects.frozen_endpoints.is_empty();
    let has_stale = has_frozen || objects.kubeelasti_slice.is_some();
    let restarts_cooldown =
        (published.to_pods && !routing.to_pods) || (routing.delete_stale && has_frozen);
    let mut waits = Vec::new();
    if routing.resolvers == Some(ResolverUse::Terminating)
        && !slices.is_empty()
        && !drain_left.is_zero()
    {
        waits.push(drain_left);
    }
    if restarts_cooldown {
        waits.push(settings.settle);
    } else if !unsettled.is_zero() && (published.to_pods || has_stale) {
        waits.push(unsettled);
    }
    SlicePlan {
        slices,
        delete_stale: routing.delete_stale,
        restarts_cooldown,
        requeue_after: waits.into_iter().min(),
        routing,
        can_hold,
    }
}

fn resolver_slices(input: &SliceInput, resolver_use: ResolverUse) -> Vec<WantedSlice> {
    let &SliceInput {
        plan, resolvers, ..
    } = input;
    let has_pods = input.observed.pods == PodState::Ready;
    let (mut ready, mut terminating) = resolvers.ready_and_terminating(input.published, has_pods);
    let mut phase = plan.phase;
    if resolver_use == ResolverUse::Terminating {
        terminating.splice(..0, ready.drain(..));
        phase = Phase::Leaving;
    }
    let slices = ResolverSlices {
        routes: &resolvers.routes,
        ready: &ready,
        terminating: &terminating,
        phase,
        awake_replicas: if plan.divert {
            input.awake_replicas
        } else {
            None
        },
        progress: input.progress.as_ref(),
        ingress_port: input.objects.ingress_port.as_deref(),
    };
    slices.build()
}

/// Where the Service should lead.
#[derive(Debug, PartialEq)]
struct Routing {
    resolvers: Option<ResolverUse>,
    /// A Service with no selector has only the endpoints that the controller publishes.
    to_pods: bool,
    delete_stale: bool,
}

/// How the resolvers are listed in a slice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ResolverUse {
    Ready,
    /// The resolvers get no new clients. Cilium would reset the connections of an endpoint that is
    /// not listed at all.
    Terminating,
}

#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
struct RoutingInput {
    divert: bool,
    in_path: bool,
    can_hold: bool,
    pods_published: bool,
    /// The resolvers are in a slice, and have clients or may yet get a client from a node that
    /// lags.
    resolvers_in_use: bool,
    /// How much longer the nodes need for the last change in where the Service leads.
    unsettled: Duration,
}

impl Routing {
    fn decide(input: RoutingInput) -> Self {
        let RoutingInput {
            divert,
            in_path,
            can_hold,
            pods_published,
            resolvers_in_use,
            unsettled,
        } = input;
        if !divert && !in_path {
            return Self {
                resolvers: resolvers_in_use.then_some(ResolverUse::Terminating),
                to_pods: false,
                delete_stale: true,
            };
        }
        let settled = unsettled.is_zero();
        let to_pods = if can_hold {
            pods_published && !settled
        } else {
            in_path || pods_published
        };
        Self {
            resolvers: Some(ResolverUse::Ready),
            to_pods,
            delete_stale: settled && (can_hold || in_path),
        }
    }
}

#[cfg(test)]
mod tests {
    use quintet::meta::Meta;

    use super::*;
    use crate::{
        model::objects::{StaleEndpoints, tests::objects},
        plan::lifecycle::{
            self,
            tests::{SETTINGS, idle},
        },
    };

    /// Plans for an awake workload whose Service still lists a resolver that has no clients.
    fn plan_awake(
        in_path: bool,
        objects: &Objects,
        timer: RoutingTimer,
        now: Instant,
    ) -> SlicePlan {
        let settings = Settings {
            in_path,
            ..SETTINGS
        };
        let observed = Observed {
            last_active: Some(idle().now),
            ..idle()
        };
        let published = PublishedSlices {
            resolvers: vec![[192, 0, 2, 1].into()],
            ..PublishedSlices::default()
        };
        let resolvers = ResolverStatus {
            demand: observed.demand,
            routes: objects.routes.clone(),
            listening: Vec::new(),
            draining: Vec::new(),
            open_ports: 0,
            connected: false,
        };
        let input = SliceInput {
            plan: &lifecycle::plan(&settings, &observed),
            settings: &settings,
            observed: &observed,
            objects,
            published: &published,
            resolvers: &resolvers,
            private_slices: &Vec::new(),
            has_policy_obstacle: false,
            awake_replicas: None,
            progress: None,
        };
        plan_slices(&input, timer, now)
    }

    #[test]
    fn the_resolvers_slice_is_deleted_only_after_a_whole_settle_time() {
        let now = Instant::now();
        let first = plan_awake(false, &objects(), RoutingTimer::Stopped, now);
        assert_eq!(
            (first.slices.len(), first.requeue_after),
            (1, Some(SETTINGS.settle))
        );
        let timer = RoutingTimer::Stopped.after(&first, now);
        assert!(timer.is_draining());
        assert_eq!(timer.after(&first, now + SETTINGS.settle / 2), timer);

        let last = plan_awake(false, &objects(), timer, now + SETTINGS.settle);
        assert!(last.slices.is_empty());
        assert_eq!(timer.after(&last, now), RoutingTimer::Stopped);
    }

    #[test]
    fn frozen_endpoints_are_deleted_after_the_settle_time_and_that_restarts_the_cooldown() {
        let objects = Objects {
            frozen_endpoints: vec![StaleEndpoints::of_slice(&Meta::default())],
            ..objects()
        };
        let now = Instant::now();
        let first = plan_awake(true, &objects, RoutingTimer::Stopped, now);
        assert!(!first.delete_stale && !first.restarts_cooldown);
        let timer = RoutingTimer::Stopped.after(&first, now);
        let last = plan_awake(true, &objects, timer, now + SETTINGS.settle);
        assert!(last.delete_stale && last.restarts_cooldown);
    }

    const ASLEEP: RoutingInput = RoutingInput {
        divert: true,
        in_path: false,
        can_hold: true,
        pods_published: false,
        resolvers_in_use: true,
        unsettled: Duration::ZERO,
    };

    #[test]
    fn a_service_with_no_selector_always_leads_somewhere() {
        let steady = RoutingInput {
            divert: false,
            in_path: true,
            ..ASLEEP
        };
        let returned = RoutingInput {
            pods_published: true,
            unsettled: Duration::from_secs(1),
            ..steady
        };
        for (input, to_pods, delete_stale) in [
            (steady, false, true),
            (
                RoutingInput {
                    can_hold: false,
                    ..steady
                },
                true,
                true,
            ),
            (returned, true, false),
            (
                RoutingInput {
                    unsettled: Duration::ZERO,
                    ..returned
                },
                false,
                true,
            ),
        ] {
            assert_eq!(
                Routing::decide(input),
                Routing {
                    resolvers: Some(ResolverUse::Ready),
                    to_pods,
                    delete_stale
                }
            );
        }
    }

    #[test]
    fn kubeelastis_slice_stays_until_the_controllers_slice_leads_somewhere() {
        assert!(Routing::decide(ASLEEP).delete_stale);
        assert!(
            !Routing::decide(RoutingInput {
                can_hold: false,
                ..ASLEEP
            })
            .delete_stale
        );
        assert!(
            !Routing::decide(RoutingInput {
                unsettled: Duration::from_secs(1),
                ..ASLEEP
            })
            .delete_stale
        );
    }

    #[test]
    fn resolvers_stay_listed_as_terminating_while_they_have_clients() {
        let awake = RoutingInput {
            divert: false,
            ..ASLEEP
        };
        assert_eq!(
            Routing::decide(awake).resolvers,
            Some(ResolverUse::Terminating)
        );
        assert_eq!(
            Routing::decide(RoutingInput {
                resolvers_in_use: false,
                ..awake
            })
            .resolvers,
            None
        );
    }
}

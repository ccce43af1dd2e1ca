use super::*;
use crate::plan::inputs::{Demand, Settling};

const SETTLE: Duration = Duration::from_secs(2);
pub const SETTINGS: Settings = Settings {
    intent: Intent::Manage,
    in_path: false,
    is_observed: false,
    withholding: Withholding::Never,
    min_replicas: 2,
    wake_replicas: 2,
    cooldown: Duration::from_secs(100),
    settle: SETTLE,
};
const LISTENING: Demand = Demand {
    busy: false,
    waiting: false,
    last_request: None,
    last_unserved: None,
    can_hold: true,
    draining: false,
    uncertain: false,
    silent: false,
    pausing: true,
};
const NO_HOOK: Settings = Settings {
    withholding: Withholding::BeforeSleep,
    ..SETTINGS
};
const NO_PROBE: Settings = Settings {
    withholding: Withholding::Always,
    ..SETTINGS
};
const BUSY: Demand = Demand {
    busy: true,
    waiting: true,
    ..LISTENING
};

fn settling(transition: Transition, elapsed: Duration) -> Settling {
    Settling {
        transition,
        elapsed,
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn idle() -> Observed {
    Observed {
        now: at(1000),
        created: at(0),
        last_active: Some(at(500)),
        replicas: Some(3),
        pods: PodState::Ready,
        diverted: false,
        bypassed: false,
        withheld: false,
        published: None,
        is_reapplied: false,
        group_woke: None,
        siblings: SiblingState::ReadyToSleep,
        demand: LISTENING,
        trigger_state: TriggerState::Idle(at(990)),
        settling: None,
    }
}

fn about_to_sleep() -> Observed {
    Observed {
        diverted: true,
        settling: Some(settling(Transition::Sleep, SETTLE)),
        ..idle()
    }
}

fn asleep() -> Observed {
    Observed {
        replicas: Some(0),
        pods: PodState::None,
        diverted: true,
        ..idle()
    }
}

fn decide_under(settings: Settings, observed: Observed) -> (Option<i32>, bool, Option<Transition>) {
    let plan = plan(&settings, &observed);
    (
        plan.scale.map(|scale| scale.replicas),
        plan.divert,
        plan.transition,
    )
}

fn decide(observed: Observed) -> (Option<i32>, bool, Option<Transition>) {
    decide_under(SETTINGS, observed)
}

#[test]
fn traffic_is_diverted_and_has_settled_before_the_scale_down() {
    let waiting = (None, true, Some(Transition::Sleep));
    let diverting = (None, true, Some(Transition::Divert));
    assert_eq!(decide(idle()), diverting);
    assert_eq!(
        plan(
            &SETTINGS,
            &Observed {
                diverted: true,
                ..idle()
            }
        )
        .done
        .requeue_after,
        Some(SETTLE)
    );
    assert_eq!(
        decide(Observed {
            settling: Some(settling(Transition::Sleep, SETTLE / 2)),
            ..about_to_sleep()
        }),
        waiting
    );
    assert_eq!(
        decide(Observed {
            settling: Some(settling(Transition::Serve, SETTLE)),
            ..about_to_sleep()
        }),
        waiting
    );
    assert_eq!(
        decide(Observed {
            diverted: false,
            ..about_to_sleep()
        }),
        diverting
    );
    assert_eq!(
        decide(Observed {
            siblings: SiblingState::Awake,
            ..about_to_sleep()
        }),
        diverting
    );
    assert_eq!(
        decide(Observed {
            siblings: SiblingState::FallingAsleep,
            ..about_to_sleep()
        }),
        waiting
    );
    assert_eq!(
        decide(Observed {
            demand: Demand {
                pausing: false,
                ..LISTENING
            },
            ..about_to_sleep()
        }),
        waiting
    );
    assert_eq!(decide(about_to_sleep()), (Some(0), true, None));
}

#[test]
fn a_request_or_any_doubt_cancels_a_pending_sleep() {
    for observed in [
        Observed {
            demand: BUSY,
            ..about_to_sleep()
        },
        Observed {
            demand: Demand {
                last_request: Some(at(999)),
                ..LISTENING
            },
            ..about_to_sleep()
        },
        Observed {
            demand: Demand {
                uncertain: true,
                ..LISTENING
            },
            ..about_to_sleep()
        },
        Observed {
            demand: Demand::default(),
            ..about_to_sleep()
        },
        Observed {
            trigger_state: TriggerState::Unknown,
            ..about_to_sleep()
        },
        Observed {
            trigger_state: TriggerState::Active(at(999)),
            ..about_to_sleep()
        },
        Observed {
            trigger_state: TriggerState::OutsidePeriod(at(999)),
            ..about_to_sleep()
        },
        Observed {
            bypassed: true,
            ..about_to_sleep()
        },
        Observed {
            replicas: None,
            ..about_to_sleep()
        },
        Observed {
            created: at(950),
            ..about_to_sleep()
        },
        Observed {
            last_active: Some(at(2000)),
            ..about_to_sleep()
        },
    ] {
        assert_eq!(
            decide(observed),
            (None, true, Some(Transition::Serve)),
            "{observed:?}"
        );
    }
}

#[test]
fn a_trigger_result_from_before_the_end_of_the_cooldown_is_asked_again() {
    let stale = plan(
        &SETTINGS,
        &Observed {
            trigger_state: TriggerState::Idle(at(599)),
            ..about_to_sleep()
        },
    );
    assert_eq!((stale.scale, stale.poll_triggers), (None, true));
    assert_eq!(
        decide(Observed {
            trigger_state: TriggerState::Idle(at(600)),
            ..about_to_sleep()
        })
        .0,
        Some(0)
    );
}

#[test]
fn a_request_or_a_trigger_wakes_and_restarts_the_cooldown() {
    assert_eq!(decide(asleep()), (None, true, None));
    for observed in [
        Observed {
            demand: BUSY,
            ..asleep()
        },
        Observed {
            demand: Demand {
                last_unserved: Some(at(999)),
                ..LISTENING
            },
            ..asleep()
        },
        Observed {
            trigger_state: TriggerState::Active(at(999)),
            ..asleep()
        },
        Observed {
            trigger_state: TriggerState::OutsidePeriod(at(999)),
            ..asleep()
        },
    ] {
        let plan = plan(&SETTINGS, &observed);
        assert_eq!(
            (decide(observed), plan.last_active),
            ((Some(2), true, None), Some(at(1000))),
            "{observed:?}"
        );
    }
}

#[test]
fn a_trigger_raises_but_never_lowers_and_spares_a_young_object() {
    let active = Observed {
        trigger_state: TriggerState::Active(at(999)),
        ..idle()
    };
    assert_eq!(decide(active).0, None);
    assert_eq!(
        decide(Observed {
            replicas: Some(1),
            ..active
        })
        .0,
        Some(2)
    );
    assert_eq!(
        decide(Observed {
            replicas: Some(1),
            last_active: Some(at(999)),
            ..active
        })
        .0,
        None
    );
    assert_eq!(
        decide(Observed {
            replicas: Some(0),
            created: at(950),
            ..active
        })
        .0,
        None
    );
}

#[test]
fn the_diversion_outlasts_the_first_ready_endpoint_by_the_settle_time() {
    let woken = Observed {
        replicas: Some(2),
        last_active: Some(at(999)),
        ..asleep()
    };
    assert_eq!(decide(woken), (None, true, None));
    assert_eq!(
        plan(&SETTINGS, &woken).done.requeue_after,
        Some(Duration::from_secs(99))
    );
    assert_eq!(
        decide(Observed {
            pods: PodState::Ready,
            ..woken
        }),
        (None, true, Some(Transition::Serve))
    );
    let settled = Observed {
        pods: PodState::Ready,
        settling: Some(settling(Transition::Serve, SETTLE)),
        ..woken
    };
    assert_eq!(decide(settled), (None, false, None));
    assert_eq!(
        plan(&SETTINGS, &settled).done.requeue_after,
        Some(Duration::from_secs(99))
    );
}

#[test]
fn sleeping_workloads_are_woken_when_the_resolvers_stay_gone() {
    let stranded = Observed {
        demand: Demand::default(),
        ..asleep()
    };
    assert_eq!(
        decide(stranded),
        (None, true, Some(Transition::WakeWithoutResolver))
    );
    assert_eq!(
        decide(Observed {
            settling: Some(settling(
                Transition::WakeWithoutResolver,
                WAKE_WITHOUT_RESOLVER_AFTER
            )),
            ..stranded
        })
        .0,
        Some(2)
    );
}

#[test]
fn a_resolver_that_cannot_report_requests_has_workloads_woken_in_the_end() {
    let unheard = Observed {
        demand: Demand {
            silent: true,
            uncertain: true,
            ..LISTENING
        },
        ..asleep()
    };
    let after = |time| {
        decide(Observed {
            settling: Some(settling(Transition::WakeWithoutResolver, time)),
            ..unheard
        })
    };
    assert_eq!(
        after(WAKE_WITHOUT_RESOLVER_AFTER),
        (None, true, Some(Transition::WakeWithoutResolver))
    );
    assert_eq!(after(WAKE_ON_STALE_REPORT_AFTER).0, Some(2));
}

#[test]
fn a_request_that_was_answered_does_not_undo_a_scale_to_zero() {
    for demand in [
        Demand {
            busy: true,
            ..LISTENING
        },
        Demand {
            last_request: Some(at(999)),
            ..LISTENING
        },
    ] {
        assert_eq!(
            decide(Observed {
                demand,
                diverted: false,
                ..asleep()
            }),
            (None, true, None)
        );
    }
}

#[test]
fn a_request_that_another_workloads_pod_answers_still_wakes() {
    assert_eq!(
        decide(Observed {
            pods: PodState::Ready,
            ..asleep()
        }),
        (None, true, None)
    );
    assert_eq!(
        decide(Observed {
            pods: PodState::Ready,
            demand: Demand {
                busy: true,
                ..LISTENING
            },
            ..asleep()
        })
        .0,
        Some(2)
    );
}

#[test]
fn a_wake_up_restores_the_replicas_but_a_trigger_raises_only_to_the_minimum() {
    let settings = Settings {
        min_replicas: 1,
        wake_replicas: 3,
        ..SETTINGS
    };
    assert_eq!(
        decide_under(
            settings,
            Observed {
                demand: BUSY,
                ..asleep()
            }
        )
        .0,
        Some(3)
    );
    let active = Observed {
        replicas: Some(2),
        trigger_state: TriggerState::Active(at(999)),
        ..idle()
    };
    assert_eq!(decide_under(settings, active).0, None);
}

#[test]
fn pods_with_no_hook_have_left_the_service_for_the_settle_time_before_they_stop() {
    let step = |observed| {
        let plan = plan(&NO_HOOK, &observed);
        (plan.withhold, plan.transition, plan.scale.is_some())
    };
    let withheld = Observed {
        withheld: true,
        published: Some(false),
        ..about_to_sleep()
    };
    assert_eq!(step(idle()), (true, Some(Transition::Divert), false));
    // Helm has put the selector back, or Kubernetes has not acted on the controller's change yet.
    assert_eq!(
        step(about_to_sleep()),
        (true, Some(Transition::Divert), false)
    );
    assert_eq!(
        step(Observed {
            published: Some(true),
            ..withheld
        }),
        (true, Some(Transition::Divert), false)
    );
    assert_eq!(
        step(Observed {
            settling: None,
            ..withheld
        }),
        (true, Some(Transition::Sleep), false)
    );
    assert_eq!(step(withheld), (true, None, true));
    assert_eq!(
        step(Observed {
            withheld: true,
            pods: PodState::Stopping,
            ..asleep()
        }),
        (true, None, false)
    );
    assert_eq!(
        step(Observed {
            withheld: true,
            ..asleep()
        }),
        (false, None, false)
    );
    assert_eq!(
        step(Observed {
            siblings: SiblingState::Awake,
            ..idle()
        }),
        (false, Some(Transition::Divert), false)
    );
}

#[test]
fn pods_with_no_probe_join_the_service_only_once_they_listen() {
    let step = |pods, withheld, published| {
        let woken = Observed {
            replicas: Some(2),
            last_active: Some(at(999)),
            pods,
            withheld,
            published,
            ..asleep()
        };
        let plan = plan(&NO_PROBE, &woken);
        assert_eq!((plan.divert, plan.phase), (true, Phase::Starting));
        (plan.withhold, plan.transition)
    };
    assert!(
        plan(
            &NO_PROBE,
            &Observed {
                demand: BUSY,
                ..asleep()
            }
        )
        .withhold
    );
    assert_eq!(step(PodState::None, true, None), (true, None));
    assert_eq!(
        step(PodState::NotListening, false, Some(true)),
        (true, None)
    );
    assert_eq!(step(PodState::Ready, true, Some(false)), (false, None));
    assert_eq!(step(PodState::Ready, false, Some(false)), (false, None));
    assert_eq!(
        step(PodState::Ready, false, Some(true)),
        (false, Some(Transition::Serve))
    );
}

#[test]
fn pods_are_never_withheld_unless_a_resolver_stands_in() {
    for pods in [
        PodState::None,
        PodState::Failed,
        PodState::Stopping,
        PodState::NotListening,
        PodState::Ready,
    ] {
        let unheld = Observed {
            pods,
            withheld: true,
            demand: Demand::default(),
            ..about_to_sleep()
        };
        assert!(!plan(&NO_PROBE, &unheld).withhold, "{pods:?}");
        let released = Settings {
            intent: Intent::Release,
            ..NO_PROBE
        };
        assert!(
            !plan(
                &released,
                &Observed {
                    pods,
                    withheld: true,
                    ..idle()
                }
            )
            .withhold,
            "{pods:?}"
        );
    }
}

#[test]
fn resolvers_that_are_being_removed_still_stand_in_for_starting_pods() {
    let demand = Demand {
        draining: true,
        ..Demand::default()
    };
    for pods in [PodState::None, PodState::NotListening] {
        let starting = Observed {
            replicas: Some(2),
            last_active: Some(at(999)),
            pods,
            demand,
            ..asleep()
        };
        assert!(
            plan(
                &Settings {
                    intent: Intent::Release,
                    ..NO_PROBE
                },
                &starting
            )
            .withhold,
            "{pods:?}"
        );
        assert!(plan(&NO_PROBE, &starting).withhold, "{pods:?}");
    }
}

#[test]
fn the_resolvers_are_told_when_pods_may_stop_and_when_none_will_start() {
    let woken = Observed {
        replicas: Some(2),
        demand: BUSY,
        ..asleep()
    };
    for (observed, expected) in [
        (about_to_sleep(), Phase::FallingAsleep),
        (
            Observed {
                demand: BUSY,
                ..about_to_sleep()
            },
            Phase::Serving,
        ),
        (
            Observed {
                pods: PodState::Stopping,
                ..woken
            },
            Phase::FallingAsleep,
        ),
        (woken, Phase::Serving),
        (
            Observed {
                pods: PodState::Failed,
                ..woken
            },
            Phase::StartFailed,
        ),
    ] {
        assert_eq!(plan(&SETTINGS, &observed).phase, expected, "{observed:?}");
    }
}

#[test]
fn keda_is_paused_by_the_controllers_sleep_and_stops_no_pod_after_anyones_wake() {
    let woken = Observed {
        replicas: Some(1),
        last_active: Some(at(1000)),
        ..asleep()
    };
    for (observed, expected) in [
        (idle(), Autoscaling::Awake),
        (about_to_sleep(), Autoscaling::PausedAtZero),
        (asleep(), Autoscaling::Asleep),
        (
            Observed {
                demand: BUSY,
                ..asleep()
            },
            Autoscaling::Starting,
        ),
        (woken, Autoscaling::Starting),
        (
            Observed {
                pods: PodState::Ready,
                ..woken
            },
            Autoscaling::Starting,
        ),
        (
            Observed {
                pods: PodState::Ready,
                diverted: false,
                ..woken
            },
            Autoscaling::Awake,
        ),
    ] {
        assert_eq!(
            plan(&SETTINGS, &observed).autoscaling,
            expected,
            "{observed:?}"
        );
    }
}

#[test]
fn clients_that_could_not_wake_it_end_a_sleep() {
    let settings = Settings {
        intent: Intent::StayAwake,
        ..SETTINGS
    };
    assert_eq!(decide_under(settings, idle()), (None, false, None));
    assert_eq!(decide_under(settings, asleep()).0, Some(2));
}

#[test]
fn a_pause_stops_sleep_but_not_waking() {
    let paused = Settings {
        intent: Intent::WakeOnly,
        ..SETTINGS
    };
    assert_eq!(decide_under(paused, idle()), (None, false, None));
    assert_eq!(
        decide_under(
            paused,
            Observed {
                diverted: false,
                ..asleep()
            }
        ),
        (None, true, None)
    );
    assert_eq!(
        decide_under(
            paused,
            Observed {
                demand: BUSY,
                ..asleep()
            }
        )
        .0,
        Some(2)
    );
}

#[test]
fn a_release_wakes_first_and_keeps_holding_meanwhile() {
    assert_eq!(
        decide_under(
            Settings {
                intent: Intent::Release,
                ..SETTINGS
            },
            asleep()
        ),
        (Some(2), true, None)
    );
}

#[test]
fn a_workload_that_was_merely_reapplied_goes_back_to_zero_unless_it_is_wanted() {
    let reapplied = Observed {
        replicas: Some(3),
        is_reapplied: true,
        ..asleep()
    };
    assert_eq!(decide(reapplied), (Some(0), true, None));
    for wanted in [
        Observed {
            demand: BUSY,
            ..reapplied
        },
        Observed {
            group_woke: Some(at(999)),
            ..reapplied
        },
        Observed {
            trigger_state: TriggerState::OutsidePeriod(at(999)),
            ..reapplied
        },
    ] {
        assert_eq!(decide(wanted), (None, true, None));
    }
}

#[test]
fn the_wake_up_of_its_group_wakes_a_workload_once_and_restarts_a_cooldown() {
    let called = |observed| Observed {
        group_woke: Some(at(999)),
        ..observed
    };
    assert_eq!(decide(called(asleep())).0, Some(2));
    assert_eq!(decide(called(idle())), (None, false, None));
    assert_eq!(
        decide(Observed {
            last_active: Some(at(999)),
            ..called(asleep())
        })
        .0,
        None
    );
}

#[test]
fn an_observed_service_is_not_diverted_while_a_sibling_keeps_the_workload_awake() {
    let observed = Observed {
        siblings: SiblingState::Awake,
        ..idle()
    };
    for is_observed in [false, true] {
        let decision = decide_under(
            Settings {
                is_observed,
                ..SETTINGS
            },
            observed,
        );
        assert_eq!(decision, (None, !is_observed, Some(Transition::Divert)));
    }
}

//! Every test that needs a cluster. Those named `api::` start their own API server, and those named
//! `node::` need the cluster of `make e2e`. One whose programs are absent reports itself ignored.

mod caches;
mod children;
mod cstor_replica;
mod deployment_splitter;
mod leadership;
mod node;
mod process;
mod scale_to_zero;
mod scylla_monitoring;
mod upstream;
mod virtualservice;

use anyhow::Result;
use e2e::{Node, installed, scenarios::Chart};
use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($module:ident: [$($test:ident),* $(,)?]),* $(,)?) => {
        vec![$($(trial(concat!("api::", stringify!($module), "::", stringify!($test)), $module::$test)),*),*]
    };
}

fn main() {
    let mut trials = trials! {
        caches: [
            a_relist_announces_what_changed_or_vanished_once_it_is_stored,
            one_unreadable_object_costs_only_itself,
            a_silent_connection_fails_calls_and_is_replaced,
        ],
        children: [drift_is_repaired_and_strangers_are_left_alone],
        cstor_replica: [core_job, nothing_is_destroyed_in_doubt, a_lost_volume_returns_without_a_vote],
        deployment_splitter: [core_job, bad_input_is_explained_on_the_object],
        leadership: [
            a_released_lease_is_taken_over_at_once,
            a_leader_that_cannot_renew_stops_working,
            a_replica_that_can_never_lead_is_not_ready,
        ],
        process: [
            a_missing_crd_or_rule_is_named_and_heals,
            passes_show_in_traces_logs_and_metrics,
            repeated_failures_share_one_event,
            a_confined_release_works_under_roles_alone,
            a_bad_start_gives_one_clear_line,
        ],
        scale_to_zero: [it_sleeps_behind_a_listening_resolver_and_wakes_on_demand],
        scylla_monitoring: [core_job, a_missing_operator_is_reported_and_heals, a_restart_or_a_pause_writes_no_child],
        virtualservice: [core_job, logs_are_checked_and_nothing_is_restricted_unasked],
        upstream: [elasti_services_apply, monitorings_converge, replicas_are_handled, bookinfo_gets_its_sidecar],
    };
    trials.extend(
        Chart::ALL.map(|chart| trial(&format!("node::{}", chart.name()), async move || node::alone(chart).await)),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trial(name: &str, test: impl AsyncFnOnce() -> Result<()> + Send + 'static) -> Trial {
    let programs = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "prometheus", "standin"];
    let mut missing = programs.into_iter().find(|program| installed(program).is_none());
    for (applies, variable) in [
        (true, "QUINTET_ROOT"),
        (name.starts_with("node::"), Node::VARIABLE),
        (name.starts_with("api::upstream::"), "UPSTREAM_FIXTURES"),
    ] {
        missing = missing.or((applies && std::env::var_os(variable).is_none()).then_some(variable));
    }
    let trial = Trial::test(name, move || {
        let result = tokio::runtime::Runtime::new()?.block_on(test());
        let logs = e2e::last_words().join("\n\n");
        result.map_err(|error| format!("{error:#}\n\n{logs}").into())
    });
    trial
        .with_ignored_flag(missing.is_some())
        .with_kind(missing.map(|what| format!("needs {what}")).unwrap_or_default())
}

//! Every test that needs a cluster. Those named `api::` start their own API server, and those named
//! `node::` need the cluster of `make e2e`. Those named `istio::`, `operators::` and `engine::` run other projects'
//! programs, in a network namespace of their own. One whose programs are absent reports itself ignored.

mod api;
mod chaos;
mod external;
mod node;

use self::{api::*, chaos::hostile, external::*, node::scale_to_zero as scale_to_zero_on_node};
use anyhow::Result;
use e2e::{Node, installed};
use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($level:literal, $($module:ident: [$($test:ident),* $(,)?]),* $(,)?) => {
        vec![$($($crate::trial(concat!($level, "::", stringify!($module), "::", stringify!($test)), $crate::$module::$test)),*),*]
    };
}
pub(crate) use trials;

fn main() {
    let lists = [
        on_api_servers(),
        cstor_replica::tests(),
        deployment_splitter::tests(),
        scylla_monitoring::tests(),
        virtualservice::tests(),
        istio::tests(),
        in_chaos(),
        on_the_node(),
    ];
    let tests = lists.into_iter().flatten().collect();
    let conclusion = libtest_mimic::run(&Arguments::from_args(), tests);
    e2e::pool::shut_down();
    conclusion.exit();
}

fn on_api_servers() -> Vec<Trial> {
    trials! {
        "api",
        caches: [
            a_relist_announces_what_changed_or_vanished_once_it_is_stored,
            one_unreadable_object_costs_only_itself,
            a_silent_connection_fails_calls_and_is_replaced,
        ],
        charts: [
            each_renders_the_same_from_its_package_and_beside_the_others,
            a_wrong_value_is_refused_by_name,
            values_that_cannot_work_are_refused_by_their_chart,
            the_steps_in_the_notes_work_as_printed,
            policies_open_each_port_to_its_own_callers_alone,
            values_reach_every_pod_and_the_server_accepts_them,
            crds_are_kept_explained_and_optional,
            a_plain_template_has_no_hook,
            pods_are_restricted_but_for_cstors_listed_exceptions,
            no_rule_has_a_wildcard_and_a_confined_release_writes_nowhere_else,
            admin_edit_and_view_cover_our_kinds,
            promtool_sees_each_of_our_alerts_fire_and_stay_quiet,
        ],
        children: [drift_is_repaired_and_strangers_are_left_alone, admission_is_no_drift_and_a_fight_pauses_one_child],
        credentials: [files_and_plugins_are_asked_again],
        leadership: [
            a_released_lease_is_taken_over_at_once,
            a_leader_that_cannot_renew_stops_working,
            a_replica_that_can_never_lead_is_not_ready,
            a_deposed_leader_forgets_its_objects,
        ],
        leaving: [
            a_restart_releases_nothing_and_a_deleted_namespace_everything,
            a_namespace_that_leaves_the_list_is_released_and_the_rest_at_the_uninstall,
            a_standby_releases_for_a_leader_that_died,
            a_standby_releases_during_a_change_of_leader,
            rights_can_be_revoked_and_release_frees_those_of_a_dead_controller,
            a_revoked_role_frees_the_resolvers_and_a_scale_to_zero_frees_the_rest,
        ],
        manual: [every_example_is_a_file_that_a_test_uses, the_splitters_other_examples_apply],
        process: [
            a_missing_crd_or_rule_is_named_and_heals,
            passes_show_in_traces_logs_and_metrics,
            traces_go_over_tls_or_http_and_never_stop_a_controller,
            repeated_failures_share_one_event,
            a_confined_release_works_under_roles_alone,
            a_bad_start_gives_one_clear_line,
            a_wrong_flag_gives_one_clear_line,
            an_unreachable_cluster_gives_one_clear_line_and_is_waited_for,
        ],
        scale_to_zero: [
            it_sleeps_behind_a_listening_resolver_and_wakes_on_demand,
            ports_are_stable_slices_follow_resolvers_and_ports_are_quarantined,
            release_works_after_the_controller_has_gone,
            every_kind_of_target_sleeps_and_keda_follows,
            a_fight_over_replicas_is_reported,
            keda_is_kept_from_scaling_a_woken_workload_to_zero,
            a_lagging_cache_does_not_finalize_an_object_again,
            pods_are_withheld_in_the_name_of_the_selectors_owner,
            an_upgrade_does_not_publish_a_pod_that_has_no_probe,
            a_contested_or_orphaned_selector_is_handed_back,
            a_raise_leaves_the_replicas_to_their_owner,
            a_workload_that_may_not_be_updated_still_sleeps,
            a_new_controller_knows_the_replicas_and_who_woke_them,
            a_sleep_ends_behind_an_ingress_that_cannot_reach_the_resolver,
            a_sleep_waits_for_the_frontends_to_be_listed_and_no_longer,
            traffic_that_is_not_measured_prevents_a_sleep,
            a_standby_removes_a_resolver_that_was_lost_with_the_leader,
            a_report_of_several_pages_still_wakes,
            the_resolver_follows_policies_pods_namespaces_and_nodes,
            our_policy_never_outlives_the_users_or_the_elastiservice,
            a_policy_that_cannot_be_evaluated_keeps_the_resolver_out,
            a_traffic_trigger_is_bypassed_while_a_policy_cannot_be_evaluated,
            a_shared_workload_sleeps_only_when_all_agree,
            bad_input_is_explained_and_causes_no_sleep,
            an_odd_prometheus_causes_no_sleep_and_gets_no_credential,
            under_kubeelastis_crd_its_objects_are_taken_over,
            a_confined_resolver_can_neither_scale_nor_reach_others,
        ],
        upstream: [kcps_demo_is_split, monitorings_converge_from_any_to_any, our_monitoring_crd_is_a_superset, scylla_metrics_are_real, replicas_are_handled, engine_captures_are_understood, the_stand_in_engine_prints_the_captures, istios_samples_give_the_expected_sidecars],
    }
}

fn in_chaos() -> Vec<Trial> {
    use chaos::scenarios::{
        CstorReplica, DeploymentSplitter, ScaleToZero, ScyllaMonitoring, VirtualService,
    };
    fn of<S: chaos::Scenario + 'static>() -> Vec<Trial> {
        let name = |test| format!("api::chaos::{}::{test}", S::CHART);
        vec![
            trial(
                &name("faults_change_nothing"),
                chaos::faults_change_nothing::<S>,
            ),
            trial(
                &name("bad_objects_cost_only_themselves"),
                chaos::bad_objects_cost_only_themselves::<S>,
            ),
            trial(
                &name("obstacles_are_explained_and_outlasted"),
                chaos::obstacles_are_explained_and_outlasted::<S>,
            ),
            trial(
                &name("it_comes_to_rest_under_a_mutating_webhook"),
                chaos::it_comes_to_rest_under_a_mutating_webhook::<S>,
            ),
            trial(&name("secrets_never_show"), chaos::secrets_never_show::<S>),
        ]
    }
    let each = [
        of::<ScaleToZero>,
        of::<DeploymentSplitter>,
        of::<VirtualService>,
        of::<ScyllaMonitoring>,
        of::<CstorReplica>,
    ];
    let hostile = trials! {
        "api::chaos",
        hostile: [the_resolver_refuses_quickly_and_serves_on, the_log_service_refuses_quickly_and_serves_on],
    };
    each.into_iter()
        .flat_map(|trials| trials())
        .chain(hostile)
        .collect()
}

/// After `node::` comes a controller's name, `together` or `shipped`, so that the workflow can divide them.
fn on_the_node() -> Vec<Trial> {
    use node::{Callers, Clients, Editors, Provisioners, Scalers};
    fn of<U: node::Users + 'static>() -> Trial {
        let name = format!(
            "node::{}::is_upgraded_rolled_back_and_uninstalled_under_load",
            U::CHART.name()
        );
        trial(
            &name,
            node::is_upgraded_rolled_back_and_uninstalled_under_load::<U>,
        )
    }
    let mut trials = vec![
        of::<Clients>(),
        of::<Scalers>(),
        of::<Callers>(),
        of::<Editors>(),
        of::<Provisioners>(),
        trial(
            "node::together::all_five_work_without_helm",
            node::all_five_work_side_by_side_without_helm,
        ),
        trial(
            "node::scale-to-zero::a_confined_release_needs_no_cluster_role",
            node::a_confined_release_needs_no_cluster_role,
        ),
        trial(
            "node::shipped::each_works_from_its_package",
            node::each_works_from_its_package,
        ),
        trial(
            "node::shipped::each_works_as_a_binary_beside_the_cluster",
            node::each_works_as_a_binary_beside_the_cluster,
        ),
    ];
    trials.extend(trials! {
        "node::scale-to-zero",
        scale_to_zero_on_node: [
            stock_charts_lose_no_request_behind_traefik_or_by_cluster_ip,
            losing_the_leader_and_a_resolver_together_refuses_no_request,
            a_failed_start_is_explained_and_its_requests_are_answered,
            a_refused_pod_neither_reaches_nor_wakes_a_sleeper,
            twenty_cycles_lose_and_duplicate_nothing,
            every_protocol_and_a_thousand_requests_wake_a_service,
            requests_are_released_before_kubernetes_would,
            traffic_is_measured_without_prometheus,
            a_mesh_setup_routes_by_header_and_through_the_service,
            a_removal_with_or_without_hooks_leaves_services_reachable,
            an_upgrade_an_uninstall_and_a_namespace_deletion_release_without_hooks,
            the_move_from_kubeelasti_loses_nothing,
            upstream_manifests_work,
        ],
    });
    trials
}

fn trial(name: &str, test: impl AsyncFnOnce() -> Result<()> + Send + 'static) -> Trial {
    let is_sealed = ["istio::", "operators::", "engine::"]
        .iter()
        .any(|level| name.starts_with(level));
    let usual = [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubectl",
        "helm",
        "prometheus",
        "standin",
    ];
    let extra = [
        ("promtool", "promtool"),
        ("openssl", "openssl"),
        ("grafanas_schema", "check-jsonschema"),
    ];
    let mut programs = usual.into_iter().chain(
        extra
            .into_iter()
            .filter(|(word, _)| name.contains(word))
            .map(|it| it.1),
    );
    let mut missing = programs.find(|program| installed(program).is_none());
    for (applies, variable) in [
        (true, "QUINTET_ROOT"),
        (name.starts_with("node::"), Node::VARIABLE),
        (name.starts_with("node::shipped::"), e2e::chart::SHIPPED),
        (
            name.contains("::upstream") || is_sealed,
            "UPSTREAM_FIXTURES",
        ),
        (name.starts_with("istio::"), "ISTIOD"),
        (name.starts_with("engine::"), "CSTOR_ENGINE"),
        (name.contains("::envoy_"), "ENVOY"),
        (name.contains("::scylla_operator"), "SCYLLA_OPERATOR"),
        (
            name.contains("::prometheus_operator"),
            "PROMETHEUS_OPERATOR",
        ),
        (name.contains("grafanas_schema"), "GRAFANA_SCHEMAS"),
    ] {
        missing = missing.or((applies && std::env::var_os(variable).is_none()).then_some(variable));
    }
    let own_name = name.to_owned();
    let trial = Trial::test(name, move || {
        let started = std::time::Instant::now();
        let result = e2e::pool::with_pool(|| {
            let runtime = tokio::runtime::Runtime::new()?;
            if is_sealed {
                runtime.block_on(e2e::sealed(&own_name, test))
            } else {
                runtime.block_on(test())
            }
        });
        eprintln!("{:6.1} s {own_name}", started.elapsed().as_secs_f64());
        let logs = e2e::last_words().join("\n\n");
        result.map_err(|error| format!("{error:#}\n\n{logs}").into())
    });
    trial.with_ignored_flag(missing.is_some()).with_kind(
        missing
            .map(|what| format!("needs {what}"))
            .unwrap_or_default(),
    )
}

//! What every controller's process does, shown on deployment-splitter.

use anyhow::{Context, Result, ensure};
use e2e::{
    Collector, ControlPlane, Release, ensure_eq, eventually,
    scenarios::{
        Chart,
        deployment_splitter::{EXAMPLE, SPLIT, SYNC_TARGET, WEB},
    },
    text,
};
use quintet::meta::kinds::{self, CLUSTER_ROLE};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_missing_crd_or_rule_is_named_and_heals,
        reconciles_show_in_traces_logs_and_metrics,
        traces_go_over_tls_or_http_and_never_stop_a_controller,
        repeated_failures_share_one_event,
        a_confined_release_works_under_roles_alone,
        a_bad_start_gives_one_clear_line,
        a_wrong_flag_gives_one_clear_line,
        an_unreachable_cluster_gives_one_clear_line_and_is_waited_for.slow(),
    ]
}

const CHART: &str = "deployment-splitter";
const OUR_ROLE: &str = "quintet-deployment-splitter-managed";

pub async fn a_missing_crd_or_rule_is_named_and_heals() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    let release = Release::install(&plane, CHART, json!({})).await?;
    api.kubectl("delete crd deploymentsplits.quintet.dev")
        .await?;
    let mut rules = api.get(CLUSTER_ROLE, OUR_ROLE).await?["rules"].take();
    for rule in rules.as_array_mut().context("no rules")? {
        match text(&rule["resources"][0]) {
            "deployments" => rule["verbs"] = json!(["get", "list"]),
            "deploymentsplits/status" => rule["verbs"] = json!(["get"]),
            _ => {}
        }
    }
    api.patch(CLUSTER_ROLE, OUR_ROLE, json!({"rules": rules}))
        .await?;
    api.put(SYNC_TARGET, "waiting", json!({"spec": {}})).await?;

    let replica = release
        .start(&plane, "controller", plane.address, |_, _| {})
        .await?;
    replica
        .until_readyz(
            503,
            "the CRD deploymentsplits.quintet.dev (v1alpha1) is not installed",
        )
        .await?;
    replica
        .until_readyz(503, r#"cannot watch resource "deployments""#)
        .await?;
    replica
        .until_readyz(
            503,
            "RBAC does not let the controller patch deploymentsplits.quintet.dev/status cluster-wide",
        )
        .await?;
    ensure_eq!(replica.admin("/healthz").await?.0, 200);
    ensure_eq!(
        replica
            .metric("controller_runtime_reconcile_total", "")
            .await?,
        0
    );

    release.reapply(&plane).await?;
    let replica = replica.ready().await?;
    api.until_reason(SYNC_TARGET, "waiting", "NoKubeconfig")
        .await?;

    api.kubectl("delete crd deploymentsplits.quintet.dev")
        .await?;
    replica
        .until_readyz(503, "deploymentsplits.quintet.dev")
        .await?;
    release.reapply(&plane).await?;
    api.namespace("apps").await?;
    api.apply("apps", EXAMPLE).await?;
    api.until_reason(SPLIT, WEB, "NoEligibleTarget").await?;
    replica.ready().await.map(drop)
}

pub async fn reconciles_show_in_traces_logs_and_metrics() -> Result<()> {
    let collector = Collector::start()?;
    let plane = ControlPlane::start().await?;
    let release = Release::install(&plane, CHART, json!({"logFormat": "json"})).await?;
    let replica = release.start(&plane, "controller", plane.address, |command, _| {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint);
    });
    let replica = replica.await?.ready().await?;
    plane
        .api
        .put(SYNC_TARGET, "traced", json!({"spec": {}}))
        .await?;
    plane
        .api
        .until_reason(SYNC_TARGET, "traced", "NoKubeconfig")
        .await?;

    let ours = r#"controller="sync-target""#;
    replica
        .until_metric("controller_runtime_reconcile_total", ours, |reconciles| {
            reconciles > 0
        })
        .await?;
    let reconciles = replica
        .metric("controller_runtime_reconcile_total", ours)
        .await?;
    ensure!(replica.metric("process_resident_memory_bytes", "").await? > 1 << 20);
    let metrics = replica.admin("/metrics").await?.1;
    for name in [
        "controller_runtime_reconcile_errors_total",
        "controller_runtime_reconcile_panics_total",
        "controller_runtime_reconcile_timeouts_total",
        "controller_runtime_terminal_reconcile_errors_total",
        "controller_runtime_reconcile_time_seconds_bucket",
        "controller_runtime_active_workers",
        "controller_runtime_max_concurrent_reconciles",
        "workqueue_depth",
        "workqueue_adds_total",
        "workqueue_retries_total",
        "workqueue_queue_duration_seconds_bucket",
        "workqueue_work_duration_seconds_bucket",
        "workqueue_unfinished_work_seconds",
        "workqueue_longest_running_processor_seconds",
        "rest_client_requests_total",
        "leader_election_master_status",
        "leader_election_slowpath_total",
        "process_cpu_seconds_total",
    ] {
        ensure!(
            metrics
                .lines()
                .any(|line| line.split(['{', ' ']).next() == Some(name)),
            "no {name} in {metrics}"
        );
    }

    // Shutdown sends what is still buffered.
    replica.process.terminate().await?;
    let spans = collector.spans();
    ensure!(
        spans.len() as u64 >= reconciles,
        "{reconciles} reconciles made {} spans",
        spans.len()
    );
    for span in spans {
        let attributes = format!("{:?}", span.attributes);
        ensure!(
            span.name == "reconcile"
                && attributes.contains("sync-target")
                && attributes.contains("traced"),
            "{span:?}"
        );
    }
    let lines: Vec<Value> = replica
        .process
        .log()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    ensure!(
        lines
            .iter()
            .any(|line| line["reason"] == "NoKubeconfig" && line["span"]["key"] == "traced"),
        "{lines:?}"
    );
    Ok(())
}

pub async fn traces_go_over_tls_or_http_and_never_stop_a_controller() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let release = Release::install(&plane, CHART, json!({})).await?;
    plane
        .api
        .put(SYNC_TARGET, "traced", json!({"spec": {}}))
        .await?;
    let collector = Collector::start()?;
    let identity = e2e::Identity::new(std::net::Ipv4Addr::LOCALHOST.into())?;
    let authority = tempfile::NamedTempFile::new()?;
    std::fs::write(&authority, identity.certificate())?;
    let over_tls = collector.behind_tls(&identity).await?.to_string();
    let over_http = collector.over_http().await?;

    for (variables, is_traced) in [
        (
            [
                ("TRACES_ENDPOINT", &*over_tls),
                ("CERTIFICATE", &authority.path().to_string_lossy()),
            ],
            true,
        ),
        (
            [("ENDPOINT", &over_http), ("PROTOCOL", "http/protobuf")],
            true,
        ),
        ([("ENDPOINT", &over_tls), ("CERTIFICATE", "/absent")], false),
    ] {
        let before = collector.spans().len();
        let replica = release.start(&plane, "controller", plane.address, |command, _| {
            // The SDK would allocate a queue of this size at once.
            command.env("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999");
            command
                .envs(variables.map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value)));
        });
        let replica = replica.await?.ready().await?;
        replica
            .until_metric("controller_runtime_reconcile_total", "", |reconciles| {
                reconciles > 0
            })
            .await?;
        replica.process.terminate().await?;
        let log = replica.process.log();
        ensure!(
            (collector.spans().len() > before) == is_traced,
            "with {variables:?}: {log}"
        );
        ensure_eq!(log.contains("no traces are sent"), !is_traced);
    }
    Ok(())
}

pub async fn repeated_failures_share_one_event() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _replica = Release::install(&plane, CHART, json!({}))
        .await?
        .run(&plane)
        .await?;
    // Nothing listens there, so each retry fails.
    let kubeconfig = plane.kubeconfig((e2e::loopback(), 26443).into(), "token");
    plane
        .api
        .put(
            kinds::SECRET,
            "quintet/down-kubeconfig",
            json!({"stringData": {"value": kubeconfig}}),
        )
        .await?;
    plane
        .api
        .put(SYNC_TARGET, "down", json!({"spec": {}}))
        .await?;
    let events = eventually("the repeats are counted", async || {
        let events = plane.api.until_events("default", "Unreachable").await?;
        ensure!(events[0]["count"].as_i64() > Some(5), "{events:?}");
        Ok(events)
    });
    ensure_eq!(events.await?.len(), 1);
    let described = plane.api.kubectl("describe synctarget down").await?;
    ensure!(described.contains("Warning  Unreachable"), "{described}");
    Ok(())
}

pub async fn a_confined_release_works_under_roles_alone() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    for namespace in ["one", "two", "other"] {
        api.namespace(namespace).await?;
    }
    let _replica = Release::install(&plane, CHART, json!({"watchNamespaces": ["one", "two"]}))
        .await?
        .run(&plane)
        .await?;
    for namespace in ["other", "one", "two"] {
        api.apply(namespace, EXAMPLE).await?;
    }
    api.until_reason(SPLIT, "one/web", "NoEligibleTarget")
        .await?;
    api.until_reason(SPLIT, "two/web", "NoEligibleTarget")
        .await?;
    ensure_eq!(api.get(SPLIT, "other/web").await?["status"], Value::Null);
    api.ensure_absent(CLUSTER_ROLE, OUR_ROLE).await?;
    let cluster_wide = api
        .get(CLUSTER_ROLE, "quintet-deployment-splitter-base")
        .await?;
    ensure!(
        !cluster_wide["rules"]
            .to_string()
            .contains(r#""deploymentsplits""#)
    );
    Ok(())
}

pub async fn a_bad_start_gives_one_clear_line() -> Result<()> {
    let broken = tempfile::NamedTempFile::new()?;
    std::fs::write(broken.path(), "users: [{name: u, user: {token: hunter2}\n")?;
    let output = Command::new(CHART)
        .args(["run", "--kubeconfig"])
        .arg(broken.path())
        .output()
        .await?;
    let said = String::from_utf8(output.stderr)?;
    ensure_eq!((output.status.code(), said.lines().count()), (Some(1), 1));
    ensure!(
        said.starts_with("error: cannot use the kubeconfig") && !said.contains("hunter2"),
        "{said}"
    );

    let mut resolver = Command::new("scale-to-zero");
    resolver.args([
        "resolver",
        "--pod-name=a",
        "--pod-uid=a",
        "--admin-address=127.0.0.1:29999",
        "--kubeconfig",
    ]);
    let said = String::from_utf8(resolver.arg(broken.path()).output().await?.stderr)?;
    ensure_eq!(
        said,
        "error: --admin-address cannot have port 29999: 10000 to 29999 are for services\n"
    );
    Ok(())
}

pub async fn a_wrong_flag_gives_one_clear_line() -> Result<()> {
    for name in Chart::ALL.map(Chart::name) {
        for (arguments, expected) in [
            (
                "run --workres=2",
                "unexpected argument '--workres' found; tip: a similar argument exists: '--workers'",
            ),
            (
                "run --log-format=xml",
                "invalid value 'xml' for '--log-format <LOG_FORMAT>' [possible values: text, json]",
            ),
            ("start", "unrecognized subcommand 'start'"),
        ] {
            let output = Command::new(name)
                .args(arguments.split(' '))
                .output()
                .await?;
            let said = String::from_utf8(output.stderr)?;
            ensure_eq!((output.status.code(), said.lines().count()), (Some(2), 1));
            ensure!(
                said.starts_with(&format!("error: {expected}")) && said.ends_with("; see --help\n"),
                "{said}"
            );
        }
        let version = e2e::run(Command::new(name).arg("--version"), "").await?;
        ensure_eq!(version, format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
    }
    let output = Command::new("deployment-splitter")
        .args(["run", "--kubeconfig=/dev/null", "--hub-id=my hub"])
        .output();
    let said = String::from_utf8(output.await?.stderr)?;
    ensure!(
        said.contains("'--hub-id <HUB_ID>': must be a label's value"),
        "{said}"
    );
    Ok(())
}

pub async fn an_unreachable_cluster_gives_one_clear_line_and_is_waited_for() -> Result<()> {
    let mut plane = ControlPlane::start().await?;
    let release = Release::install(&plane, CHART, json!({})).await?;
    // It gets its token while the server is up.
    release.run(&plane).await?.process.terminate().await?;
    plane.stop();
    let line = format!(
        "cannot reach the API server at {}: Connection refused",
        plane.address
    );
    for command in [
        "scale-to-zero release",
        "virtualservice graph",
        "cstor-replica abandon a/b",
    ] {
        let (program, arguments) = command.split_once(' ').unwrap_or_default();
        let output = plane
            .api
            .command(program)
            .args(arguments.split(' '))
            .output()
            .await?;
        let said = String::from_utf8(output.stderr)?;
        ensure!(
            output.status.code() == Some(1) && said.lines().count() == 1 && said.contains(&line),
            "{said}"
        );
    }

    let replica = release
        .start(&plane, "controller", plane.address, |_, _| {})
        .await?;
    replica.until_readyz(503, &line).await?;
    replica
        .until_metric("rest_client_requests_total", "<error>", |attempts| {
            attempts >= 3
        })
        .await?;
    let log = replica.process.log();
    ensure!(log.lines().count() == 1 && log.contains(&line), "{log}");
    ensure_eq!(replica.admin("/healthz").await?.0, 200);
    let stopped = release
        .start(&plane, "controller", plane.address, |_, _| {})
        .await?;
    stopped.until_readyz(503, &line).await?;
    stopped.process.terminate().await?;
    plane.restart().await?;
    replica.ready().await.map(drop)
}

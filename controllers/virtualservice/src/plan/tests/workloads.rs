//! Workloads as callers.

use serde_json::json;

use super::{CALLER, PAY, World, yaml};
use crate::plan::children;

const WORKER: &str = "{selector: {matchLabels: {app: worker}}, template: {metadata: {labels: {app: worker, version: v1}}}}";

fn opted_in() -> World {
    World::new().namespace("jobs", "annotations: {lazy-xds: 'true'}")
}

fn cron_job(labels: &str) -> String {
    format!("jobTemplate: {{spec: {{template: {{metadata: {{labels: {labels}}}}}}}}}")
}

fn callers(world: &World) -> Vec<String> {
    let keys = world.index().callers.into_keys().map(|key| key.to_string());
    keys.filter(|key| key != CALLER).collect()
}

#[test]
fn each_kind_is_a_caller_by_labels_that_outlast_its_pods() {
    let job = "{selector: {matchLabels: {uid: '1'}}, template: {metadata: {labels: {uid: '1', batch.kubernetes.io/job-name: worker}}}}";
    let by_expression = "{selector: {matchLabels: {a: b}, matchExpressions: [{}]}, template: {metadata: {labels: {a: b, c: d}}}}";
    for (kind, spec, labels) in [
        ("Deployment", WORKER, "app: worker"),
        ("StatefulSet", WORKER, "app: worker"),
        ("DaemonSet", by_expression, "{a: b, c: d}"),
        ("Job", job, "batch.kubernetes.io/job-name: worker"),
        ("CronJob", &cron_job("{app: report}"), "app: report"),
        (
            "CronJob",
            &cron_job("{}"),
            "service.istio.io/canonical-name: worker",
        ),
    ] {
        let key = format!("jobs/worker.{}", kind.to_lowercase());
        let world = World::new().with(kind, "jobs/worker", spec);
        assert_eq!(callers(&world), [""; 0]);
        assert_eq!(
            callers(&opted_in().with(kind, "jobs/worker", spec)),
            [&*key]
        );

        let world = world
            .annotate("jobs/worker", "lazy-xds", "true")
            .calls(&key, "bank/pay");
        let caller = &world.index().callers[&key.as_str().into()];
        let sidecar = children::sidecar(caller, &world.imports_of(&key));
        assert_eq!(sidecar["spec"]["workloadSelector"]["labels"], yaml(labels));
        assert!(sidecar.to_string().contains(PAY));
        assert_eq!(caller.workloads, ["worker".into()].into());
    }
}

#[test]
fn a_namespace_makes_no_caller_of_a_workload_that_has_a_service_a_cron_job_or_an_end() {
    let served = opted_in()
        .with("Deployment", "jobs/worker", WORKER)
        .service("jobs/api", "selector: {version: v1}");
    assert_eq!(callers(&served), ["jobs/api"]);

    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "report", "uid": "1", "controller": true});
    let metadata = json!({"ownerReferences": [owner], "annotations": {"lazy-xds": "true"}});
    let scheduled = opted_in().with("CronJob", "jobs/report", &cron_job("{app: worker}"));
    let scheduled = scheduled.object(
        "Job",
        "jobs/report-29000000",
        json!({"metadata": metadata, "spec": yaml(WORKER)}),
    );
    assert_eq!(callers(&scheduled), ["jobs/report.cronjob"]);
    scheduled.imports_of("jobs/report.cronjob");

    let ended = json!({"spec": yaml(WORKER), "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    assert_eq!(
        callers(&opted_in().object("Job", "jobs/once", ended)),
        [""; 0]
    );
}

#[test]
fn the_annotations_of_a_workload_count_for_its_service() {
    let world = World::new().with("Deployment", "shop/web", &WORKER.replace("worker", "front"));
    world
        .clone()
        .annotate("shop/web", "quintet.dev/dependencies", "bank/pay")
        .adds(&[PAY]);
    world
        .clone()
        .annotate("shop/web", "lazy-xds", "false")
        .is_observed_for("shares pods with Deployment shop/web");
    let both = world
        .annotate("shop/web", "lazy-xds", "true")
        .calls("shop/web.deployment", "bank/pay");
    both.adds(&[PAY]);
}

#[test]
fn a_workload_whose_labels_pick_the_pods_of_another_restricts_neither() {
    let world = World::new()
        .with("Deployment", "jobs/worker", WORKER)
        .with("CronJob", "jobs/report", &cron_job("{version: v1}"))
        .annotate("jobs/report", "lazy-xds", "true");
    let obstacles = &world.index().callers[&"jobs/report.cronjob".into()].obstacles;
    assert!(
        matches!(&obstacles[..], [only] if only.contains("Deployment jobs/worker, which is no caller")),
        "{obstacles:?}"
    );

    let narrower = world.clone().with(
        "CronJob",
        "jobs/report",
        &cron_job("{app: worker, role: report}"),
    );
    narrower
        .annotate("jobs/report", "lazy-xds", "true")
        .imports_of("jobs/report.cronjob");

    let both = world
        .annotate("jobs/worker", "lazy-xds", "true")
        .calls("jobs/report.cronjob", "bank/pay");
    assert_eq!(
        both.imports_of("jobs/report.cronjob"),
        both.imports_of("jobs/worker.deployment")
    );
}

//! The ElastiServices that annotations ask for. No observer runs at this level, so services sleep
//! by a schedule, or by reports that the test writes.

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, ensure_eq, eventually, run,
    scenarios::scale_to_zero::{ELASTI_SERVICE, WEB, Web},
    text,
};
use jiff::{Timestamp, ToSpan};
use quintet::meta::kinds::{DEPLOYMENT, ENDPOINT_SLICE, LEASE, NAMESPACE, SERVICE, STATEFUL_SET};
use serde_json::{Value, json};

use super::{Rig, start_controller, until_explained};

const SLEEP_AFTER: &str = "quintet.dev/sleep-after";

pub async fn annotations_keep_elasti_services_and_explain_what_they_leave_alone() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let volatile = Web {
        kind: STATEFUL_SET,
        ..Web::new("shop/db")
    };
    for web in [Web::new(WEB), Web::new("shop/mail"), volatile] {
        web.deploy(api).await?;
    }
    api.annotate(SERVICE, "shop/mail", SLEEP_AFTER, Some("never"))
        .await?;
    let before = api
        .kubectl("-n shop get services,deployments -o name")
        .await?;

    api.annotate(NAMESPACE, "shop", SLEEP_AFTER, Some("15 min"))
        .await?;
    until_explained(api, WEB, "NotObserved", "observer.enabled").await?;
    until_told(api, "LeftAlone", "db", "would lose its data").await?;
    ensure_eq!(
        api.kubectl("-n shop get elastiservices -o name")
            .await?
            .trim(),
        "elastiservice.elasti.truefoundry.com/web"
    );

    // The user's own additions stay, and a value that cannot be read changes nothing.
    let rules = json!([{"response": {"status": 200, "body": "ok"}}]);
    api.patch(
        ELASTI_SERVICE,
        WEB,
        json!({"spec": {"probeResponse": rules}}),
    )
    .await?;
    api.annotate(SERVICE, WEB, SLEEP_AFTER, Some("5")).await?;
    until_told(api, "InvalidAnnotation", "web", "such as 15m").await?;
    ensure_eq!(
        api.get(ELASTI_SERVICE, WEB).await?["spec"]["cooldownPeriod"],
        900
    );
    api.annotate(SERVICE, WEB, SLEEP_AFTER, Some("5m")).await?;
    let changed = api.until(ELASTI_SERVICE, WEB, "follows", |object| {
        object["spec"]["cooldownPeriod"] == 300
    });
    ensure_eq!(changed.await?["spec"]["probeResponse"], rules);

    rig.set_ready(&Web::new(WEB)).await?;
    api.annotate(NAMESPACE, "shop", SLEEP_AFTER, None).await?;
    api.annotate(SERVICE, WEB, SLEEP_AFTER, None).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    ensure_eq!(
        api.kubectl("-n shop get services,deployments -o name")
            .await?,
        before
    );
    Ok(())
}

pub async fn a_schedule_alone_sleeps_a_group_wakes_together_and_the_savings_outlast_a_restart()
-> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let api = &rig.api.clone();
    let [mut web, db, mail] = [WEB, "shop/db", "shop/mail"].map(Web::new);
    web.container()["resources"] = json!({"requests": {"cpu": "2", "memory": "1Gi"}});
    let hour = |hours: i64| {
        (Timestamp::now() + hours.hours())
            .strftime("%H:%M")
            .to_string()
    };
    for service in [&web, &db, &mail] {
        service.deploy(api).await?;
        let mut spec = service.spec(&Value::Null);
        (spec["triggers"], spec["awakeHours"]) =
            (Value::Null, format!("{}-{}", hour(2), hour(3)).into());
        api.put(
            ELASTI_SERVICE,
            &service.key.to_string(),
            json!({"spec": spec}),
        )
        .await?;
    }
    api.annotate(SERVICE, "shop/db", "quintet.dev/wake-with", Some("web"))
        .await?;
    for service in [&web, &db, &mail] {
        rig.until_replicas(service, 0).await?;
    }

    // An apply that only restores the replicas does not end the sleep.
    let asleep = until_sleep_is_recorded(api, WEB).await?;
    let mut applied = api.get(DEPLOYMENT, WEB).await?["spec"].take();
    applied["replicas"] = 1.into();
    api.put(DEPLOYMENT, WEB, json!({"spec": applied})).await?;
    rig.until_replicas(&web, 0).await?;
    rig.controller.process.terminate().await?;
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    ensure_eq!(until_sleep_is_recorded(api, WEB).await?, asleep);
    rig.controller
        .until_metric(
            "quintet_asleep_seconds_total",
            "shop/Deployment/db",
            |seconds| seconds > 0,
        )
        .await?;

    let stay_awake = json!({"spec": {"cooldownPeriod": 3600}});
    api.patch(ELASTI_SERVICE, "shop/db", stay_awake.clone())
        .await?;
    api.patch(ELASTI_SERVICE, WEB, stay_awake).await?;
    rig.send_held_request(&web).await?;
    rig.until_replicas(&db, 1).await?;
    ensure_eq!(
        api.get(DEPLOYMENT, "shop/mail").await?["spec"]["replicas"],
        0
    );
    api.until(ELASTI_SERVICE, WEB, "has woken once", |object| {
        object["status"]["savings"]["wakeUps"] == 1
    })
    .await?;
    let report = run(
        api.command("scale-to-zero").args(["report", "-o", "json"]),
        "",
    )
    .await?;
    let report = serde_json::from_str::<Value>(&report)?["services"][2].take();
    let seconds = report["asleepSeconds"].as_u64().context("no time")?;
    ensure_eq!(
        rig.controller
            .metric("quintet_saved_cpu_core_seconds_total", WEB)
            .await?,
        2 * seconds
    );
    ensure_eq!(
        report["memoryGibibyteHours"]
            .as_f64()
            .map(|hours| (hours * 3600.0).round()),
        report["asleepSeconds"].as_f64()
    );

    let now_awake = json!({"spec": {"awakeHours": format!("{}-{}", hour(-1), hour(1))}});
    api.patch(ELASTI_SERVICE, "shop/mail", now_awake).await?;
    rig.until_replicas(&mail, 1).await?;
    api.until(
        ELASTI_SERVICE,
        "shop/mail",
        "says when it will sleep",
        |object| {
            let status = &object["status"];
            status["keptAwakeBy"] == "its schedule"
                && text(&status["sleepsAt"])
                    .parse()
                    .is_ok_and(|at: Timestamp| at > Timestamp::now() + 50.minutes())
        },
    )
    .await
    .map(drop)
}

pub async fn a_reported_client_keeps_a_headless_service_awake_until_dns_can_lead_to_the_resolver()
-> Result<()> {
    let rig = Rig::start(json!({"observer": {"enabled": true}})).await?;
    let api = &rig.api;
    let mut web = Web {
        kind: STATEFUL_SET,
        ..Web::new(WEB)
    };
    web.service["clusterIP"] = "None".into();
    web.deploy(api).await?;
    rig.set_ready(&web).await?;
    let client =
        json!({"address": "192.0.2.7", "origin": "elsewhere", "port": 8080, "isIdle": false});
    report_as_observer(api, json!({"busy": true, "client": client})).await?;
    api.annotate(SERVICE, WEB, SLEEP_AFTER, Some("1s")).await?;
    api.until(ELASTI_SERVICE, WEB, "names the client", |object| {
        object["status"]["keptAwakeBy"] == "traffic from 192.0.2.7 to port 8080"
    })
    .await?;
    api.ensure_absent(ENDPOINT_SLICE, "shop/web-quintet-alias")
        .await?;

    // An observer that has a pod must confirm that it is alert.
    let pods = json!({"web-0": {"since": Timestamp::UNIX_EPOCH}});
    report_as_observer(api, json!({"pods": pods})).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "FallingAsleep")
        .await?;
    let alias = api
        .until_exists(ENDPOINT_SLICE, "shop/web-quintet-alias")
        .await?;
    let front = rig.slice(&web).await?["metadata"]["labels"]["kubernetes.io/service-name"].take();
    let front = api.get(SERVICE, &format!("shop/{}", text(&front))).await?["spec"].take();
    ensure_eq!(alias["endpoints"][0]["addresses"][0], front["clusterIP"]);
    ensure_eq!(
        [&alias["ports"][0]["port"], &front["ports"][0]["port"]],
        [8080, 8080]
    );
    ensure_eq!(api.get(STATEFUL_SET, WEB).await?["spec"]["replicas"], 1);
    report_as_observer(api, json!({"pods": pods, "alert": true})).await?;
    rig.until_replicas(&web, 0).await?;
    rig.send_held_request(&web).await?;
    rig.until_woken_once(&web).await
}

/// Writes the Lease that an observer would, with `activity` for the service `web`.
async fn report_as_observer(api: &Api, activity: Value) -> Result<()> {
    let metadata = json!({
        "labels": {"quintet.dev/observer-of": "scale-to-zero"},
        "annotations": {"quintet.dev/report": json!({"services": {WEB: activity}}).to_string()},
    });
    let spec =
        json!({"holderIdentity": "observer", "renewTime": format!("{:.6}", Timestamp::now())});
    api.put(
        LEASE,
        "quintet/observer",
        json!({"metadata": metadata, "spec": spec}),
    )
    .await
}

async fn until_sleep_is_recorded(api: &Api, key: &str) -> Result<Value> {
    let asleep = api.until(ELASTI_SERVICE, key, "sleeps", |object| {
        object["status"]["sleep"].is_object()
    });
    Ok(asleep.await?["status"]["sleep"].take())
}

/// Waits for an Event on the Service `service`.
async fn until_told(api: &Api, reason: &str, service: &str, naming: &str) -> Result<()> {
    eventually(&format!("{service} is told {reason}"), async || {
        let events = api.until_events("shop", reason).await?;
        let is_it = |event: &Value| {
            let object = &event["involvedObject"];
            object["kind"] == "Service"
                && object["name"] == service
                && text(&event["message"]).contains(naming)
        };
        ensure!(events.iter().any(is_it), "{events:?}");
        Ok(())
    })
    .await
}

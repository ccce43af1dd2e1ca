//! What must never cause a sleep, and must show on the object.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::{Router, extract::Request, response::IntoResponse};
use e2e::{
    Api, condition, ensure_eq, loopback,
    scenarios::scale_to_zero::{ELASTI_SERVICE, WEB, Web},
    text,
};
use futures::future::try_join_all;
use parking_lot::Mutex;
use quintet::meta::kinds::{DEPLOYMENT, ENDPOINT_SLICE, ENDPOINTS};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Rig, idle, query};

pub async fn until_explained(api: &Api, key: &str, reason: &str, naming: &str) -> Result<()> {
    let explains = |object: &Value| {
        let ready = condition(object, "Ready");
        ready["reason"] == reason && text(&ready["message"]).contains(naming)
    };
    api.until(
        ELASTI_SERVICE,
        key,
        &format!("says {reason}: {naming}"),
        explains,
    )
    .await
    .map(drop)
}

/// A good object, made last, has had all the time that it takes to fall asleep.
async fn ensure_only_a_good_one_sleeps(rig: &Rig, trigger: &Value) -> Result<()> {
    let good = Web::new(WEB);
    good.deploy(&rig.api).await?;
    good.manage(&rig.api, trigger).await?;
    rig.until_replicas(&good, 0).await?;
    let asleep = rig
        .api
        .list("/apis/apps/v1/deployments")
        .await?
        .into_iter()
        .filter(|deployment| deployment["spec"]["replicas"] == 0);
    ensure_eq!(
        asleep
            .map(|mut deployment| deployment["metadata"]["name"].take())
            .collect::<Vec<_>>(),
        ["web"]
    );
    Ok(())
}

pub async fn bad_input_is_explained_and_causes_no_sleep() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let cases = bad_cases();
    let overlay = |base: &mut Value, changes: &Value| {
        changes
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| base[name] = value.clone());
    };
    try_join_all(cases.iter().enumerate().map(
        async |(number, (service, changes, reason, naming))| {
            let key = format!("shop/bad-{number}");
            let mut web = Web::new(&key);
            overlay(&mut web.service, service);
            web.deploy(api).await?;
            let mut spec = web.spec(&idle());
            overlay(&mut spec, changes);
            api.put(ELASTI_SERVICE, &key, json!({"spec": spec})).await?;
            until_explained(api, &key, reason, naming).await
        },
    ))
    .await?;

    let tuned = Web::new("shop/tuned");
    tuned.deploy(api).await?;
    let metadata = json!({"annotations": {"quintet.dev/max-held": "many"}});
    api.put(
        ELASTI_SERVICE,
        "shop/tuned",
        json!({"metadata": metadata, "spec": tuned.spec(&idle())}),
    )
    .await?;
    until_explained(
        api,
        "shop/tuned",
        "InvalidAnnotation",
        "quintet.dev/max-held",
    )
    .await?;
    api.put(ELASTI_SERVICE, "shop/empty", json!({})).await?;
    until_explained(api, "shop/empty", "InvalidSpec", "missing field").await?;

    // A name that no object can have is not found, and does not stand in the way of a deletion.
    for name in ["shop/web", "", "web%", "..", "a?b"] {
        let mut spec = Web::new(WEB).spec(&idle());
        (spec["service"], spec["scaleTargetRef"]["name"]) = (name.into(), name.into());
        api.put(ELASTI_SERVICE, "shop/typo", json!({"spec": spec}))
            .await?;
        api.until_reason(ELASTI_SERVICE, "shop/typo", "ServiceNotFound")
            .await?;
        api.delete(ELASTI_SERVICE, "shop/typo").await?;
        api.until_gone(ELASTI_SERVICE, "shop/typo").await?;
    }

    // Endpoints that someone set by hand must not be deleted.
    let mut external = Web::new("shop/external");
    external.service["selector"] = json!({});
    external.deploy(api).await?;
    api.put(
        ENDPOINTS,
        "shop/external",
        json!({"subsets": [{"addresses": [{"ip": "192.0.2.9"}]}]}),
    )
    .await?;
    external.manage(api, &json!({"type": "traffic"})).await?;
    until_explained(
        api,
        "shop/external",
        "ForeignEndpoints",
        "Endpoints external",
    )
    .await?;

    let as_typed = json!({"query": "0", "threshold": "500m", "uptimeFilter": r#"{job="self"}"#});
    ensure_only_a_good_one_sleeps(&rig, &json!({"type": "prometheus", "metadata": as_typed}))
        .await?;
    api.get(ENDPOINTS, "shop/external").await?;

    ensure_a_second_claim_waits(&rig).await
}

/// Changes to the Service and to the spec, with the reason and the words that must then be given.
fn bad_cases() -> Vec<(Value, Value, &'static str, &'static str)> {
    let asking = |text| json!({"triggers": [query(text)]});
    let with = |name: &str, value: &str| {
        let mut trigger = idle();
        trigger["metadata"][name] = value.into();
        json!({"triggers": [trigger]})
    };
    vec![
        (
            json!({}),
            json!({"service": "absent"}),
            "ServiceNotFound",
            "absent",
        ),
        (
            json!({}),
            json!({"scaleTargetRef": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "x"}}),
            "WorkloadNotFound",
            "Rollout x",
        ),
        (
            json!({}),
            json!({"enabledPeriod": {"schedule": "0 0 31 2 *"}}),
            "InvalidSpec",
            "never fires",
        ),
        (
            json!({}),
            json!({"awakeHours": "Mo-Fr 8-19", "triggers": []}),
            "InvalidSpec",
            "is no day",
        ),
        (
            json!({}),
            with("serverAdress", "http://unlisted.invalid"),
            "InvalidSpec",
            "serverAddress",
        ),
        (
            json!({}),
            with("threshold", "0"),
            "InvalidSpec",
            "never sleeps",
        ),
        (
            json!({}),
            with("uptimeFilter", "job="),
            "TriggerFailed",
            "metadata.uptimeFilter",
        ),
        (
            json!({}),
            with("threshold", "lots"),
            "InvalidSpec",
            "threshold",
        ),
        (
            json!({}),
            with("uptimeFilter", r#"container="other""#),
            "PrometheusNotUp",
            "other",
        ),
        (
            json!({}),
            asking("sum("),
            "TriggerFailed",
            "unclosed left parenthesis",
        ),
        (
            json!({}),
            asking("no_such_series"),
            "TriggerFailed",
            "exactly one series",
        ),
        (json!({}), asking("vector(-1/0)"), "TriggerFailed", "finite"),
        (json!({}), asking("vector(NaN)"), "Waking", ""),
        (json!({}), json!({"triggers": []}), "Waking", ""),
        (
            json!({}),
            json!({"triggers": [{"type": "traffic"}]}),
            "NotObserved",
            "observer.enabled",
        ),
        (
            json!({"clusterIP": "None"}),
            json!({"minTargetReplicas": 2}),
            "UnsuitableService",
            "headless",
        ),
        (
            json!({"ports": [{"port": 53, "protocol": "UDP"}]}),
            json!({}),
            "UnsuitableService",
            "no TCP port",
        ),
    ]
}

/// A second claim changes nothing, not even when it is deleted, and inherits when the first goes.
async fn ensure_a_second_claim_waits(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    let claim = async || {
        api.put(
            ELASTI_SERVICE,
            "shop/another",
            json!({"spec": Web::new(WEB).spec(&idle())}),
        )
        .await
    };
    claim().await?;
    until_explained(api, "shop/another", "ServiceClaimed", "ElastiService web").await?;
    api.delete(ELASTI_SERVICE, "shop/another").await?;
    api.until_gone(ELASTI_SERVICE, "shop/another").await?;
    ensure_eq!(
        rig.controller
            .metric("elasti_operator_scale_counter", "")
            .await?,
        0
    );
    claim().await?;
    api.delete(DEPLOYMENT, WEB).await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    Web::new(WEB).deploy(api).await?;
    api.until_reason(ELASTI_SERVICE, "shop/another", "Asleep")
        .await?;
    let slice = api.get(ENDPOINT_SLICE, "shop/web-quintet-resolver").await?;
    ensure_eq!(
        slice["metadata"]["annotations"]["quintet.dev/owner"],
        "shop/another"
    );
    Ok(())
}

/// The first segment of each request's path, and its credential.
type Seen = Arc<Mutex<std::collections::BTreeSet<(String, String)>>>;

/// A stand-in for what a real Prometheus cannot be made to do. The path says how it behaves.
async fn odd_prometheus(redirect_to: String) -> Result<(String, Seen)> {
    let listener = TcpListener::bind((loopback(), 0)).await?;
    let seen = Seen::default();
    let address = listener.local_addr()?.to_string();
    let log = seen.clone();
    let answer = async move |request: Request| {
        let mode = request
            .uri()
            .path()
            .split('/')
            .nth(1)
            .unwrap_or_default()
            .to_owned();
        let query = request.uri().query().unwrap_or_default().to_owned();
        let credential = request
            .headers()
            .get("authorization")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        log.lock().insert((mode.clone(), credential));
        let redirect = |host: &str| {
            axum::response::Redirect::temporary(&format!("http://{host}/moved?{query}"))
        };
        match mode.as_str() {
            "slow" => std::future::pending().await,
            "html" => "<html>".into_response(),
            "partial" => json!({"data": {"result": []}, "warnings": ["a store is down"]}).to_string().into_response(),
            "default" => redirect(&redirect_to).into_response(),
            "astray" => redirect("unlisted.invalid").into_response(),
            _ => json!({"data": {"result": [{"value": [0, if query.contains("min") { "1" } else { "0" }]}]}})
                .to_string()
                .into_response(),
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok((address, seen))
}

pub async fn an_odd_prometheus_causes_no_sleep_and_gets_no_credential() -> Result<()> {
    let (other, seen_by_other) = odd_prometheus(String::new()).await?;
    let (default, seen_by_default) = odd_prometheus(other.clone()).await?;
    let down = format!("{}:1", loopback());
    let values = json!({"prometheusAddress": format!("http://{default}/default"), "prometheusAllowedAddresses": [other, down]});
    let rig = Rig::start(values).await?;
    let cases = [
        ("slow", format!("{other}/slow"), "no answer within"),
        ("html", format!("{default}/html"), "not JSON"),
        (
            "partial",
            format!("{other}/partial"),
            "may be partial: a store is down",
        ),
        ("down", down, "refused"),
        (
            "unlisted",
            "unlisted.invalid".into(),
            "unlisted.invalid is not among",
        ),
        (
            "astray",
            format!("{other}/astray"),
            "unlisted.invalid is not among",
        ),
    ];
    let api = &rig.api;
    try_join_all(cases.map(async |(name, address, naming)| {
        let web = Web::new(&format!("shop/{name}"));
        let mut trigger = idle();
        trigger["metadata"]["serverAddress"] = format!("http://{address}").into();
        if name == "slow" {
            trigger["metadata"]["headers"] = json!({"Authorization": "Bearer own"});
        }
        web.deploy(api).await?;
        web.manage(api, &trigger).await?;
        until_explained(api, &web.key.to_string(), "TriggerFailed", naming).await
    }))
    .await?;
    ensure_only_a_good_one_sleeps(&rig, &idle()).await?;

    let list = |seen: &Seen| {
        seen.lock()
            .iter()
            .map(|(mode, credential)| format!("{mode}:{credential}"))
            .collect::<Vec<_>>()
    };
    ensure_eq!(list(&seen_by_default), ["default:Bearer default", "html:"]);
    ensure_eq!(
        list(&seen_by_other),
        ["astray:", "moved:", "partial:", "slow:Bearer own"]
    );
    ensure!(
        !rig.controller.process.log().contains("Bearer"),
        "a credential was logged"
    );
    Ok(())
}

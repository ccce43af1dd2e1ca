//! Workloads of each kind, and the others who scale them.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{
    ThirdParty, condition, ensure_eq,
    proxy::{Action, Call, Tap},
    scenarios::scale_to_zero::{ELASTI_SERVICE, WEB, Web},
    text,
};
use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, SERVICE, STATEFUL_SET},
};
use serde_json::{Value, json};

use super::{PAUSED, PAUSED_REPLICAS, Rig, SCALED_OBJECT, idle, query};

const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");

pub async fn every_kind_of_target_sleeps_and_keda_follows() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    tokio::try_join!(
        ThirdParty::KEDA.install(&rig.api),
        ThirdParty::ARGO_ROLLOUTS.install(&rig.api)
    )?;
    let users_pause = json!({PAUSED: "true"});
    let cases = [
        ("old-deployment", DEPLOYMENT, "deployments", json!({})),
        ("set", STATEFUL_SET, "StatefulSet", users_pause.clone()),
        ("rollout", ROLLOUT, "Rollout", json!({})),
        ("old-rollout", ROLLOUT, "rollouts", json!({})),
    ];
    let rig = &rig;
    let users_pause = &users_pause;
    let cycles = cases.map(async |(name, kind, spelling, annotations)| {
        let api = &rig.api;
        let key = &format!("shop/{name}");
        let web = Web {
            kind,
            ..Web::new(key)
        };
        web.deploy(api).await?;
        let mut spec = web.spec(&idle());
        (spec["scaleTargetRef"]["kind"], spec["minTargetReplicas"]) = (spelling.into(), 2.into());
        spec["autoscaler"] = json!({"type": "keda", "name": name});
        api.put(ELASTI_SERVICE, key, json!({"spec": spec})).await?;
        api.until_reason(ELASTI_SERVICE, key, "AutoscalerNotFound")
            .await?;
        api.put(
            SCALED_OBJECT,
            key,
            json!({"metadata": {"annotations": annotations}, "spec": {"minReplicaCount": 1}}),
        )
        .await?;
        let ensure_keda = async |ours: Value| {
            let expected = if annotations == *users_pause {
                users_pause
            } else {
                &ours
            };
            ensure_eq!(
                api.get(SCALED_OBJECT, key).await?["metadata"]["annotations"],
                *expected
            );
            Ok(())
        };

        rig.until_replicas(&web, 0).await?;
        ensure_keda(json!({PAUSED: "true", PAUSED_REPLICAS: "0", "quintet.dev/paused-for": name}))
            .await?;
        api.delete(ELASTI_SERVICE, key).await?;
        rig.until_replicas(&web, 2).await?;
        ensure_keda(Value::Null).await?;
        rig.slice(&web).await?;
        api.until_reason(ELASTI_SERVICE, key, "Waking").await?;
        rig.set_ready(&web).await?;
        api.until_gone(ELASTI_SERVICE, key).await
    });
    futures::future::try_join_all(cycles).await.map(drop)
}

pub async fn keda_is_kept_from_scaling_a_woken_workload_to_zero() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api;
    ThirdParty::KEDA.install(api).await?;
    web.deploy(api).await?;
    api.put(SCALED_OBJECT, WEB, json!({"spec": {}})).await?;
    let mut spec = web.spec(&idle());
    spec["autoscaler"] = json!({"type": "keda", "name": "web"});
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    api.patch(
        ELASTI_SERVICE,
        WEB,
        json!({"spec": {"cooldownPeriod": 900}}),
    )
    .await?;
    let state = |object: &Value| {
        json!(
            [
                PAUSED,
                PAUSED_REPLICAS,
                "autoscaling.keda.sh/force-activation"
            ]
            .map(|name| &object["metadata"]["annotations"][name])
        )
    };

    rig.send_held_request(&web).await?;
    rig.until_replicas(&web, 1).await?;
    ensure_eq!(
        state(&api.get(SCALED_OBJECT, WEB).await?),
        json!(["true", null, "true"])
    );
    rig.set_ready(&web).await?;
    api.until(SCALED_OBJECT, WEB, "may scale out", |object| {
        state(object) == json!([null, null, "true"])
    })
    .await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    let released = api.get(SCALED_OBJECT, WEB).await?;
    ensure_eq!(state(&released), json!([null, null, null]));
    ensure!(
        !released["metadata"]["managedFields"]
            .to_string()
            .contains("scale-to-zero"),
        "{released}"
    );
    Ok(())
}

/// The removal of the last finalizer returns the object's old version, so the cache cannot be waited for.
pub async fn a_lagging_cache_does_not_finalize_an_object_again() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let tap = Tap::default();
    let api = &rig.api.clone();
    ThirdParty::KEDA.install(api).await?;
    rig.controller.process.terminate().await?;
    let lags = |call: &Call| call.is_watch() && call.resource() == ELASTI_SERVICE.plural;
    tap.set_rule(move |call| {
        if lags(call) {
            Action::Lag(Duration::from_secs(3))
        } else {
            Action::Forward
        }
    });
    let _proxy = rig.start_controller_behind(&tap).await?;
    web.deploy(api).await?;
    rig.set_ready(&web).await?;
    api.put(SCALED_OBJECT, WEB, json!({"spec": {}})).await?;
    let mut spec = web.spec(&idle());
    (spec["autoscaler"], spec["cooldownPeriod"]) =
        (json!({"type": "keda", "name": "web"}), 900.into());
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    api.until(SCALED_OBJECT, WEB, "is kept from zero", |object| {
        object["metadata"]["annotations"].is_object()
    })
    .await?;

    api.delete(ELASTI_SERVICE, WEB).await?;
    api.until_gone(ELASTI_SERVICE, WEB).await?;
    let released = api.get(SCALED_OBJECT, WEB).await?;
    api.annotate(DEPLOYMENT, WEB, "starts", Some("a reconcile"))
        .await?;
    rig.controller
        .until_metric("elasti_operator_CRD_finalizer_counter", "", |count| {
            count == 0
        })
        .await?;
    ensure_eq!(api.get(SCALED_OBJECT, WEB).await?, released);
    Ok(())
}

pub async fn a_fight_over_replicas_is_reported() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api;
    web.deploy(api).await?;
    web.manage(api, &idle()).await?;
    for _ in 0..2 {
        rig.until_replicas(&web, 0).await?;
        api.kubectl(
            r#"-n shop patch deployment web --field-manager=argocd -p {"spec":{"replicas":3}}"#,
        )
        .await?;
    }
    let names_the_other_manager =
        |object: &Value| text(&condition(object, "Warning")["message"]).starts_with("argocd keeps");
    api.until(
        ELASTI_SERVICE,
        WEB,
        "reports the fight",
        names_the_other_manager,
    )
    .await?;
    api.until_events("shop", "ReplicasContested")
        .await
        .map(drop)
}

pub async fn a_shared_workload_sleeps_only_when_all_agree() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api;
    web.deploy(api).await?;
    api.put(SERVICE, "shop/admin", json!({"spec": web.service}))
        .await?;
    let set_admin = async |trigger: Value, period: Value| {
        let mut spec = web.spec(&trigger);
        (spec["service"], spec["enabledPeriod"]) = ("admin".into(), period);
        api.put(ELASTI_SERVICE, "shop/admin", json!({"spec": spec}))
            .await
    };
    let always = || json!({"schedule": "* * * * *", "duration": "1h"});
    set_admin(query("vector(1)"), always()).await?;
    web.manage(api, &idle()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Idle").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);

    // A metric alone wakes it, and so does the end of the period in which it may sleep.
    let never = json!({"schedule": "0 0 30 2 *"});
    for (trigger, period, why) in [
        (query("vector(1)"), always(), "a trigger is active"),
        (idle(), never, "its schedule"),
    ] {
        set_admin(idle(), always()).await?;
        rig.until_replicas(&web, 0).await?;
        set_admin(trigger, period).await?;
        rig.until_replicas(&web, 1).await?;
        e2e::eventually("an Event says why", async || {
            let events = api.until_events("shop", "Woke").await?;
            ensure!(
                events
                    .iter()
                    .any(|event| text(&event["message"]).contains(why)),
                "{events:?}"
            );
            Ok(())
        })
        .await?;
    }

    // One with no triggers follows the other, but not while it holds a request.
    let mut spec = web.spec(&idle());
    (spec["service"], spec["triggers"]) = ("admin".into(), json!([]));
    api.put(ELASTI_SERVICE, "shop/admin", json!({"spec": spec}))
        .await?;
    api.annotate(
        ELASTI_SERVICE,
        "shop/admin",
        "quintet.dev/hold-timeout",
        Some("1h"),
    )
    .await?;
    rig.until_replicas(&web, 0).await?;
    let port = rig.slice(&Web::new("shop/admin")).await?["ports"][1]["port"].take();
    let held = tokio::net::TcpStream::connect(format!("{}:{port}", rig.resolver.ip)).await?;
    rig.until_replicas(&web, 1).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Idle").await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);
    drop(held);
    rig.until_replicas(&web, 0).await?;

    // A workload that stops being the target while it sleeps is not left at zero.
    api.patch(
        ELASTI_SERVICE,
        WEB,
        json!({"spec": {"scaleTargetRef": {"name": "typo"}}}),
    )
    .await?;
    let woke = |event: &Value| event["message"] == "it is no longer the target";
    e2e::eventually("it is woken", async || {
        ensure!(
            api.until_events("shop", "Woke").await?.iter().any(woke),
            "it is not"
        );
        Ok(())
    })
    .await
}

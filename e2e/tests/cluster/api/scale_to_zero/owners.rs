//! The fields that belong to the user's own tools: a Service's selector, and a workload's replicas.

use anyhow::{Result, ensure};
use e2e::{
    Api, ensure_eq, run,
    scenarios::scale_to_zero::{ELASTI_SERVICE, RESOLVER_SLICE, WEB, Web},
    text,
};
use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, ENDPOINT_SLICE, LEASE, NODE, POD, SERVICE},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Rig, idle, query, start_controller};

const WITHHELD: &str = "quintet.dev/pods-withheld";

/// Applies the Service and the Deployment as Helm 4 does, and fails on a conflict.
async fn upgrade(api: &Api, web: &Web, replicas: i32) -> Result<()> {
    let app = json!({"app": "web"});
    let metadata = json!({"name": "web", "namespace": "shop", "labels": {"chart": "web"}});
    let template = json!({"metadata": {"labels": app}, "spec": web.pod});
    let workload =
        json!({"replicas": replicas, "selector": {"matchLabels": app}, "template": template});
    let objects = [(SERVICE, &web.service), (DEPLOYMENT, &workload)].map(|(kind, spec)| {
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}).to_string()
    });
    api.namespace("shop").await?;
    let arguments = [
        "apply",
        "--server-side",
        "--field-manager=helm",
        "--filename=-",
    ];
    run(api.command("kubectl").args(arguments), &objects.concat())
        .await
        .map(drop)
}

/// Each manager of the object, with the fields that it owns.
async fn owners(api: &Api, kind: Kind) -> Result<Vec<Value>> {
    let entries: Vec<Value> =
        serde_json::from_value(api.get(kind, WEB).await?["metadata"]["managedFields"].take())?;
    Ok(entries
        .iter()
        .map(|entry| json!([entry["manager"], entry["operation"], entry["fieldsV1"]]))
        .collect())
}

async fn until_withheld(api: &Api, withheld: bool) -> Result<Value> {
    let holds = |service: &Value| {
        [&service["spec"]["selector"], &service["metadata"]["labels"]]
            .map(|labels| labels[WITHHELD].is_string())
            == [withheld; 2]
    };
    api.until(
        SERVICE,
        WEB,
        &format!("has its pods withheld: {withheld}"),
        holds,
    )
    .await
}

/// Leaves a sleep waiting for the resolver's word, with the resolver stopped.
async fn stall_a_sleep(rig: &Rig, web: &Web) -> Result<()> {
    web.manage(&rig.api, &query("vector(1)")).await?;
    let reports_ports = |lease: &Value| {
        let report = serde_json::from_str::<Value>(text(
            &lease["metadata"]["annotations"]["quintet.dev/report"],
        ));
        report.is_ok_and(|report| report["ports"][1].is_number())
    };
    rig.api
        .until(LEASE, "quintet/a", "reports both ports", reports_ports)
        .await?;
    rig.resolver.process.signal(Signal::STOP)?;
    web.manage(&rig.api, &idle()).await?;
    until_withheld(&rig.api, true).await.map(drop)
}

async fn deploy_without_hook(rig: &Rig) -> Result<Web> {
    let mut web = Web::new(WEB);
    web.container()["lifecycle"] = json!({});
    upgrade(&rig.api, &web, 1).await?;
    rig.set_ready(&web).await?;
    Ok(web)
}

pub async fn pods_are_withheld_in_the_name_of_the_selectors_owner() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let web = deploy_without_hook(&rig).await?;
    let spec = api.get(SERVICE, WEB).await?["spec"].take();
    let owners_before = owners(api, SERVICE).await?;

    stall_a_sleep(&rig, &web).await?;
    rig.slice(&web).await?;
    e2e::eventually("the controller owns no field", async || {
        ensure_eq!(owners(api, SERVICE).await?, owners_before);
        Ok(())
    })
    .await?;
    upgrade(api, &web, 1).await?;
    until_withheld(api, true).await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);

    rig.resolver.process.signal(Signal::CONT)?;
    rig.until_replicas(&web, 0).await?;
    ensure_eq!(until_withheld(api, false).await?["spec"], spec);
    ensure_eq!(owners(api, SERVICE).await?, owners_before);
    Ok(())
}

/// Kubernetes' own controller writes the slices. The pod exists only in the API, and never listens.
pub async fn an_upgrade_does_not_publish_a_pod_that_has_no_probe() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let mut web = Web::new(WEB);
    rig.plane.run_controllers("endpointslice")?;
    let api = &rig.api;
    web.container()["readinessProbe"] = Value::Null;
    upgrade(api, &web, 0).await?;
    web.manage(api, &query("vector(1)")).await?;
    until_withheld(api, true).await?;
    let mut pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": web.pod});
    pod["spec"]["nodeName"] = "worker".into();
    api.put(NODE, "worker", json!({})).await?;
    api.put(POD, WEB, pod).await?;
    let address = "192.0.2.9";
    let ready = json!([{"type": "Ready", "status": "True"}]);
    api.patch_status(
        POD,
        WEB,
        json!({"podIP": address, "podIPs": [{"ip": address}], "conditions": ready}),
    )
    .await?;

    // With the controller stopped, nobody puts the selector's key back.
    rig.controller.process.signal(Signal::STOP)?;
    upgrade(api, &web, 1).await?;
    e2e::eventually("Kubernetes is refused", async || {
        let events = api
            .until_events("shop", "FailedToUpdateEndpointSlices")
            .await?;
        ensure!(
            events
                .iter()
                .any(|event| text(&event["message"]).contains("keeps the pods out")),
            "{events:?}"
        );
        Ok(())
    })
    .await?;
    ensure_eq!(published(api).await?, 0);

    api.patch(
        SERVICE,
        WEB,
        json!({"metadata": {"labels": {WITHHELD: null}}}),
    )
    .await?;
    e2e::eventually("the step in the message brings the pod back", async || {
        ensure_eq!(published(api).await?, 1);
        Ok(())
    })
    .await
}

/// The endpoints that Kubernetes has given the Service.
async fn published(api: &Api) -> Result<usize> {
    let selector = "kubernetes.io/service-name=web,endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io";
    let slices = api
        .list(&format!(
            "/apis/discovery.k8s.io/v1/endpointslices?labelSelector={selector}"
        ))
        .await?;
    Ok(slices
        .iter()
        .filter_map(|slice| slice["endpoints"].as_array())
        .map(Vec::len)
        .sum())
}

pub async fn a_contested_or_orphaned_selector_is_handed_back() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let api = &rig.api.clone();
    let web = deploy_without_hook(&rig).await?;
    stall_a_sleep(&rig, &web).await?;
    for _ in 0..4 {
        until_withheld(api, true).await?;
        upgrade(api, &web, 1).await?;
    }
    api.until_reason(ELASTI_SERVICE, WEB, "SelectorContested")
        .await?;
    ensure_as_applied(api, &web).await?;
    ensure_eq!(api.get(DEPLOYMENT, WEB).await?["spec"]["replicas"], 1);

    // A pod that starts with no probe is still kept out, by the label alone.
    let mut starting = Web::new(WEB);
    starting
        .container()
        .as_object_mut()
        .and_then(|container| container.remove("readinessProbe"));
    upgrade(api, &starting, 1).await?;
    api.patch_status(DEPLOYMENT, WEB, json!({"readyReplicas": 0}))
        .await?;
    let service = api
        .until(SERVICE, WEB, "has the label", |service| {
            service["metadata"]["labels"][WITHHELD].is_string()
        })
        .await?;
    ensure_eq!(service["spec"]["selector"], web.service["selector"]);
    upgrade(api, &web, 1).await?;
    rig.set_ready(&web).await?;

    // A new controller tries again. It dies halfway, and someone tears the finalizer off.
    rig.controller.process.terminate().await?;
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    until_withheld(api, true).await?;
    rig.controller.process.terminate().await?;
    api.patch(
        ELASTI_SERVICE,
        WEB,
        json!({"metadata": {"finalizers": null}}),
    )
    .await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    api.until_gone(ENDPOINT_SLICE, RESOLVER_SLICE).await?;
    ensure_as_applied(api, &web).await
}

async fn ensure_as_applied(api: &Api, web: &Web) -> Result<()> {
    let service = api.get(SERVICE, WEB).await?;
    ensure_eq!(service["spec"]["selector"], web.service["selector"]);
    ensure_eq!(service["metadata"]["labels"], json!({"chart": "web"}));
    Ok(())
}

pub async fn a_raise_leaves_the_replicas_to_their_owner() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api;
    upgrade(api, &web, 1).await?;
    let mut spec = web.spec(&query("vector(1)"));
    spec["minTargetReplicas"] = 2.into();
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    rig.until_replicas(&web, 2).await?;
    e2e::eventually("an upgrade meets no conflict", async || {
        upgrade(api, &web, 3).await
    })
    .await?;

    // That takes the right to patch workloads, which the chart's admission policy narrows again.
    let patch = r#"-n shop patch deployment web --dry-run=server -p {"spec":{"paused":true}}"#;
    e2e::eventually("the controller may change nothing else", async || {
        let refusal = api
            .kubectl(&format!(
                "{patch} --as system:serviceaccount:quintet:scale-to-zero"
            ))
            .await;
        ensure!(
            refusal.is_err_and(|error| error.to_string().contains("only through /scale")),
            "it may"
        );
        Ok(())
    })
    .await?;
    api.kubectl(patch).await.map(drop)
}

pub async fn a_workload_that_may_not_be_updated_still_sleeps() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    let api = &rig.api;
    let web = deploy_without_hook(&rig).await?;
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "frozen"}, "spec": spec});
        api.apply("", &object.to_string()).await?;
    }
    e2e::eventually("the policy holds", async || {
        ensure!(
            api.kubectl("-n shop annotate deployment web a=b --dry-run=server")
                .await
                .is_err(),
            "it does not"
        );
        Ok(())
    })
    .await?;
    let mut spec = web.spec(&query("vector(1)"));
    spec["minTargetReplicas"] = 2.into();
    api.put(ELASTI_SERVICE, WEB, json!({"spec": spec})).await?;
    api.until(ELASTI_SERVICE, WEB, "warns", |object| {
        e2e::condition(object, "Warning")["reason"] == "FieldNotHandedBack"
    })
    .await?;
    web.manage(api, &idle()).await?;
    rig.until_replicas(&web, 0).await?;
    until_withheld(api, false).await.map(drop)
}

pub async fn a_new_controller_knows_the_replicas_and_who_woke_them() -> Result<()> {
    let mut rig = Rig::start(json!({})).await?;
    let web = Web::new(WEB);
    let api = &rig.api.clone();
    upgrade(api, &web, 3).await?;
    web.manage(api, &idle()).await?;
    api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;

    rig.controller.process.terminate().await?;
    api.kubectl("-n shop scale deployment/web --replicas=2")
        .await?;
    let woken = jiff::Timestamp::now();
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    rig.until_replicas(&web, 0).await?;
    let asleep = api.until_reason(ELASTI_SERVICE, WEB, "Asleep").await?;
    let last_active: jiff::Timestamp = text(&asleep["status"]["lastScaledUpTime"]).parse()?;
    ensure!(
        last_active > woken,
        "its cooldown ran from {last_active}, before it was woken"
    );

    rig.controller.process.terminate().await?;
    rig.controller = start_controller(&rig.plane, &rig.release).await?;
    api.delete(ELASTI_SERVICE, WEB).await?;
    rig.until_replicas(&web, 2).await
}

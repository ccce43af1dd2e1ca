//! Coming from KubeElasti, and leaving again.

use anyhow::{Context, Result, ensure};
use e2e::{
    ThirdParty, Traffic,
    chart::{in_checkout, objects_in},
    ensure_eq, kubeelasti_crd, run,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web, ports},
    text,
};
use futures::future::try_join_all;
use quintet::meta::kinds::{
    CLUSTER_ROLE, DEPLOYMENT, ENDPOINT_SLICE, NAMESPACE, SERVICE, STATEFUL_SET,
};
use serde_json::{Value, json};

use super::{CHART, TestEnv, with_env};
use crate::api::{
    scale_to_zero::{KubeElasti, SCALED_OBJECT, idle, query},
    upstream,
};

/// Each has lost the controller's finalizer, and answers.
async fn ensure_reachable(env: &TestEnv, webs: &[Web]) -> Result<()> {
    for web in webs {
        ensure_eq!(
            env.api.get(ELASTI_SERVICE, &web.key.to_string()).await?["metadata"]["finalizers"],
            Value::Null
        );
        env.client(&format!("fetch http://{}/", web.key.name))
            .await?;
    }
    Ok(())
}

async fn ensure_released(env: &TestEnv, webs: &[Web]) -> Result<()> {
    ensure_reachable(env, webs).await?;
    let ours = "get services,endpointslices,configmaps --selector quintet.dev/managed-by=scale-to-zero --output name";
    e2e::eventually("no child is left", async || {
        for namespace in [env.namespace, "quintet"] {
            ensure_eq!(
                env.api.kubectl(&format!("-n {namespace} {ours}")).await?,
                ""
            );
        }
        Ok(())
    })
    .await
}

pub async fn a_removal_with_or_without_hooks_leaves_services_reachable() -> Result<()> {
    with_env("removal", async |env| {
        let api = &env.api;
        let mut webs = [env.web("queried"), env.web("measured")];
        webs[1].service["selector"] = json!({});
        let triggers = [idle(), json!({"type": "traffic"})];
        let fall_asleep = async || {
            try_join_all(
                webs.iter()
                    .zip(&triggers)
                    .map(|(web, trigger)| env.put_to_sleep(web, trigger)),
            )
            .await
        };

        let values = env.values(&json!({}));
        env.node.apply_without_helm(CHART, &values).await?;
        fall_asleep().await?;
        env.node.delete_without_helm(CHART, &values).await?;
        ensure_released(env, &webs).await?;

        api.patch(
            SERVICE,
            "removal/measured",
            json!({"spec": {"selector": null}}),
        )
        .await?;
        // Helm would refuse the CRD, which it did not install.
        api.kubectl("delete crd elastiservices.elasti.truefoundry.com")
            .await?;
        env.install(&json!({})).await?;
        fall_asleep().await?;
        let load = env.start_load(&webs[1], 100)?;
        env.node.uninstall(CHART).await?;
        load.stop().await?;
        ensure_released(env, &webs).await
    })
    .await
}

pub async fn an_upgrade_an_uninstall_and_a_namespace_deletion_release_without_hooks() -> Result<()>
{
    with_env("leaving", async |env| {
        let TestEnv { api, node, .. } = env;
        let slow = |name| env.web(name).starting_in(5000);
        let mut webs = [slow("queried"), env.web("measured"), slow("unprobed")];
        webs[1].service["selector"] = json!({});
        webs[2].container()["readinessProbe"] = Value::Null;
        // Leaves two asleep, and one awake behind the resolvers.
        let manage = async || {
            let awake = async {
                webs[1].deploy(api).await?;
                api.patch(SERVICE, "leaving/measured", json!({"spec": {"selector": null}})).await?;
                let mut spec = webs[1].spec(&json!({"type": "traffic"}));
                spec["cooldownPeriod"] = 900.into();
                api.put(ELASTI_SERVICE, "leaving/measured", json!({"spec": spec})).await?;
                api.until_exists(ENDPOINT_SLICE, "leaving/measured-quintet-resolver").await?;
                env.until_reachable(&webs[1]).await
            };
            let trigger = idle();
            let [queried, unprobed] = [&webs[0], &webs[2]].map(|web| env.put_to_sleep(web, &trigger));
            tokio::try_join!(queried, unprobed, awake).map(drop)
        };
        // The woken workloads are still starting when the change that follows takes effect.
        let call_all = || webs.iter().map(|web| env.start_load(web, 100)).collect::<Result<Vec<_>>>();
        let ensure_none_lost = async |loads: Vec<Traffic>| try_join_all(loads.into_iter().map(Traffic::stop)).await;

        env.install(&json!({})).await?;
        manage().await?;
        let loads = call_all()?;
        node.upgrade(CHART, &json!({"watchNamespaces": ["default"]})).await?;
        api.until_gone(CLUSTER_ROLE, "quintet-scale-to-zero-managed").await?;
        ensure_none_lost(loads).await?;
        ensure_reachable(env, &webs).await?;

        node.roll_back(CHART).await?;
        manage().await?;
        let loads = call_all()?;
        node.uninstall_without_hooks(CHART).await?;
        ensure_none_lost(loads).await?;
        ensure_released(env, &webs).await?;

        env.install(&json!({})).await?;
        manage().await?;
        let loads = call_all()?;
        api.delete(NAMESPACE, "quintet").await?;
        node.until_pods_are_gone(CHART).await?;
        // Unless it changes, Kubernetes looks at it again only after half of its pods' longest grace period.
        api.kubectl("annotate namespace quintet emptied=true").await.ok();
        api.until_gone(NAMESPACE, "quintet").await?;
        ensure_none_lost(loads).await?;
        ensure_released(env, &webs).await?;
        let cluster_wide =
            "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings";
        api.kubectl(&format!("delete {cluster_wide} -l app.kubernetes.io/instance={CHART} --timeout=1m"))
            .await
            .map(drop)
    })
    .await
}

/// The old release is a stand-in: KubeElasti's CRD as an ordinary template, and a resolver that
/// answers requests itself.
async fn install_kubeelasti(env: &TestEnv) -> Result<String> {
    let api = &env.api;
    let chart = tempfile::tempdir()?;
    api.kubectl("delete crd elastiservices.elasti.truefoundry.com --ignore-not-found")
        .await?;
    let resolver = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "elasti-resolver"}, "spec": env.web("").pod});
    std::fs::create_dir(chart.path().join("templates"))?;
    for (name, content) in [
        (
            "Chart.yaml",
            "{apiVersion: v2, name: elasti, version: 0.1.30}".to_owned(),
        ),
        ("templates/crd.yaml", kubeelasti_crd().await?),
        ("templates/resolver.yaml", resolver.to_string()),
    ] {
        std::fs::write(chart.path().join(name), content)?;
    }
    let install = [
        "install",
        "elasti",
        "--namespace",
        env.namespace,
        "--wait",
        "--server-side=false",
    ];
    run(api.command("helm").args(install).arg(chart.path()), "").await?;
    api.await_crd("elastiservices.elasti.truefoundry.com")
        .await?;
    env.pod_ip("moving/elasti-resolver").await
}

pub async fn the_move_from_kubeelasti_loses_nothing() -> Result<()> {
    with_env("moving", async |env| {
        let api = &env.api;
        let old = KubeElasti::new(&env.api)?;
        let old_resolver = install_kubeelasti(env).await?;
        let webs @ [awake, called, quiet] = &["awake", "called", "quiet"].map(|name| env.web(name));
        for (web, trigger) in webs
            .iter()
            .zip([query("vector(1)"), query("vector(1)"), idle()])
        {
            web.deploy(api).await?;
            let mut spec = web.spec(&trigger);
            spec["cooldownPeriod"] = 900.into();
            api.put(ELASTI_SERVICE, &web.key.to_string(), json!({"spec": spec}))
                .await?;
            old.manage(web).await?;
        }
        for web in [called, quiet] {
            old.put_to_sleep(web, &old_resolver, ports::HTTP).await?;
        }
        tokio::try_join!(
            called.until_asleep(api),
            quiet.until_asleep(api),
            env.until_available(awake)
        )?;
        tokio::try_join!(env.until_reachable(awake), env.until_reachable(called))?;
        let objects = async || {
            api.kubectl(
                "-n moving get elastiservices,services -o jsonpath={.items[*].metadata.uid}",
            )
            .await
        };
        let before = objects().await?;

        let loads = [env.start_load(awake, 100)?, env.start_load(called, 100)?];
        let mut script =
            api.command(&in_checkout("examples/move-from-kubeelasti.sh")?.to_string_lossy());
        let moved = run(
            script.args(["elasti", "moving", "--values", "-"]),
            &env.values(&json!({})).to_string(),
        )
        .await;
        try_join_all(loads.map(Traffic::stop)).await?;
        moved?;

        ensure_eq!(objects().await?, before);
        api.until_gone(quintet::meta::kinds::POD, "moving/elasti-resolver")
            .await?;
        api.ensure_absent(ENDPOINT_SLICE, &KubeElasti::slice_key(quiet))
            .await?;
        ensure_eq!(
            api.get(DEPLOYMENT, "moving/quiet").await?["spec"]["replicas"],
            0
        );
        for web in webs {
            let answer = env
                .client(&format!("fetch http://{}/", web.key.name))
                .await?;
            ensure!(
                answer.contains(&format!("answered by {}-", web.key.name)),
                "{answer}"
            );
        }
        Ok(())
    })
    .await
}

/// Only the Prometheus and the cooldown are rewritten. Several manifests share names, so each
/// object gets a suffix.
pub async fn upstream_manifests_work() -> Result<()> {
    with_env("samples", async |env| {
        let api = &env.api;
        ThirdParty::KEDA.install(api).await?;
        env.install(&json!({})).await?;
        let mut objects = Vec::new();
        for manifest in upstream::manifests("scale-to-zero")?
            .iter()
            .filter(|text| text.contains("scaleTargetRef"))
        {
            let manifest = manifest.replace("prometheus-operated.monitoring", "prometheus.samples");
            objects.extend(objects_in(&manifest)?);
        }
        ensure_eq!(objects.len(), 8);
        try_join_all(
            objects
                .into_iter()
                .enumerate()
                .map(async |(number, mut object)| {
                    let name = format!("{}-{number}", text(&object["spec"]["service"]));
                    for path in [
                        "/metadata/name",
                        "/spec/service",
                        "/spec/scaleTargetRef/name",
                        "/spec/autoscaler/name",
                    ] {
                        object
                            .pointer_mut(path)
                            .into_iter()
                            .for_each(|field| *field = name.as_str().into());
                    }
                    object["spec"]["cooldownPeriod"] = 5.into();
                    let spec = &object["spec"];
                    let key = format!("samples/{name}");
                    let kind = if spec["scaleTargetRef"]["kind"] == "StatefulSet" {
                        STATEFUL_SET
                    } else {
                        DEPLOYMENT
                    };
                    let web = Web {
                        kind,
                        ..Web::new(&key)
                    };
                    web.deploy(api).await?;
                    api.put(SCALED_OBJECT, &key, json!({})).await?;
                    api.apply("samples", &object.to_string()).await?;

                    // With no trigger, or a threshold of zero, it never sleeps by itself, but a request wakes it.
                    if spec["triggers"][0]["metadata"]["threshold"]
                        .as_str()
                        .is_none_or(|threshold| threshold == "0")
                    {
                        env.until_available(&web).await?;
                        api.patch(kind, &key, json!({"spec": {"replicas": 0}}))
                            .await?;
                        api.until_exists(ENDPOINT_SLICE, &format!("{key}-quintet-resolver"))
                            .await?;
                    }
                    // Outside its enabledPeriod, which depends on the hour, it is woken at once.
                    if spec["enabledPeriod"].is_null() {
                        web.until_asleep(api).await?;
                    } else {
                        env.until_reachable(&web).await?;
                    }
                    if let Some(rule) = spec["probeResponse"].get(0) {
                        let path = rule["path"]["value"].as_str().context("no path")?;
                        ensure_eq!(
                            env.client(&format!("fetch http://{name}{path}")).await?,
                            text(&rule["response"]["body"])
                        );
                        ensure_eq!(env.pods(&web).await?.len(), 0);
                    }
                    let answer = env.client(&format!("fetch http://{name}/")).await?;
                    ensure!(answer.contains(&format!("answered by {name}-")), "{answer}");
                    Ok(())
                }),
        )
        .await
        .map(drop)
    })
    .await
}

//! What the values do, and what a chart is once it has left the checkout.

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, ThirdParty,
    chart::{WITH_HOOK, in_checkout, objects_in, package_of, template},
    ensure_eq, run,
    scenarios::Chart,
    text,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{everything, of_kind, pods, render};

pub async fn each_renders_the_same_from_its_package_and_beside_the_others() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let packages = folder.path().join("charts");
    let mut all_values = json!({});
    let mut apart = Vec::new();
    for chart in Chart::ALL {
        let name = chart.name();
        let values = everything(chart)?;
        let source = in_checkout("charts")?.join(name);
        run(
            Command::new("helm")
                .arg("package")
                .arg(source)
                .arg("--destination")
                .arg(&packages),
            "",
        )
        .await?;
        let package = packages.join(package_of(name));
        let rendered = template(&[WITH_HOOK, "all"], name, &values).await?;
        ensure!(
            template(&[WITH_HOOK, "all"], &package.to_string_lossy(), &values).await? == rendered,
            "{name} differs"
        );
        apart.extend(objects_in(&rendered)?);
        all_values[name] = values;
    }
    std::fs::write(
        folder.path().join("Chart.yaml"),
        "{apiVersion: v2, name: parent, version: 1.0.0}",
    )?;
    let together = objects_in(
        &template(
            &[WITH_HOOK, "all"],
            &folder.path().to_string_lossy(),
            &all_values,
        )
        .await?,
    )?;
    ensure_eq!(together.len(), apart.len());
    ensure_eq!(
        together.iter().find(|object| !apart.contains(object)),
        None::<&Value>
    );
    Ok(())
}

pub async fn a_wrong_value_is_refused_by_name() -> Result<()> {
    for chart in Chart::ALL {
        for (key, value, named) in [
            ("replicaCount", json!(2), "replicaCount"),
            ("image", json!({"tags": "1"}), "tags"),
            ("image", json!({"digest": "abc"}), "/image/digest"),
            ("logFormat", json!("yaml"), "/logFormat"),
            ("logFormat", Value::Null, "logFormat"),
            ("watchNamespaces", json!(["a,b"]), "/watchNamespaces/0"),
            ("podLabels", json!({"a": true}), "/podLabels/a"),
            ("resources", json!({"limit": {}}), "limit"),
            (
                "serviceMonitor",
                json!({"enabled": false}),
                "need serviceMonitor.enabled",
            ),
            (
                "alerts",
                json!({"enabled": true, "disabled": ["Nope"]}),
                "has Nope, but the alerts are",
            ),
        ] {
            let mut values = everything(chart)?;
            values[key] = value;
            ensure_refused(chart.name(), chart, &values, named).await?;
        }
        for release in ["1st", "a.b"] {
            ensure_refused(
                release,
                chart,
                &chart.values("node"),
                "the release's name must",
            )
            .await?;
        }
    }
    Ok(())
}

pub async fn values_that_cannot_work_are_refused_by_their_chart() -> Result<()> {
    let cstor = Chart::CstorReplica;
    let virtualservice = Chart::VirtualService;
    let engine = |socket: &str, lock: &str| json!({"image": "engine", "socketFolder": socket, "lockFile": lock});
    for (chart, key, value, named) in [
        (
            cstor,
            "pool",
            json!({"node": "node", "cspiId": "id"}),
            "name the pool",
        ),
        (
            cstor,
            "pool",
            json!({"node": "node", "name": "pool"}),
            "name the pool",
        ),
        (cstor, "pool", json!({"cstorId": "id"}), "pool.node must"),
        (
            cstor,
            "engine",
            json!({"socketFolder": "/run"}),
            "engine.image must",
        ),
        (cstor, "engine", engine("", ""), "set either"),
        (cstor, "engine", engine("/run", "/lock"), "set either"),
        (
            cstor,
            "engine",
            engine("", "/lock"),
            "needs engine.deviceFolders",
        ),
        (cstor, "pool", json!({"deployment": "a"}), "rules out"),
        (cstor, "export", json!({"volume": "v"}), "set both"),
        (cstor, "export", json!({"claim": "c"}), "set both"),
        (cstor, "resyncInterval", json!(86_401), "/resyncInterval"),
        (
            Chart::ScaleToZero,
            "resolver",
            json!({"holdTimeout": "1h"}),
            "must exceed resolver.holdTimeout",
        ),
        (
            virtualservice,
            "forgetAfter",
            json!("720h"),
            "logMissesOnly rules out",
        ),
        (
            virtualservice,
            "lazyRoutes",
            json!(true),
            "logMissesOnly rules out",
        ),
        (
            virtualservice,
            "firstCall",
            json!("passthrough"),
            "/firstCall",
        ),
        (
            virtualservice,
            "prometheusCa",
            json!({"secretName": "a", "configMapName": "b"}),
            "not both",
        ),
        (
            virtualservice,
            "silenceAfter",
            json!("1.5s"),
            "/silenceAfter",
        ),
        (
            virtualservice,
            "silenceAfter",
            json!("1999ms"),
            "/silenceAfter",
        ),
    ] {
        let mut values = match chart {
            Chart::VirtualService => {
                json!({"logMissesOnly": true, "silenceAfter": "2s", "prometheusWindow": "1w 2 days"})
            }
            _ => chart.values("node"),
        };
        render(chart, &values).await?;
        values[key] = value;
        ensure_refused(chart.name(), chart, &values, named).await?;
    }
    Ok(())
}

async fn ensure_refused(release: &str, chart: Chart, values: &Value, naming: &str) -> Result<()> {
    let rendered = template(&[WITH_HOOK, release], chart.name(), values).await;
    let refusal = rendered
        .err()
        .with_context(|| format!("{release} with {values} is accepted"))?;
    ensure!(
        refusal
            .to_string()
            .split("failed:")
            .last()
            .is_some_and(|message| message.contains(naming)),
        "{refusal}"
    );
    Ok(())
}

pub async fn values_reach_every_pod_and_the_server_accepts_them() -> Result<()> {
    let plane = ControlPlane::start().await?;
    for namespace in ["quintet", "istio-system"] {
        plane.api.namespace(namespace).await?;
    }
    ThirdParty::PROMETHEUS_OPERATOR.install(&plane.api).await?;
    let digest = format!("sha256:{}", "0".repeat(64));
    let for_pods = json!({
        "podLabels": {"team": "a", "app.kubernetes.io/name": "other"}, "podAnnotations": {"note": "b"},
        "extraEnv": [{"name": "RUST_LOG", "value": "debug"}], "tolerations": [{"operator": "Exists"}],
        "extraVolumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    });
    for chart in Chart::ALL {
        let mut values = everything(chart)?;
        for (key, value) in for_pods.as_object().into_iter().flatten() {
            values[key] = value.clone();
        }
        if let Chart::ScaleToZero = chart {
            values["resolver"] = for_pods.clone();
        }
        (values["image"]["digest"], values["imagePullSecrets"]) =
            (json!(digest), json!([{"name": "registry"}]));
        values["image"]["tag"] = 20_261_227.into();
        (values["commonLabels"], values["commonAnnotations"]) =
            (json!({"cost": "c"}), json!({"owner": "d"}));
        let objects = render(chart, &values).await?;
        plane
            .api
            .apply(
                "",
                &objects.iter().map(Value::to_string).collect::<String>(),
            )
            .await?;

        for metadata in objects.iter().map(|object| &object["metadata"]) {
            ensure_eq!(
                [
                    &metadata["labels"]["cost"],
                    &metadata["annotations"]["owner"]
                ],
                ["c", "d"]
            );
        }
        for pod in pods(&objects) {
            let labels = &pod["metadata"]["labels"];
            let spec = &pod["spec"];
            ensure_eq!(
                ["team", "cost", "app.kubernetes.io/name"].map(|key| &labels[key]),
                ["a", "c", chart.name()]
            );
            ensure_eq!(pod["metadata"]["annotations"], for_pods["podAnnotations"]);
            let container = &spec["containers"][0];
            for (list, value) in [
                (&container["env"], "extraEnv"),
                (&container["volumeMounts"], "extraVolumeMounts"),
                (&spec["volumes"], "extraVolumes"),
            ] {
                ensure_eq!(
                    list.as_array().and_then(|items| items.last()),
                    for_pods[value].get(0)
                );
            }
            ensure_eq!(
                [&spec["tolerations"], &spec["imagePullSecrets"]],
                [&for_pods["tolerations"], &values["imagePullSecrets"]]
            );
            ensure!(
                spec.to_string()
                    .contains(&format!("/{}:20261227@{digest}", chart.name())),
                "{spec}"
            );
        }
        for deployment in of_kind(&objects, "Deployment") {
            let selector = &deployment["spec"]["selector"];
            let pod = &deployment["spec"]["template"]["spec"];
            let has_budget = of_kind(&objects, "PodDisruptionBudget")
                .any(|budget| budget["spec"]["selector"] == *selector);
            ensure_eq!(has_budget, deployment["spec"]["replicas"] == 2);
            ensure!(
                pod["topologySpreadConstraints"]
                    .get(0)
                    .is_none_or(|constraint| constraint["labelSelector"] == *selector),
                "{pod}"
            );
        }
    }
    Ok(())
}

pub async fn crds_are_kept_explained_and_optional() -> Result<()> {
    fn unexplained(schema: &Value, path: &str) -> Vec<String> {
        let fields = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(name, field)| {
                let path = format!("{path}.{name}");
                unexplained(field, &path)
                    .into_iter()
                    .chain(text(&field["description"]).is_empty().then_some(path))
            });
        let elements = ["items", "additionalProperties"]
            .into_iter()
            .filter_map(|key| schema.get(key));
        fields
            .chain(elements.flat_map(|element| unexplained(element, path)))
            .collect()
    }
    for chart in Chart::ALL {
        let printed = run(Command::new(chart.name()).arg("crds"), "").await?;
        let mut values = chart.values("node");
        let printed = objects_in(&printed)?;
        let objects = render(chart, &values).await?;
        let crds: Vec<&Value> = of_kind(&objects, "CustomResourceDefinition").collect();
        // Typed, because Helm writes 1.0 as 1.
        let spec = |crd: &Value| {
            CustomResourceDefinitionSpec::deserialize(&crd["spec"])
                .map_err(|error| error.to_string())
        };
        ensure!(
            crds.iter().copied().map(spec).eq(printed.iter().map(spec)),
            "{} differs",
            chart.name()
        );
        for crd in &crds {
            let kept = json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false"});
            ensure_eq!(crd["metadata"]["annotations"], kept);
            ensure_eq!(
                unexplained(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""),
                [""; 0]
            );
        }
        if !crds.is_empty() {
            values["crds"]["enabled"] = false.into();
            ensure_eq!(
                render(chart, &values).await?.len(),
                objects.len() - crds.len()
            );
        }
    }
    Ok(())
}

/// kubectl would run it at once, and that would stop the controller and undo its work.
pub async fn a_plain_template_has_no_hook() -> Result<()> {
    for chart in [
        Chart::ScaleToZero,
        Chart::DeploymentSplitter,
        Chart::VirtualService,
    ] {
        let plain = objects_in(&template(&[chart.name()], chart.name(), &json!({})).await?)?;
        ensure_eq!(of_kind(&plain, "Job").count(), 0);
        ensure_eq!(of_kind(&render(chart, &json!({})).await?, "Job").count(), 1);
    }
    Ok(())
}

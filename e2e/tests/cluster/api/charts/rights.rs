//! What the pods may do, and what users may do with Quintet's kinds.

use anyhow::{Result, ensure};
use e2e::{ControlPlane, Release, ensure_eq, eventually, run, scenarios::Chart, text};
use quintet::meta::kinds;
use serde_json::{Value, json};

use super::{everything, of_kind, pods, render};

fn with_observer(chart: Chart, mut values: Value) -> Value {
    if matches!(chart, Chart::ScaleToZero) {
        values["observer"]["enabled"] = true.into();
    }
    values
}

pub async fn pods_are_restricted_but_for_the_listed_exceptions() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = &plane.api;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api.put(
        kinds::NAMESPACE,
        "strict",
        json!({"metadata": {"labels": labels}}),
    )
    .await?;
    for chart in Chart::ALL {
        let values = with_observer(chart, everything(chart)?);
        for pod in pods(&render(chart, &values).await?) {
            let account = format!("strict/{}", text(&pod["spec"]["serviceAccountName"]));
            api.put(kinds::SERVICE_ACCOUNT, &account, json!({})).await?;
            let container = text(&pod["spec"]["containers"][0]["name"]);
            let name = format!("strict/{}-{container}", chart.name());
            let admitted = api.put(kinds::POD, &name, pod.clone()).await;
            let as_root = [
                "restricted volume types",
                "runAsNonRoot != true",
                "runAsUser=0",
            ];
            let exceptions = match (chart, container) {
                (Chart::CstorReplica, _) => as_root.to_vec(),
                (_, "observer") => [&["unrestricted capabilities"], &as_root[..]].concat(),
                _ => {
                    admitted?;
                    continue;
                }
            };
            let refusal = admitted
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default();
            let rules = refusal
                .split("latest\": ")
                .last()
                .unwrap_or_default()
                .split("), ");
            let broken: Vec<&str> = rules.filter_map(|rule| rule.split(" (").next()).collect();
            ensure_eq!(broken, exceptions);
        }
    }
    Ok(())
}

pub async fn no_rule_has_a_wildcard_and_a_confined_release_writes_nowhere_else() -> Result<()> {
    for chart in Chart::ALL {
        let mut values = with_observer(chart, chart.values("node"));
        values["watchNamespaces"] = json!(["one"]);
        let objects = render(chart, &values).await?;
        for role in of_kind(&objects, "Role").chain(of_kind(&objects, "ClusterRole")) {
            ensure!(!role["rules"].to_string().contains('*'), "{role}");
        }
        let is_bound = |role: &&Value| {
            of_kind(&objects, "ClusterRoleBinding")
                .any(|binding| binding["roleRef"]["name"] == role["metadata"]["name"])
        };
        let rules = of_kind(&objects, "ClusterRole")
            .filter(is_bound)
            .filter_map(|role| role["rules"].as_array());
        for rule in rules.flatten() {
            let reads = |verb: &Value| ["get", "list", "watch"].contains(&text(verb));
            // A SyncTarget has no namespace.
            let is_about_members = rule["resources"] == json!(["synctargets/status"]);
            let is_about_itself =
                rule["resourceNames"] == json!([format!("quintet-{}-base", chart.name())]);
            ensure!(
                is_about_members
                    || is_about_itself
                    || rule["verbs"].as_array().into_iter().flatten().all(reads),
                "{rule}"
            );
        }
    }
    Ok(())
}

pub async fn admin_edit_and_view_cover_quintets_kinds() -> Result<()> {
    let mut plane = ControlPlane::start().await?;
    plane.run_controllers("clusterrole-aggregation")?;
    let api = &plane.api;
    api.namespace("istio-system").await?;
    for chart in [
        Chart::ScaleToZero,
        Chart::DeploymentSplitter,
        Chart::VirtualService,
        Chart::ScyllaMonitoring,
    ] {
        Release::install(&plane, chart.name(), json!({})).await?;
    }
    for (role, writes) in [("view", false), ("edit", true), ("admin", true)] {
        api.kubectl(&format!(
            "create clusterrolebinding {role} --clusterrole={role} --user={role}-user"
        ))
        .await?;
        let may = async |action: String| {
            let mut kubectl = api.command("kubectl");
            run(
                kubectl
                    .args(["auth", "can-i", "--as", &format!("{role}-user")])
                    .args(action.split(' ')),
                "",
            )
            .await
            .is_ok()
        };
        for kind in [
            "elastiservices",
            "deploymentsplits",
            "synctargets",
            "callrecords",
            "scylladbmonitorings",
        ] {
            eventually(&format!("{role} covers {kind}"), async || {
                ensure_eq!(
                    [
                        may(format!("watch {kind}")).await,
                        may(format!("create {kind}")).await
                    ],
                    [true, writes]
                );
                Ok(())
            })
            .await?;
        }
        ensure_eq!(
            may("patch deploymentsplits --subresource=scale".into()).await,
            writes
        );
        ensure_eq!(
            may("patch deploymentsplits --subresource=status".into()).await,
            false
        );
    }
    Ok(())
}

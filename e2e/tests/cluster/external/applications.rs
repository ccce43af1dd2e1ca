//! Public applications, as their makers publish them. `PUBLIC_MANIFESTS` names a folder of YAML files,
//! each of which is one application.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, ensure};
use e2e::{Kubelet, chart::objects_in, ensure_eq, text};
use quintet::meta::kinds::DEPLOYMENT;
use serde_json::{Value, json};

use crate::{
    api::deployment_splitter::fleet::Fleet,
    runner::{Need, Test, tests},
};

const FOLDER: &str = "PUBLIC_MANIFESTS";

pub fn tests() -> Vec<Test> {
    tests![each_arrives_whole_in_two_members.needs(Need::Optional(FOLDER))]
}

async fn each_arrives_whole_in_two_members() -> Result<()> {
    let mut fleet = Fleet::unjoined(2, json!({})).await?;
    fleet.plane.run_controllers("deployment,replicaset")?;
    let _kubelet = Kubelet::start(&fleet.hub);
    let files: Vec<_> = Path::new(&std::env::var(FOLDER)?)
        .read_dir()?
        .collect::<Result<_, _>>()?;
    ensure!(!files.is_empty(), "{FOLDER} is empty");
    for file in files {
        let path = file.path();
        let namespace = path
            .file_stem()
            .and_then(|stem| stem.to_str())
            .context("no name")?;
        let objects = objects_in(&std::fs::read_to_string(&path)?)?;
        convert(&fleet, namespace, &objects)
            .await
            .with_context(|| namespace.to_owned())?;
    }
    Ok(())
}

async fn convert(fleet: &Fleet, namespace: &str, objects: &[Value]) -> Result<()> {
    let hub = &fleet.hub;
    hub.namespace(namespace).await?;
    hub.apply_objects(namespace, objects).await?;
    for member in &fleet.members {
        fleet
            .join(member.name, &format!("--namespaces {namespace}"))
            .await?;
    }
    fleet.cli(&format!("convert --all -n {namespace}")).await?;

    let name = |object: &Value| {
        format!(
            "{}/{}",
            text(&object["kind"]),
            text(&object["metadata"]["name"])
        )
    };
    // An HPA arrives as its split's spec.autoscaling.
    let published = objects
        .iter()
        .filter(|object| object["kind"] != "HorizontalPodAutoscaler");
    let published: BTreeSet<String> = published.map(name).collect();
    for member in &fleet.members {
        let line = format!(
            "-n {namespace} get deployments,services,serviceaccounts,configmaps -l quintet.dev/managed-by -o json"
        );
        let listed: Value = serde_json::from_str(&member.api.kubectl(&line).await?)?;
        let arrived = listed["items"].as_array().context("no list")?;
        ensure_eq!(arrived.iter().map(name).collect::<BTreeSet<_>>(), published);
        for copy in arrived
            .iter()
            .filter(|object| object["kind"] == DEPLOYMENT.name)
        {
            let key = format!("{namespace}/{}", text(&copy["metadata"]["name"]));
            let template = hub.get(DEPLOYMENT, &key).await?;
            ensure_eq!(copy["spec"]["template"], template["spec"]["template"]);
            ensure!(
                copy["status"]["availableReplicas"].as_u64() >= Some(1),
                "{key} has no pod in {}",
                member.name
            );
        }
    }
    println!(
        "{namespace}: {} objects are in both members",
        published.len()
    );
    Ok(())
}

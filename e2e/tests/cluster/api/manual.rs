//! The manual's examples are files, and those are put to use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use e2e::{
    ControlPlane, ThirdParty,
    chart::{in_checkout, objects_in},
    ensure_eq, run,
    scenarios::deployment_splitter::{EXAMPLE, SPLIT, SYNC_TARGET, WEB},
    text,
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::deployment_splitter::fleet::Fleet;
use crate::runner::{Need, Test, tests};

/// The examples that are no manifests. The tests that use them name them.
const OTHER_EXAMPLES: [&str; 3] = [
    "move-from-kubeelasti.sh",
    "values.yaml",
    "virtualservice-mesh.yaml",
];

pub fn tests() -> Vec<Test> {
    tests![
        an_api_server_accepts_every_example,
        pages_show_only_example_files_and_their_links_lead_somewhere,
        the_example_sync_target_waits_for_its_kubeconfig,
        the_argo_cd_rule_tells_the_health_of_a_split.needs(Need::Program("lua")),
    ]
}

fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    Ok(path
        .read_dir()?
        .map(|entry| files_under(&entry?.path()))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn texts_under(path: &str) -> Result<Vec<(PathBuf, String)>> {
    let read = |file: PathBuf| Ok((file.clone(), std::fs::read_to_string(file)?));
    files_under(&in_checkout(path)?)?
        .into_iter()
        .map(read)
        .collect()
}

/// Through kubectl and with strict validation, as a user would apply it.
pub async fn an_api_server_accepts_every_example() -> Result<()> {
    let plane = ControlPlane::with_crds_for("scylla-monitoring").await?;
    let api = &plane.api;
    api.namespace("quintet").await?;
    api.namespace("apps").await?;
    ThirdParty::CSTOR.install(api).await?;
    for controller in ["scale-to-zero", "deployment-splitter"] {
        let crds = run(api.command(controller).arg("crds"), "").await?;
        api.apply("", &crds).await?;
    }
    let sources = texts_under("e2e")?;
    for (path, text) in texts_under("examples")? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if OTHER_EXAMPLES.contains(&&*name) {
            let mention = format!("examples/{name}\"");
            let is_used = sources
                .iter()
                .flat_map(|(_, source)| source.lines())
                .any(|line| line.contains(&mention) && !line.trim_start().starts_with("//"));
            ensure!(is_used, "no test uses {name}");
        } else {
            let arguments = ["apply", "--validate=strict", "--filename=-"];
            let applied = run(api.command("kubectl").args(arguments), &text).await;
            applied.with_context(|| format!("{name} is refused"))?;
        }
    }
    Ok(())
}

pub async fn pages_show_only_example_files_and_their_links_lead_somewhere() -> Result<()> {
    let examples = texts_under("examples")?;
    let manifests: Vec<_> = examples
        .iter()
        .filter(|(path, _)| {
            path.extension()
                .is_some_and(|extension| extension == "yaml")
        })
        .collect();
    let manifests: Vec<_> = manifests
        .iter()
        .map(|(_, text)| objects_in(text))
        .collect::<Result<_>>()?;
    for (page, text) in [texts_under("docs")?, texts_under("README.md")?].concat() {
        for block in text
            .split("```yaml")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
        {
            ensure!(
                manifests.contains(&objects_in(block)?),
                "{} has an example that is no file:{block}",
                page.display()
            );
        }
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_there = target.exists()
                && (anchor.is_empty() || has_heading(&std::fs::read_to_string(target)?, anchor));
            ensure!(
                is_there,
                "{} links to {link}, which does not exist",
                page.display()
            );
        }
    }
    Ok(())
}

fn has_heading(page: &str, anchor: &str) -> bool {
    let slug = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(
            |character: char| character != '-' && !character.is_alphanumeric(),
            "",
        )
    };
    page.lines()
        .filter_map(|line| line.strip_prefix('#'))
        .any(|heading| slug(heading.trim_start_matches(['#', ' '])) == anchor)
}

pub async fn the_example_sync_target_waits_for_its_kubeconfig() -> Result<()> {
    let fleet = Fleet::start(0, json!({})).await?;
    let example = include_str!("../../../../examples/deployment-splitter-target.yaml");
    fleet.hub.apply("", example).await?;
    fleet
        .hub
        .until_reason(SYNC_TARGET, "east", "NoKubeconfig")
        .await?;
    Ok(())
}

/// Argo CD does not run here. Lua 5.1, the version that it embeds, runs the rule on real statuses.
pub async fn the_argo_cd_rule_tells_the_health_of_a_split() -> Result<()> {
    let fleet = Fleet::start(1, json!({})).await?;
    let hub = &fleet.hub;
    hub.apply("apps", &EXAMPLE.replace("replicas: 11", "replicas: 1"))
        .await?;
    let mut split = hub.until_reason(SPLIT, WEB, "Available").await?;
    ensure_eq!(argo_cd_health(&split).await?, "Healthy");
    split["metadata"]["generation"] = 1000.into();
    ensure_eq!(argo_cd_health(&split).await?, "Progressing");
    split["status"].take();
    ensure_eq!(argo_cd_health(&split).await?, "Progressing");

    hub.kubectl("-n apps set image deployment/web web=localhost/broken:2")
        .await?;
    let split = fleet.until_template_is("Progressing").await?;
    ensure_eq!(argo_cd_health(&split).await?, "Progressing");

    fleet.change(json!({"targets": [{"weight": 1}]})).await?;
    let split = hub.until_reason(SPLIT, WEB, "InvalidSpec").await?;
    ensure_eq!(argo_cd_health(&split).await?, "Degraded");
    Ok(())
}

async fn argo_cd_health(split: &Value) -> Result<String> {
    let example = include_str!("../../../../examples/deployment-splitter-argocd.yaml");
    let config_map: Value = serde_yaml::from_str(example)?;
    let rule = &config_map["data"]["resource.customizations.health.quintet.dev_DeploymentSplit"];
    let program = format!(
        "obj = {}\nlocal function rule()\n{}\nend\nio.write(rule().status)",
        to_lua(split),
        text(rule)
    );
    run(Command::new("lua").arg("-"), &program).await
}

/// The Lua expression for a JSON value.
fn to_lua(value: &Value) -> String {
    let string = |text: &str| format!("[====[{text}]====]");
    let fields: Vec<String> = match value {
        Value::Null => return "nil".into(),
        Value::Bool(_) | Value::Number(_) => return value.to_string(),
        Value::String(text) => return string(text),
        Value::Array(items) => items.iter().map(to_lua).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| format!("[ {} ] = {}", string(name), to_lua(member)))
            .collect(),
    };
    format!("{{{}}}", fields.join(", "))
}

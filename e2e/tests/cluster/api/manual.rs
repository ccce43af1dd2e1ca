//! The manual's examples are files, and those are put to use.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use e2e::{
    ControlPlane, Release,
    chart::{in_checkout, objects_in},
    scenarios::deployment_splitter::SYNC_TARGET,
};
use serde_json::json;

use crate::runner::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        every_example_is_a_file_that_a_test_uses,
        the_splitters_other_examples_apply,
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

pub async fn every_example_is_a_file_that_a_test_uses() -> Result<()> {
    let (examples, tests) = (texts_under("examples")?, texts_under("e2e")?);
    for (path, _) in &examples {
        let name = format!(
            "examples/{}\"",
            path.file_name().unwrap_or_default().display()
        );
        ensure!(
            tests.iter().any(|(_, source)| source.contains(&name)),
            "no test uses {}",
            path.display()
        );
    }
    let manifests: Vec<_> = examples
        .iter()
        .filter(|(path, _)| path.extension().is_some_and(|it| it == "yaml"))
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
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|it: char| it != '-' && !it.is_alphanumeric(), "")
    };
    page.lines()
        .filter_map(|line| line.strip_prefix('#'))
        .any(|it| slug(it.trim_start_matches(['#', ' '])) == anchor)
}

/// Those that no core job applies. Argo CD does not run here, so its rule is only stored.
pub async fn the_splitters_other_examples_apply() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _replica = Release::install(&plane, "deployment-splitter", json!({}))
        .await?
        .run(&plane)
        .await?;
    plane
        .api
        .apply(
            "",
            include_str!("../../../../examples/deployment-splitter-target.yaml"),
        )
        .await?;
    plane
        .api
        .until_reason(SYNC_TARGET, "east", "NoKubeconfig")
        .await?;
    plane
        .api
        .apply(
            "default",
            include_str!("../../../../examples/deployment-splitter-argocd.yaml"),
        )
        .await
}

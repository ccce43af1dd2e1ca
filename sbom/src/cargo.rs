//! What Cargo knows about the crates of a build.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::{
    component::Component,
    tree::{Crate, Graph},
};

/// How the names of licence and notice files begin, in upper case.
const NOTICE_FILES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    /// The crate's registry. A crate of the workspace has none.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// The dependencies that `packages` link when they are built together for `target`.
///
/// `cargo metadata` cannot tell this, since it also turns on the features that the tests use.
pub fn tree(packages: &[String], target: &str) -> Result<String> {
    let mut command = Command::new("cargo");
    command
        .args(["tree", "--locked", "--color=never", "--target", target])
        .args(["--edges=normal,no-proc-macro", "--prefix=depth"])
        .arg("--format= {p}")
        .args(packages.iter().map(|name| format!("--package={name}")));
    output_of(&mut command)
}

/// A component for each crate of `graph`.
pub fn describe(graph: &Graph, target: &str) -> Result<Vec<Component>> {
    let mut command = Command::new("cargo");
    command
        .args(["metadata", "--locked", "--format-version=1"])
        .args(["--filter-platform", target]);
    let Metadata { packages } = serde_json::from_str(&output_of(&mut command)?)?;
    let mut components = Vec::new();
    for (linked, dependencies) in graph {
        let Crate { name, version } = *linked;
        let package = packages
            .iter()
            .find(|package| package.name == name && package.version == version)
            .with_context(|| format!("cargo metadata does not list {name} {version}"))?;
        let license = package.license.as_ref();
        let license = license.with_context(|| format!("{name} names no licence"))?;
        components.push(Component {
            name: name.into(),
            version: version.into(),
            purl: purl(linked),
            // Old crates write a slash for OR.
            license: license.replace('/', " OR "),
            repository: package.repository.clone(),
            dependencies: dependencies.iter().map(purl).collect(),
            notices: notices_in(&package.manifest_path.with_file_name(""))?,
            is_own: package.source.is_none(),
        });
    }
    Ok(components)
}

fn purl(Crate { name, version }: &Crate) -> String {
    format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"))
}

/// Subfolders count too, since code that a crate has copied keeps its licence there.
fn notices_in(folder: &Path) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type().is_file() && NOTICE_FILES.iter().any(|start| name.starts_with(start)) {
            notices.push(String::from_utf8_lossy(&std::fs::read(entry.path())?).into());
        }
    }
    Ok(notices)
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

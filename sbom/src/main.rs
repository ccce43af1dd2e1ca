//! Writes `sbom.cdx.json` and `NOTICES` for one controller's image. `hack/images` runs it.

mod cargo;
mod component;
mod cyclonedx;
mod notices;
mod tree;

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::Parser;

use crate::component::Component;

#[derive(Parser)]
struct Arguments {
    /// The controller to describe
    name: String,
    /// Every crate of the build. Crates that are built together share their dependencies' features
    #[arg(long, required = true)]
    package: Vec<String>,
    /// The target of the build
    #[arg(long)]
    target: String,
    /// The version of the Rust standard library that was linked
    #[arg(long)]
    rust: String,
    /// The version of the C library that was linked
    #[arg(long)]
    glibc: String,
    /// The version of the CA roots
    #[arg(long)]
    ca_roots: String,
    /// The folder to write to
    #[arg(long)]
    folder: PathBuf,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let tree = cargo::tree(&arguments.package, &arguments.target)?;
    let graph = tree::linked_into(&arguments.name, &tree)?;
    let mut components = cargo::describe(&graph, &arguments.target)?;
    components.extend(Component::beside_crates(
        &arguments.rust,
        &arguments.glibc,
        &arguments.ca_roots,
    ));

    let sbom = cyclonedx::document(&arguments.name, &components)?;
    fs::write(
        arguments.folder.join("sbom.cdx.json"),
        format!("{sbom:#}\n"),
    )?;
    fs::write(
        arguments.folder.join("NOTICES"),
        notices::text(&arguments.name, &components)?,
    )?;
    Ok(())
}

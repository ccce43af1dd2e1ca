//! `install`: copies this program to where a container of the engine's image can run it.

use std::path::PathBuf;

use anyhow::Context;

use crate::api::names::NAME;

#[derive(clap::Args)]
pub struct Options {
    folder: PathBuf,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let folder = &options.folder;
    std::env::current_exe()
        .and_then(|program| std::fs::copy(program, folder.join(NAME)))
        .with_context(|| format!("cannot install into {}", folder.display()))?;
    Ok(())
}

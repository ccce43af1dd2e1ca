//! `abandon`: removes the finalizer from a deleted replica whose controller has gone for good.

use anyhow::{Context, bail, ensure};
use quintet::{
    app::{ClusterFlags, parse_key, print},
    meta::Key,
};

use crate::api::{
    V1, V1ALPHA1,
    names::{FINALIZER, NAME},
};

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_key)]
    replica: Key,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let key = &options.replica;
    let cluster = options.cluster.connect(NAME).await?;
    for api in [&V1, &V1ALPHA1] {
        if let Some(meta) = cluster.get_meta(api.kind, key).await? {
            ensure!(meta.is_deleting(), "{key} has not been deleted");
            cluster
                .set_finalizer(api.kind, &meta, FINALIZER, false)
                .await
                .context("try again")?;
            return print(&format!(
                "{key} is released; its volume, if it still exists, stays on the pool"
            ));
        }
    }
    bail!("there is no CStorVolumeReplica {key}")
}

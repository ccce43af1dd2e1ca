//! `scale-to-zero observer`: watches the connections of the pods on one node.

use std::path::PathBuf;

use quintet::app::{App, Flags};

use super::own_pod::{OwnPod, raise_open_file_limit};
use crate::{
    api::names::NAME,
    observer::{self, Config},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pod: OwnPod,
    /// The node whose pods it watches
    #[arg(long, env = "QUINTET_NODE_NAME")]
    node_name: String,
    /// The folder in which the container runtime mounts the pods' network namespaces
    #[arg(
        long,
        env = "QUINTET_NAMESPACES_FOLDER",
        default_value = "/var/run/netns",
        value_name = "FOLDER"
    )]
    namespaces_folder: PathBuf,
    #[command(flatten)]
    common: Flags,
}

/// Runs the observer until SIGTERM.
pub async fn run(options: Options) -> anyhow::Result<()> {
    raise_open_file_limit();
    let mut app = App::new(NAME, &options.common).await?;
    let config = Config {
        author: options.pod.author(&app),
        node_name: options.node_name,
        namespaces_folder: options.namespaces_folder,
        admin_port: options.common.admin_address.port(),
    };
    observer::start(&mut app, config)?;
    app.run().await
}

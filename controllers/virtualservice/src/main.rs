//! Gives each Istio sidecar only the services that its workload calls.

mod api;
mod learning;
mod mesh;
mod pass;
mod plan;

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Context;
use clap::Parser;
use kube::CustomResourceExt;
use quintet::{App, Flags, Key};

use crate::{
    mesh::Mesh,
    plan::{FirstCall, Settings},
};

const NAME: &str = "virtualservice";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller and its access-log service
    Run(Box<Options>),
    /// Prints the CRDs that the chart installs
    Crds,
}

#[derive(clap::Args)]
struct Options {
    /// How a call to a host that is not yet imported travels [default: only observe, and write no Sidecars]
    #[arg(long, env = "QUINTET_FIRST_CALL")]
    first_call: Option<FirstCall>,
    /// Where to serve Envoy's access-log gRPC service
    #[arg(long, env = "QUINTET_ACCESS_LOG_ADDRESS", default_value = "0.0.0.0:9090", value_name = "ADDRESS")]
    access_log_address: SocketAddr,
    /// Istio's root namespace, where its control plane runs
    #[arg(long, env = "QUINTET_ROOT_NAMESPACE", default_value = "istio-system")]
    root_namespace: String,
    /// The cluster's DNS domain
    #[arg(long, env = "QUINTET_CLUSTER_DOMAIN", default_value = "cluster.local")]
    cluster_domain: String,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::exit_code(match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => quintet::crd::print([api::CallRecord::crd()]),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let address = options.access_log_address;
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let settings = Settings {
        first_call: options.first_call,
        root_namespace: options.root_namespace,
        domain: options.cluster_domain,
        own_service: Key::new(&app.namespace, &app.instance),
    };
    let mesh = Mesh::watch(&mut app);
    learning::serve(&mut app, listener, mesh.clone(), settings.domain.clone());
    pass::manage(&mut app, &mesh, settings);
    app.run().await
}

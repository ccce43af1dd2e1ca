//! Keeps a cStor pool's ZFS volumes in step with its CStorVolumeReplicas.

mod api;
mod engine;
mod pass;
mod plan;
mod pool;
mod volume;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::Parser;
use quintet::{App, Cache, Fill, Flags, Queue};

use crate::{engine::Programs, pass::Replicas, pool::PoolOptions};

const NAME: &str = "cstor-replica";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<Options>),
    /// Prints the CRDs that the chart installs: none, as they belong to OpenEBS
    Crds,
    /// Copies this program into a folder, for a container of the engine's image to run
    Install { folder: PathBuf },
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    pool: PoolOptions,
    /// Seconds between looks at each volume. Zero or anything else that is no number means 30
    #[arg(long, env = "RESYNC_INTERVAL", default_value = "30", value_name = "SECONDS")]
    resync_interval: String,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::exit_code(match Command::parse() {
        Command::Run(options) => run(*options).await,
        Command::Crds => Ok(()),
        Command::Install { folder } => std::env::current_exe()
            .and_then(|program| std::fs::copy(program, folder.join(NAME)).map(drop))
            .with_context(|| format!("cannot install into {}", folder.display())),
    })
}

async fn run(options: Options) -> anyhow::Result<()> {
    let pool = options.pool.identify()?;
    let seconds = options.resync_interval.parse().ok().filter(|&seconds| seconds > 0).unwrap_or(30);
    let mut app = App::new(NAME, &options.common).await?;

    let watch = |api: &api::Api| app.optional_cache(app.watch(api.kind).labelled(pool.selector()));
    let caches: Vec<Cache<api::Managed>> = pool.apis.iter().map(watch).collect();
    for (&api, objects) in pool.apis.iter().zip(&caches) {
        app.needs(&app.watch(api.kind), &["get"]);
        let replicas = Replicas {
            api,
            pool: pool.name.clone(),
            neighbours: caches.clone(),
            engine: Programs,
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            queue: Queue::new(api.controller),
            resync: Duration::from_secs(seconds),
        };
        app.manage(&replicas.queue.clone(), objects, replicas);
    }
    // Either API will do, but one that is installed must be readable.
    app.unready_while(move || {
        let none_installed = caches.iter().all(|cache| cache.fill() == Fill::Absent);
        let relevant = caches.iter().filter(|cache| none_installed || cache.fill() != Fill::Absent);
        relevant.filter_map(|cache| cache.fill().problem(cache.kind())).reduce(|all, one| format!("{all}\n{one}"))
    });
    app.run().await
}

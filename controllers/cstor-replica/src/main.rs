//! Keeps a cStor pool's ZFS volumes in step with its CStorVolumeReplicas, and reports on the pool.
//!
//! ```text
//! roll (the replicas) --+--> plan -> pass -> engine, status
//! disk (the volumes) ---+
//! ```

mod api;
mod claims;
mod commands;
mod disk;
mod engine;
mod metrics;
mod pass;
mod plan;
mod pool;
mod roll;
mod rounds;
mod status;
mod version;
mod volume;

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use clap::Parser;
use quintet::{
    app::{App, ClusterFlags, Flags, ScopeFlags},
    meta::Key,
};

use crate::{disk::Disk, engine::Programs, pool::PoolOptions, roll::Roll, rounds::Rounds};

const NAME: &str = "cstor-replica";

#[derive(Parser)]
#[command(name = NAME, version, about, long_about = None)]
enum Command {
    /// Runs the controller
    Run(Box<Options>),
    /// Lists what the controller would create, destroy or find amiss, and changes nothing
    Check {
        #[command(flatten)]
        pool: PoolOptions,
        #[command(flatten)]
        cluster: ClusterFlags,
        #[command(flatten)]
        watched: ScopeFlags,
    },
    /// Removes our finalizer from a deleted replica whose pool and controller have gone for good
    Abandon {
        #[arg(value_name = "NAMESPACE/NAME", value_parser = quintet::app::parse_key)]
        replica: Key,
        #[command(flatten)]
        cluster: ClusterFlags,
    },
    /// Fails if the engine does not answer, or the pool cannot be written. It is the engine's liveness probe
    Probe(PoolOptions),
    /// Prints the CRDs that the chart installs: none, as they belong to OpenEBS
    Crds,
    /// Copies this program into a folder, for a container of the engine's image to run
    Install { folder: PathBuf },
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    pool: PoolOptions,
    /// Seconds between looks at each volume, or a duration such as 2m. Anything but 1 to 86400 seconds means 30
    #[arg(
        long,
        env = "RESYNC_INTERVAL",
        default_value = "30",
        value_name = "SECONDS"
    )]
    resync_interval: String,
    /// Import the pool when the engine lacks it, from the devices in these folders [default: never]
    #[arg(
        long,
        env = "QUINTET_IMPORT_FROM",
        value_delimiter = ',',
        value_name = "FOLDERS"
    )]
    import_from: Vec<String>,
    #[command(flatten)]
    common: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    quintet::app::exit_code(match quintet::app::parse_arguments() {
        Command::Run(options) => run(*options).await,
        Command::Check {
            pool,
            cluster,
            watched,
        } => commands::check(&pool, &cluster, &watched.scope()).await,
        Command::Abandon { replica, cluster } => commands::abandon(&replica, &cluster).await,
        Command::Probe(pool) => commands::probe(&pool).await,
        Command::Crds => Ok(()),
        Command::Install { folder } => std::env::current_exe()
            .and_then(|program| std::fs::copy(program, folder.join(NAME)).map(drop))
            .with_context(|| format!("cannot install into {}", folder.display())),
    })
}

/// OpenEBS's pods set the variable, and their controller falls back too.
fn resync_interval(seconds: &str) -> Duration {
    let given = seconds
        .trim()
        .parse()
        .or_else(|_| quintet::parse::parse_duration(seconds).map(|time| time.as_secs()));
    let usable = given.ok().filter(|seconds| (1..=86_400).contains(seconds));
    Duration::from_secs(usable.unwrap_or_else(|| {
        tracing::warn!(
            "--resync-interval is {seconds:?}, which is not 1 to 86400 seconds; using 30"
        );
        30
    }))
}

async fn run(options: Options) -> anyhow::Result<()> {
    let pool = options.pool.identify()?;
    let mut app = App::new(NAME, &options.common).await?;
    let resync = resync_interval(&options.resync_interval);
    let disk = Arc::new(Disk::new(Programs {
        pool: pool.name.clone(),
    }));
    let roll = Roll::start(pool, |kind| app.watch(kind));
    let queues = pass::manage(&mut app, &roll, &disk, resync);
    let pool_queue = pool::pass::manage(&mut app, &roll, &disk);
    let cluster = app.cluster.clone();
    Rounds {
        roll,
        disk,
        cluster,
        queues,
        pool_queue,
        resync,
        device_folders: options.import_from,
    }
    .serve(&mut app);
    app.run().await
}

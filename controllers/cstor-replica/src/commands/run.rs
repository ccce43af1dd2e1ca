//! `run`: the controller.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    app::{App, Flags},
    parse::{parse_bool, parse_duration},
};

use super::pool_flags::PoolFlags;
use crate::{
    api::names::NAME,
    controller::{Context, PoolContext, PoolMonitor, PoolReconciler, TransferReconciler},
    engine::DeviceAccess,
    model::Pool,
    watches::{Caches, Queues, TransferCache},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pool: PoolFlags,
    /// Seconds between looks at each volume, or a duration such as 2m. Anything but 1 to 86400 seconds means 30
    #[arg(
        long,
        env = "RESYNC_INTERVAL",
        default_value = "30",
        value_name = "SECONDS"
    )]
    resync_interval: String,
    /// The folders with the pool's devices. Only with these is a pool imported or created, or a disk added or replaced
    #[arg(
        long,
        env = "QUINTET_IMPORT_FROM",
        value_delimiter = ',',
        value_name = "FOLDERS"
    )]
    import_from: Vec<String>,
    /// The engine's list of the pool's devices, which spares an import the search of those folders
    #[arg(long, env = "QUINTET_CACHE_FILE", value_name = "FILE")]
    cache_file: Option<String>,
    /// For the container of OpenEBS's sidecar: do not wait for that sidecar to be quiet, and be ready only while the pool serves. The chart sets it
    #[arg(long, env = "QUINTET_REPLACES_SIDECAR", value_parser = parse_bool)]
    replaces_sidecar: bool,
    #[command(flatten)]
    common: Flags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let pool = Pool {
        sidecar_ended: options.replaces_sidecar.then(Timestamp::now),
        ..options.pool.pool()?
    };
    let mut app = App::new(NAME, &options.common).await?;
    let resync = resync_interval(&options.resync_interval);

    let caches = Caches::start(pool, |kind| app.watch(kind));
    let queues = Queues::connect(&mut app, &caches);
    let devices = DeviceAccess {
        folders: options.import_from,
        cache_file: options.cache_file,
    };
    let pool = Arc::new(PoolContext::new(&app, caches.clone(), devices));
    for (api, queue) in caches.apis.iter().zip(&queues.replicas) {
        let context = Context::new(&app, pool.clone(), api.clone(), resync);
        app.add_controller(queue, &api.replicas, context);
        for kind in [api.api.backup, api.api.restore] {
            let (transfers, queue) = TransferCache::start(&mut app, &caches.pool, kind);
            let reconciler = TransferReconciler::new(pool.clone(), transfers.clone(), &queue);
            app.add_reconciler(&queue, &transfers.cache, reconciler);
        }
    }
    app.add_reconciler(
        &queues.pool,
        &caches.pool_objects,
        PoolReconciler::new(pool.clone(), &queues.pool),
    );

    // A takeover waits for this, and OpenEBS sends no transfer to a pod that is not ready.
    if options.replaces_sidecar {
        let pool = pool.clone();
        app.unready_while(move || pool.outage());
    }

    let monitor = PoolMonitor::new(pool, queues, resync);
    app.serve(monitor.run(app.shutdown.clone()));
    app.run().await
}

/// Reads `--resync-interval`. A bad value falls back to the default, as in OpenEBS's controller,
/// because OpenEBS's pods set the variable.
fn resync_interval(text: &str) -> Duration {
    let seconds = text
        .trim()
        .parse()
        .or_else(|_| parse_duration(text).map(|duration| duration.as_secs()));
    if let Ok(seconds @ 1..=86_400) = seconds {
        return Duration::from_secs(seconds);
    }
    tracing::warn!("--resync-interval is {text:?}, which is not 1 to 86400 seconds; using 30");
    Duration::from_secs(30)
}

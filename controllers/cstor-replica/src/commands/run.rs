//! `run`: the controller.

use std::{sync::Arc, time::Duration};

use quintet::{
    app::{App, Flags},
    parse::parse_duration,
};

use super::pool_flags::PoolFlags;
use crate::{
    api::names::NAME,
    controller::{Context, PoolContext, PoolMonitor, PoolReconciler},
    watches::{Caches, Queues},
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

pub async fn run(options: Options) -> anyhow::Result<()> {
    let pool = options.pool.pool()?;
    let mut app = App::new(NAME, &options.common).await?;
    let resync = resync_interval(&options.resync_interval);

    let caches = Caches::start(pool, |kind| app.watch(kind));
    let queues = Queues::connect(&mut app, &caches);
    let pool = Arc::new(PoolContext::new(&app, caches.clone()));
    for (api, queue) in caches.apis.iter().zip(&queues.replicas) {
        let context = Context::new(&app, pool.clone(), api.clone(), resync);
        app.add_controller(queue, &api.replicas, context);
    }
    app.add_reconciler(
        &queues.pool,
        &caches.pool_objects,
        PoolReconciler(pool.clone()),
    );

    let monitor = PoolMonitor::new(pool, queues, resync, options.import_from);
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

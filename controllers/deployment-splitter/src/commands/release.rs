//! `release`: stops the controller, and removes its finalizer from every split and root.

use quintet::app::{App, ReleaseFlags};

use super::options::Options;
use crate::{
    api::names::{FINALIZER, NAME},
    controller::{RootReleaser, SplitReleaser},
    watches::Queues,
};

/// Runs until every workload is released. The copies keep running.
pub async fn release(options: Options, flags: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &options.common, flags).await?;
    let Queues { splits, roots } = Queues::start(&mut app, options.split_roots);
    app.add_controller(&splits.queue, &splits.cache, SplitReleaser);
    if let Some(roots) = roots {
        let releaser = RootReleaser {
            hub: app.cluster.clone(),
        };
        app.release_finalizer(&roots.cache, FINALIZER, |root| &root.metadata);
        app.add_reconciler(&roots.queue, &roots.cache, releaser);
    }
    app.run().await
}

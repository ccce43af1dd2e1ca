//! `run`: runs the controller.

use std::sync::Arc;

use quintet::{app::App, meta::kinds};

use super::options::Options;
use crate::{
    api::names::{FINALIZER, NAME},
    controller::{
        Context, ProfileReconciler, RootReconciler, SplitController, SyncTargetController,
    },
    metrics,
    watches::{Queues, watch_leaves},
};

/// Starts the watches, registers the reconcilers, and runs until shutdown.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let workloads = Queues::start(&mut app, options.split_roots);
    let context = Arc::new(Context::start(
        &mut app,
        workloads.clone(),
        options.members,
        options.timing,
    ));

    let targets = &context.members.targets;
    let controller = SyncTargetController {
        context: context.clone(),
    };
    app.add_controller(&targets.queue, &targets.cache, controller);
    metrics::register_members(&targets.cache);
    if let Some(profiles) = &targets.profiles {
        ProfileReconciler::add_to(&mut app, profiles);
    }

    if let Some(roots) = &workloads.roots {
        app.check_rbac(&app.watch(kinds::DEPLOYMENT), &["patch/status"]);
        let reconciler = RootReconciler {
            context: context.clone(),
            roots: roots.cache.clone(),
            leaves: watch_leaves(&mut app, &roots.queue),
        };
        app.release_finalizer(&roots.cache, FINALIZER, |root| &root.metadata);
        app.add_reconciler(&roots.queue, &roots.cache, reconciler);
    }

    let controller = SplitController::start(&mut app, context);
    metrics::register_splits(&workloads.splits.cache);
    app.add_controller(&workloads.splits.queue, &workloads.splits.cache, controller);
    app.run().await
}

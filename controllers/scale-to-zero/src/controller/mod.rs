//! The controller: what it watches, and its options.

mod objects;
mod pass;
mod plan;
mod prometheus;
mod resolvers;
mod routes;
mod triggers;

use std::time::Duration;

use anyhow::Context;
use quintet::{App, Cache, Flags, Key, Manager, Queue, Referenced, kinds, parse_duration};

use self::{pass::Sleeper, prometheus::Prometheus, resolvers::Resolvers, routes::Routes, triggers::Verdicts};
use crate::{
    NAME,
    api::{ELASTI_SERVICE, Managed, ROLLOUT},
    endpoints::Slice,
    route::Route,
};

#[derive(clap::Args)]
pub struct Options {
    /// The Prometheus of triggers that name none
    #[arg(long, env = "PROMETHEUS_TRIGGER_SERVER_ADDRESS", value_name = "URL")]
    prometheus_address: Option<String>,
    /// How often triggers are evaluated
    #[arg(long, env = "POLLING_INTERVAL", default_value = "30s", value_parser = parse_duration)]
    polling_interval: Duration,
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "2s", value_parser = parse_duration)]
    settle_time: Duration,
    #[command(flatten)]
    common: Flags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut app = App::new(NAME, &options.common).await?;
    let queue = Queue::new(NAME);
    let objects: Cache<Managed> = app.cache(app.watch(ELASTI_SERVICE));

    let services = app.referenced(app.watch(kinds::SERVICE));
    services.enqueue_referrers(&queue, &objects);
    // Watched only to learn of changes, for as long as they are held here. Passes read /scale.
    let mut workloads = Vec::new();
    for kind in [kinds::DEPLOYMENT, kinds::STATEFUL_SET, ROLLOUT] {
        let watch = app.watch(kind);
        app.needs(&watch, &["get/scale", "patch/scale"]);
        let watched = if kind == ROLLOUT { Referenced::start(watch) } else { app.referenced(watch) };
        watched.enqueue_referrers(&queue, &objects);
        workloads.push(watched);
    }

    let manager = Manager::beside_owner(NAME);
    let private_services = app.children(app.watch(kinds::SERVICE), manager.clone(), &queue);
    // Kubernetes copies a Service's labels to its slices.
    let pods: Cache<Slice> = app.cache(app.watch(kinds::ENDPOINT_SLICE).labelled(manager.selector()));
    let private = private_services.cache().clone();
    pods.enqueue(&queue, move |change| {
        let owner =
            |slice: &Slice| -> Option<Key> { private.get(&change.key.sibling(&slice.service)).ok()??.owner_key() };
        change.sides().filter_map(owner).collect()
    });

    let prometheus = Prometheus::new(options.prometheus_address).context("cannot load the CA roots")?;
    let sleeper = Sleeper {
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        queue: queue.clone(),
        services,
        private_services,
        pods,
        slices: app.children(app.watch(kinds::ENDPOINT_SLICE), manager, &queue),
        routes: Routes {
            config_maps: app.children(app.watch_own(kinds::CONFIG_MAP), Route::manager(&app.instance), &queue),
            namespace: app.namespace.clone(),
            instance: app.instance.clone(),
        },
        resolvers: Resolvers::start(&mut app, &queue, &objects),
        verdicts: Verdicts::poll(&mut app, &objects, &queue, prometheus, options.polling_interval),
        settle: options.settle_time,
        goals: parking_lot::Mutex::default(),
    };
    app.manage(&queue, &objects, sleeper);
    app.run().await
}

//! The controller: what it watches, and its options.

mod context;
mod frontends;
mod isolation;
mod keda;
mod leftovers;

mod ownership;
mod pass;

mod resolvers;
mod routes;
mod selector;

mod strays;

mod unmeasured;

use std::time::Duration;

use quintet::{
    app::{App, Flags, ReleaseFlags},
    cache::{Cache, MetadataWatch},
    children::{Children, Ownership},
    controller::Spec as _,
    meta::{Key, kinds},
    parse::parse_duration,
    queue::Queue,
};

use self::{
    context::Context, frontends::FrontendCaches, isolation::Isolation, keda::Keda,
    leftovers::Leftovers, resolvers::Resolvers, routes::Routes,
};
use crate::{
    api::{
        CachedElastiService,
        kinds::{ELASTI_SERVICE, ROLLOUT},
        names::{KUBEELASTI, NAME},
    },
    metrics::Metrics,
    model::endpoints::Slice,
    triggers::{self, Triggers},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How long the nodes are given to act on a change of endpoints
    #[arg(long, env = "QUINTET_SETTLE_TIME", default_value = "5s", value_parser = parse_duration, value_name = "TIME")]
    settle_time: Duration,
    /// Send ports that are declared as HTTP to the resolver's shared port; it needs --route-header
    #[arg(long, env = "QUINTET_ROUTE_BY_HEADER")]
    route_by_header: bool,
    #[command(flatten)]
    triggers: triggers::Options,
    #[command(flatten)]
    common: Flags,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    // A wrong flag must not wait for the cluster.
    let polling = options.triggers.polling()?;
    let mut app = App::new(NAME, &options.common).await?;
    let (context, _watches) = assemble(&mut app, &options);
    let queue = context.queue.clone();
    let objects = context.objects.clone();
    context.triggers.poll(&mut app, polling, &objects, &queue);
    context
        .resolvers
        .guard_on_standby(&mut app, &context.slices);
    app.add_controller(&queue, &objects, context);
    app.run().await
}

pub async fn release(options: Options, flags: &ReleaseFlags) -> anyhow::Result<()> {
    let mut app = App::releasing(NAME, &options.common, flags).await?;
    let (context, _watches) = assemble(&mut app, &options);
    let queue = context.queue.clone();
    let objects = context.objects.clone();
    app.add_controller(&queue, &objects, context);
    app.run().await
}

/// The watches only tell of changes, for as long as they are kept. Passes read from the server.
fn assemble(app: &mut App, options: &Options) -> (Context, Vec<MetadataWatch>) {
    let queue = Queue::new(NAME);
    let objects: Cache<CachedElastiService> = app.cache(app.watch(ELASTI_SERVICE));
    let mut watches = Vec::new();
    for kind in [kinds::DEPLOYMENT, kinds::STATEFUL_SET, ROLLOUT] {
        let watch = app.watch(kind);
        app.check_rbac(&watch, &["get", "list", "watch", "patch", "patch/scale"]);
        watches.push(if kind == ROLLOUT {
            MetadataWatch::start(watch)
        } else {
            app.metadata_watch(watch)
        });
    }
    for watch in &watches {
        watch.enqueue_referrers(&queue, &objects);
    }
    app.check_rbac(&app.watch(kinds::POD), &["list"]);
    app.check_rbac(&app.watch(kinds::EVENT), &["list"]);

    let manager = Ownership::by_owner_reference(NAME);
    let private_services = app.children(
        app.watch(kinds::SERVICE),
        manager.clone().taking_over_from(KUBEELASTI),
        &queue,
    );
    // Kubernetes copies a Service's labels to its slices.
    let pods: Cache<Slice> = app.cache(
        app.watch(kinds::ENDPOINT_SLICE)
            .labelled(manager.selector()),
    );
    enqueue_neighbours(&queue, &objects, &private_services, &pods);
    // With an owner reference, a deletion in the foreground would remove them before the workload is awake.
    let slices = app.children(
        app.watch(kinds::ENDPOINT_SLICE),
        Ownership::by_instance_label(NAME, &app.instance),
        &queue,
    );
    let routes = Routes::start(app, &queue, &objects, &slices);
    let isolation = Isolation::start(app, &queue, &objects);
    strays::sweep(app, &objects, &slices, &isolation.children);
    let context = Context {
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        releasing: app.releasing.clone(),
        services: unmeasured::watch_services(app, &queue, &objects),
        frontends: FrontendCaches::start(app, &queue, &objects),
        isolation,
        private_services,
        pods,
        slices,
        leftovers: Leftovers::start(app, &queue, &objects),
        resolvers: Resolvers::start(app, &queue, &objects, routes.clone()),
        routes,
        triggers: Triggers::new(),
        keda: Keda::start(app, &queue, &objects),
        metrics: Metrics::register(app.cluster.clone()),
        settle: options.settle_time,
        route_by_header: options.route_by_header,
        memories: parking_lot::Mutex::default(),
        queue,
        objects,
    };
    (context, watches)
}

/// Changes that reach an ElastiService by way of another object.
fn enqueue_neighbours(
    queue: &Queue,
    objects: &Cache<CachedElastiService>,
    private_services: &Children,
    pods: &Cache<Slice>,
) {
    let private = private_services.cache().clone();
    pods.enqueue(queue, move |change| {
        let owner = |slice: &Slice| -> Option<Key> {
            private
                .get(&change.key.sibling(&slice.service))
                .ok()??
                .owner_key()
        };
        change.sides().filter_map(owner).collect()
    });
    // A Service or a workload that one lets go of may be what another waits for.
    let all = objects.clone();
    objects.enqueue(queue, move |change| {
        let left = change
            .old
            .filter(|old| change.new.is_none_or(|new| new.spec != old.spec));
        let references = left
            .and_then(|old| old.spec.as_ref().ok())
            .map(|spec| spec.references(change.key));
        references
            .iter()
            .flatten()
            .flat_map(|term| all.keys_with(term))
            .collect()
    });
    let all = objects.clone();
    private_services
        .cache()
        .enqueue(queue, move |change| match change.new {
            Some(_) => Vec::new(),
            None => all.keys(Some(&change.key.namespace)),
        });
}

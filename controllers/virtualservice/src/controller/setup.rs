//! Adds the reconcilers to the `App`, with their children, their permissions and their release.

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::{Cache, Projection, Scope},
    children::{Children, Ownership},
    meta::kinds,
};

use super::{
    caller_children::CallerChildren,
    common::CommonObjects,
    context::{Context, Options},
    record_writer::RecordWriter,
};
use crate::{
    api::{
        Settings,
        kinds::{CALL_RECORD, ENVOY_FILTER, SIDECAR, TELEMETRY, WORKLOADS},
        names::{LAZYXDS, NAME, caller_of},
    },
    watches::Watches,
};

/// Has `app` reconcile callers and the common objects while it leads.
pub fn add_to(app: &mut App, watches: Watches, settings: &Settings, options: Options) {
    let Watches {
        mesh,
        records,
        indexer,
        queues,
    } = watches;
    app.check_rbac(
        &app.watch(CALL_RECORD),
        &["create", "patch", "patch/status", "delete"],
    );
    app.check_rbac(&app.watch(ENVOY_FILTER), &["delete"]);
    for kind in WORKLOADS.into_iter().chain([kinds::SERVICE]) {
        app.check_rbac(&app.watch(kind), &["get"]);
    }
    app.check_rbac(&app.watch(kinds::NAMESPACE).within(Scope::All), &["get"]);

    let ownership = Ownership::by_owner_reference(NAME);
    let sidecar_ownership = ownership.clone().taking_over_from(LAZYXDS);
    let [sidecars, telemetries] =
        [(SIDECAR, sidecar_ownership), (TELEMETRY, ownership)].map(|(kind, ownership)| {
            let children = app.optional_children(app.watch(kind), ownership, &queues.callers);
            // The key of a workload is not the key of its caller.
            children.cache().enqueue(&queues.callers, |change| {
                Vec::from_iter(caller_of(change.key).filter(|caller| caller.name.contains('.')))
            });
            CallerChildren(children)
        });
    let context = Context {
        sidecars,
        telemetries,
        common: CommonObjects::start(app, &queues.common, indexer.clone(), settings),
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        scope: app.scope.clone(),
        releasing: app.releasing.clone(),
        record_writer: RecordWriter::new(app.cluster.clone(), records.clone()),
        records: records.clone(),
        started: Timestamp::now(),
        mesh,
        indexer,
        options,
    };
    add_release(app, &context);
    app.add_reconciler(&queues.callers, &records, context);
}

/// Has a release last until the children and the CallRecords of the released namespaces have gone.
fn add_release(app: &mut App, context: &Context) {
    let of_callers = vec![context.sidecars.0.clone(), context.telemetries.0.clone()];
    let all: Vec<Children> = of_callers
        .iter()
        .chain(&context.common.children)
        .cloned()
        .collect();
    // A full release must also work once Istio has gone.
    if app.releasing.kept() != Scope::NONE {
        for children in &all {
            app.add_required(children.cache());
        }
    }

    let records = context.records.clone();
    let releasing = app.releasing.clone();
    app.release_until(move || {
        let kept = releasing.kept();
        // The common objects serve the namespaces that stay, even if the controller's own does not.
        let leaving = if kept == Scope::NONE {
            &all
        } else {
            &of_callers
        };
        let children = leaving
            .iter()
            .flat_map(|children| remaining(children.cache(), &kept));
        Some(children.chain(remaining(&records, &kept)).collect())
    });
}

/// A line for each object outside the namespaces that are `kept`.
fn remaining<T: Projection>(cache: &Cache<T>, kept: &Scope) -> Vec<String> {
    if let Err(error) = cache.list(None) {
        return vec![error.message];
    }
    let keys = cache
        .keys(None)
        .into_iter()
        .filter(|key| !kept.contains(&key.namespace));
    keys.map(|key| format!("{} {key} is not removed", cache.kind().name))
        .collect()
}

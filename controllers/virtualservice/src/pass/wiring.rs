//! The changes that call for a pass, and what a pass is given.

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::{Cache, Scope},
    children::{Children, Ownership},
    meta::kinds,
    queue::{Priority, Queue},
};

use super::{Conduct, Scoper, archive::Archive, common::CommonObjects, takeover::Takeover};
use crate::{
    NAME,
    api::{CALL_RECORD, ENVOY_FILTER, SIDECAR, TELEMETRY, caller_of},
    mesh::{Mesh, proxy::LAZYXDS},
    record::Record,
    settings::Settings,
    survey::keeper::Surveys,
};

/// Sets the leader to work, and returns the surveys that it works from.
pub fn manage(
    app: &mut App,
    mesh: &Mesh,
    records: &Cache<Record>,
    settings: &Settings,
    conduct: Conduct,
) -> Surveys {
    let queue = Queue::new(NAME);
    let common_queue = Queue::new("virtualservice-common");
    let surveys = Surveys::keep(app, mesh.clone(), records.clone(), settings.clone(), {
        let queue = queue.clone();
        let common_queue = common_queue.clone();
        let records = records.clone();
        move |old, new| {
            match old {
                Some(old) => {
                    queue.add_all(
                        new.affected(old, |it| records.keys_with(&it.to_string())),
                        Priority::Change,
                    );
                }
                None => queue.add_all(
                    new.callers.keys().cloned().chain(records.keys(None)),
                    Priority::Background,
                ),
            }
            if old.is_none_or(|old| old.common != new.common) {
                common_queue.add(new.settings.own_service.clone(), Priority::Change);
            }
        }
    });
    let groups = surveys.clone();
    let changed = queue.clone();
    records.on_change(move |change| match change.old.zip(change.new) {
        Some((old, new)) if (&old.uid, &old.calls) == (&new.uid, &new.calls) => {
            changed.add_unless_failing(change.key.clone());
        }
        _ => {
            let group = groups.latest().map_or_else(
                |_| vec![change.key.clone()],
                |survey| survey.group_of(change.key),
            );
            changed.add_all(group, change.priority);
        }
    });
    mesh.sidecars
        .enqueue(&queue, |change| caller_of(change.key).into_iter().collect());
    mesh.envoy_filters
        .enqueue(&queue, |change| caller_of(change.key).into_iter().collect());

    app.check_rbac(
        &app.watch(CALL_RECORD),
        &["create", "patch", "patch/status", "delete"],
    );
    app.check_rbac(&app.watch(ENVOY_FILTER), &["delete"]);
    app.check_rbac(&app.watch(kinds::SERVICE), &["get"]);
    app.check_rbac(&app.watch(kinds::NAMESPACE).within(Scope::All), &["get"]);
    let manager = Ownership::by_owner_reference(NAME);
    let sidecars = app.optional_children(
        app.watch(SIDECAR),
        manager.clone().taking_over_from(LAZYXDS),
        &queue,
    );
    let telemetries = app.optional_children(app.watch(TELEMETRY), manager, &queue);
    let common = CommonObjects::manage(app, &common_queue, surveys.clone(), settings);
    let of_callers = vec![sidecars.clone(), telemetries.clone()];
    let written: Vec<Children> = of_callers.iter().chain(&common.children).cloned().collect();
    if app.releasing.kept() != Scope::NONE {
        for children in &written {
            app.add_required(children.cache());
        }
    }
    let learned = records.clone();
    let releasing = app.releasing.clone();
    app.release_until(move || {
        let kept = releasing.kept();
        // The common objects serve the namespaces that stay, even if ours is not one of them.
        let leaving = if kept == Scope::NONE {
            &written
        } else {
            &of_callers
        };
        let objects = leaving
            .iter()
            .flat_map(|children| remaining(children.cache(), &kept));
        Some(objects.chain(remaining(&learned, &kept)).collect())
    });

    let scoper = Scoper {
        archive: Archive {
            cluster: app.cluster.clone(),
            records: records.clone(),
        },
        takeover: Takeover {
            cluster: app.cluster.clone(),
            mesh: mesh.clone(),
            sidecars: sidecars.clone(),
        },
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        scope: app.scope.clone(),
        releasing: app.releasing.clone(),
        mesh: mesh.clone(),
        surveys: surveys.clone(),
        started: Timestamp::now(),
        sidecars,
        telemetries,
        common,
        conduct,
    };
    app.add_reconciler(&queue, records, scoper);
    surveys
}

/// Names the objects outside the namespaces that are `kept`.
fn remaining<T: quintet::cache::Projection>(cache: &Cache<T>, kept: &Scope) -> Vec<String> {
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

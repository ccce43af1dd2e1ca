//! One pass over a Service, and the changes that call for one.

use std::collections::HashMap;

use parking_lot::Mutex;
use quintet::{
    App, Cache, Change, Children, Cluster, Done, Error, Events, Key, Manager, Outcome, Owner, Priority, Projection,
    Queue, Reconciler, Result, Scope, kinds,
};

use crate::{
    NAME,
    api::{CALL_RECORD, SIDECAR},
    mesh::{
        Mesh,
        istio::sidecar_name,
        workloads::{ALWAYS_IMPORTED, Mode, Namespace, Service},
    },
    plan::{Observed, Plan, Settings, plan, sidecar},
};

pub fn manage(app: &mut App, mesh: &Mesh, settings: Settings) {
    let queue = Queue::new(NAME);
    let (records, services) = (mesh.records.clone(), mesh.services.clone());
    mesh.services
        .enqueue(&queue, move |change| [vec![change.key.clone()], records.keys_with(&change.key.to_string())].concat());
    mesh.namespaces.enqueue(&queue, move |change| services.keys(Some(&change.key.name)));
    mesh.records.enqueue(&queue, |change| vec![change.key.clone()]);
    affects_all_callers(mesh, &queue, &mesh.services, Service::is_always_imported);
    affects_all_callers(mesh, &queue, &mesh.sidecars, |sidecar| !sidecar.is_ours);
    for rules in &mesh.host_rules {
        affects_all_callers(mesh, &queue, rules, |rule| !rule.hosts.is_empty());
    }
    for policies in &mesh.policies {
        affects_all_callers(mesh, &queue, policies, |policy| policy.needs_identity);
    }

    app.needs(&app.watch(CALL_RECORD), &["delete"]);
    app.needs(&app.watch(kinds::SERVICE), &["get"]);
    app.needs(&app.watch(kinds::NAMESPACE).within(Scope::All), &["get"]);
    let scoper = Scoper {
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        sidecars: app.children(app.watch(SIDECAR), Manager::beside_owner(NAME), &queue),
        mesh: mesh.clone(),
        settings,
        explained: Mutex::default(),
    };
    app.reconcile(&queue, &mesh.services, scoper);
}

fn affects_all_callers<T: Projection>(mesh: &Mesh, queue: &Queue, cache: &Cache<T>, matters: fn(&T) -> bool) {
    let mesh = mesh.clone();
    cache.enqueue(queue, move |change: &Change<T>| {
        // The first list needs no fan-out: every caller gets a pass after it anyway.
        if change.priority == Priority::Change && change.sides().any(matters) { mesh.callers() } else { Vec::new() }
    });
}

struct Scoper {
    cluster: Cluster,
    events: Events,
    mesh: Mesh,
    sidecars: Children,
    settings: Settings,
    /// Why each unrestricted caller is so, as last said. Services have no status to hold it.
    explained: Mutex<HashMap<Key, String>>,
}

impl Reconciler for Scoper {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let service = self.mesh.services.get(key)?;
        let (uid, paused) = service.as_ref().map(|service| (service.uid.clone(), service.paused)).unwrap_or_default();
        let owner = Owner { kind: kinds::SERVICE, key: key.clone(), uid, paused };
        let result = match service {
            Some(service) => self.scope(&owner, &service).await,
            None => self.clean_up(&owner).await,
        };
        result.inspect_err(|error| self.events.failure(&owner, error)).map(|()| Done::nothing())
    }
}

impl Scoper {
    async fn scope(&self, owner: &Owner, service: &Service) -> Result<()> {
        let mode = self.mesh.mode(&owner.key, service)?;
        if mode == Mode::Off {
            return self.clean_up(owner).await;
        }
        match plan(&self.settings, &owner.key, mode, &self.observe(&owner.key)?) {
            Plan::Import(imports) => {
                self.explained.lock().remove(&owner.key);
                let name = sidecar_name(&owner.key.name);
                if self.sidecars.apply(owner, owner.key.sibling(&name), sidecar(service, &imports)).await? {
                    self.events.normal(owner, "Restricted", &format!("Sidecar {name} imports {} hosts", imports.len()));
                }
            }
            Plan::Observe(why) => {
                self.sidecars.prune(owner, &[]).await?;
                if mode == Mode::Invalid {
                    return Err(Error::invalid_spec(
                        "the annotation lazy-xds must be \"true\", \"false\" or \"observe\"",
                    ));
                }
                if self.explained.lock().insert(owner.key.clone(), why.clone()).as_ref() != Some(&why) {
                    self.events.normal(owner, "Observing", &format!("calls are learned but not restricted: {why}"));
                }
            }
        }
        Ok(())
    }

    fn observe(&self, caller: &Key) -> Result<Observed> {
        let Mesh { services, records, sidecars, host_rules, policies, .. } = &self.mesh;
        let mut seen = Observed { always_imported: services.find(ALWAYS_IMPORTED)?, ..Observed::default() };
        for callee in records.get(caller)?.iter().flat_map(|record| record.spec.callees.keys()) {
            seen.learned.extend(services.get(callee)?.map(|_| callee.clone()));
        }
        for rules in host_rules {
            seen.host_rules.extend(rules.list(None)?);
        }
        for policies in policies {
            let policies = policies.list(None)?.into_iter();
            seen.identity_policies.extend(policies.filter(|(_, policy)| policy.needs_identity).map(|(key, _)| key));
        }
        let nearby = [sidecars.list(Some(&caller.namespace))?, sidecars.list(Some(&self.settings.root_namespace))?];
        let own = caller.sibling(sidecar_name(&caller.name));
        // One in our Sidecar's place may be ours with its owner reference lost. Applying will tell.
        let mut foreign = nearby.into_iter().flatten().filter(|(key, sidecar)| !sidecar.is_ours && *key != own);
        seen.foreign_sidecar = foreign.next().map(|(key, _)| key);
        Ok(seen)
    }

    /// The Service has gone, or is no longer a caller.
    async fn clean_up(&self, owner: &Owner) -> Result<()> {
        self.explained.lock().remove(&owner.key);
        self.sidecars.prune(owner, &[]).await?;
        let Some(record) = self.mesh.records.get(&owner.key)?.filter(|_| !owner.paused) else { return Ok(()) };
        // What was learned cannot be rebuilt, so a cache's word is not enough to delete it.
        if let Some(service) = self.cluster.get::<Service>(kinds::SERVICE, &owner.key).await? {
            let namespace = self.cluster.get::<Namespace>(kinds::NAMESPACE, &Key::global(&owner.key.namespace)).await?;
            if service.mode(namespace.as_ref()) != Mode::Off {
                return Ok(());
            }
        }
        self.cluster.delete(CALL_RECORD, &owner.key, &record.metadata.uid).await
    }
}

//! What is known about the mesh.

pub mod hosts;
pub mod istio;
pub mod workloads;

use quintet::{App, Cache, Key, Kind, Projection, Result, Scope, kinds};

use self::{
    istio::{HostRule, Policy, Sidecar},
    workloads::{ENABLED, Mode, Namespace, Pod, Service},
};
use crate::api::{self, Record};

#[derive(Clone)]
pub struct Mesh {
    /// Where callers are managed. Their callees can be anywhere.
    scope: Scope,
    pub services: Cache<Service>,
    pub namespaces: Cache<Namespace>,
    pub pods: Cache<Pod>,
    pub records: Cache<Record>,
    pub sidecars: Cache<Sidecar>,
    pub host_rules: [Cache<HostRule>; 3],
    pub policies: [Cache<Policy>; 2],
}

impl Mesh {
    pub fn watch(app: &mut App) -> Self {
        fn everywhere<T: Projection>(app: &mut App, kind: Kind) -> Cache<T> {
            app.cache(app.watch(kind).within(Scope::All))
        }
        Self {
            scope: app.scope.clone(),
            services: everywhere(app, kinds::SERVICE),
            namespaces: everywhere(app, kinds::NAMESPACE),
            pods: app.cache(app.watch(kinds::POD)),
            records: app.cache(app.watch(api::CALL_RECORD)),
            sidecars: everywhere(app, api::SIDECAR),
            host_rules: [api::VIRTUAL_SERVICE, api::SERVICE_ENTRY, api::DESTINATION_RULE]
                .map(|kind| everywhere(app, kind)),
            policies: [api::PEER_AUTHENTICATION, api::AUTHORIZATION_POLICY].map(|kind| everywhere(app, kind)),
        }
    }

    pub fn mode(&self, key: &Key, service: &Service) -> Result<Mode> {
        if !self.scope.contains(&key.namespace) {
            return Ok(Mode::Off);
        }
        Ok(service.mode(self.namespaces.get(&Key::global(&key.namespace))?.as_deref()))
    }

    /// Every Service that is or may be a caller.
    pub fn callers(&self) -> Vec<Key> {
        let inheriting = self.namespaces.keys_with(ENABLED).into_iter();
        let inheriting = inheriting.flat_map(|namespace| self.services.keys(Some(&namespace.name)));
        inheriting.chain(self.services.keys_with(ENABLED)).collect()
    }
}

//! How a first call keeps mTLS: a ServiceEntry for `*.svc.<domain>` that sends it to the dialled
//! address under the caller's identity. An imported host is a closer match, and wins.

use std::{collections::BTreeSet, hash::BuildHasher, iter::once};

use fnv::FnvBuildHasher;
use quintet::meta::{Key, Kind, json};
use serde_json::{Value, json};

use super::{
    common_object::CommonObject,
    coverage::Coverage,
    exceptions::{self, DEFAULT_PORT},
    view::View,
};
use crate::{
    api::{
        Settings,
        kinds::{DESTINATION_RULE, SERVICE_ENTRY, VIRTUAL_SERVICE},
    },
    model::{
        host::{self, Import, PLAIN_DOMAIN, PLAIN_HOST},
        snapshot::within,
    },
};

/// So many names of 63 characters fit into the 1,024 that istiod allows a pattern.
const NAMES_PER_PATTERN: usize = 14;

/// The wildcard's host.
pub fn host(settings: &Settings) -> String {
    format!("*.svc.{}", settings.domain)
}

/// The imports that bring the wildcard. They name the controller's namespace, since
/// `*/*.svc.<domain>` would import every Service.
pub fn imports(settings: &Settings) -> [Import; 2] {
    [host(settings), format!("*.{PLAIN_DOMAIN}")]
        .map(|host| Import::new(&settings.own_service.namespace, host))
}

/// The wildcard's objects for the sidecars of `callers`, in the order in which they must appear.
pub fn objects(view: &View, coverage: &Coverage, callers: &BTreeSet<Key>) -> Vec<CommonObject> {
    if callers.is_empty() || coverage.ports.is_empty() {
        return Vec::new();
    }
    let users = &callers
        .iter()
        .map(|caller| caller.namespace.as_str())
        .collect();
    let builder = Builder {
        view,
        coverage,
        users,
    };
    let mut objects = Vec::from(builder.destination_rules());
    objects.extend(builder.short_names());
    objects.extend(builder.addresses(callers));
    objects.extend(builder.exceptions());
    objects.push(builder.service_entry());
    objects
}

struct Builder<'a> {
    view: &'a View<'a>,
    coverage: &'a Coverage,
    /// The callers' namespaces.
    users: &'a BTreeSet<&'a str>,
}

impl Builder<'_> {
    fn object(&self, kind: Kind, part: &str, mut spec: Value) -> CommonObject {
        spec["exportTo"] = json!(self.users);
        CommonObject {
            kind,
            name: format!("{}-{part}", self.view.settings.own_service.name),
            spec,
        }
    }

    fn destination_rules(&self) -> [CommonObject; 3] {
        let settings = self.view.settings;
        // The ports are all declared as HTTP, and gRPC must stay HTTP/2.
        let rule = |host: String, mode: &str| {
            let pool = json!({"http": {"useClientProtocol": true}});
            json!({"host": host, "trafficPolicy": {"tls": {"mode": mode}, "connectionPool": pool}})
        };
        let own_namespace = format!(
            "*.{}.svc.{}",
            settings.own_service.namespace, settings.domain
        );
        let outranked = self.view.destination_rules().filter(|(key, pattern, _)| {
            (self.view.is_root(key) || key.namespace == settings.own_service.namespace)
                && host::covers(pattern, &own_namespace)
        });
        let closest =
            outranked.max_by_key(|(key, pattern, _)| (!self.view.is_root(key), pattern.len()));
        let mut own = json!({"host": own_namespace, "trafficPolicy": closest.map(|(.., rule)| &rule.wildcard_policy)});
        json::drop_nulls(&mut own);
        [
            // Keeps the next rule off the real Services of the controller's namespace, and gives
            // them the user's rule in its place.
            self.object(DESTINATION_RULE, "own", own),
            self.object(
                DESTINATION_RULE,
                "mtls",
                rule(host(settings), "ISTIO_MUTUAL"),
            ),
            self.object(
                DESTINATION_RULE,
                "plain",
                rule(format!("*.{PLAIN_DOMAIN}"), "DISABLE"),
            ),
        ]
    }

    /// The VirtualServices for `name.namespace` and `name.namespace.svc`. Only a list tells
    /// `web.dev` from `example.dev`. istiod repeats a VirtualService's routes for each of its
    /// hosts, so each namespace has its own VirtualService.
    fn short_names(&self) -> Vec<CommonObject> {
        let view = self.view;
        let with_mtls = json!([{"destination": {"host": host(view.settings)}}]);
        let mut objects = Vec::new();
        for namespace in &self.coverage.namespaces {
            // Imported Services are listed too, so that the lists do not change with the imports.
            let services = within(&view.mesh.services, namespace).iter();
            let listed = services.filter(|(key, service)| {
                !service.addresses.is_empty()
                    && !service.ports.is_empty()
                    && view.is_public(key, service)
            });
            let names: Vec<&str> = listed.map(|(key, _)| key.name.as_str()).collect();
            if names.is_empty() {
                continue;
            }
            let patterns = names.chunks(NAMES_PER_PATTERN).map(
                |names| json!({"authority": {"regex": format!(r"(?i)({})\.{namespace}(:[0-9]+)?", names.join("|"))}}),
            );
            let http =
                json!([{"match": patterns.collect::<Vec<_>>(), "route": with_mtls}, plain_route()]);
            let spec = json!({"hosts": [PLAIN_HOST, format!("*.{namespace}")], "http": self.confined(http)});
            objects.push(self.object(VIRTUAL_SERVICE, &format!("short-names-{namespace}"), spec));
        }
        let spec = json!({"hosts": [PLAIN_HOST, "*.svc"], "http": self.confined(json!([{"route": with_mtls}]))});
        objects.push(self.object(VIRTUAL_SERVICE, "short-names", spec));
        objects
    }

    /// Keeps routes to the wildcard's ports. istiod would also apply them on the default port, and
    /// find no cluster.
    fn confined(&self, mut routes: Value) -> Value {
        let ports = &self.coverage.ports;
        if ports.contains(&DEFAULT_PORT) {
            return routes;
        }
        for route in routes.as_array_mut().into_iter().flatten() {
            let conditions = route["match"]
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![json!({})]);
            let mut on_ports = Vec::new();
            for mut condition in conditions {
                for &port in ports {
                    condition["port"] = port.into();
                    on_ports.push(condition.clone());
                }
            }
            route["match"] = on_ports.into();
        }
        routes
    }

    /// The VirtualServices for ClusterIPs. Istio has no wildcard for addresses, so each address is
    /// a host. Such a route outranks the Service's own, so a delegate keeps it to the pods of
    /// `callers`.
    fn addresses(&self, callers: &BTreeSet<Key>) -> Vec<CommonObject> {
        let view = self.view;
        let sources = callers.iter().filter_map(|key| {
            let service = view
                .service(key)
                .filter(|service| !service.selector.is_empty())?;
            Some(json!({"sourceNamespace": key.namespace, "sourceLabels": service.selector}))
        });
        let sources: Vec<Value> = sources.collect();
        if sources.is_empty() || self.coverage.addresses.is_empty() {
            return Vec::new();
        }
        let http =
            json!([{"match": sources, "route": [{"destination": {"host": host(view.settings)}}]}]);
        let mut delegate = self.object(VIRTUAL_SERVICE, "callers", json!({"http": http}));
        delegate.spec["exportTo"] = json!(["."]);
        let reference =
            json!({"name": delegate.name, "namespace": view.settings.own_service.namespace});

        let mut objects = vec![delegate];
        for (port, addresses) in &self.coverage.addresses {
            let hosts: Vec<String> = once(PLAIN_HOST.into())
                .chain(addresses.iter().map(ToString::to_string))
                .collect();
            let spec = json!({"hosts": hosts, "http": [{"match": [{"port": port}], "delegate": reference}]});
            objects.push(self.object(VIRTUAL_SERVICE, &format!("addresses-{port}"), spec));
        }
        objects
    }

    fn exceptions(&self) -> Vec<CommonObject> {
        let Coverage {
            excepted_hosts,
            ports: all_ports,
            ..
        } = self.coverage;
        let mut objects = Vec::new();
        for ((ports, namespaces), mut hosts) in
            exceptions::group(excepted_hosts, all_ports, self.users)
        {
            hosts.insert(0, PLAIN_HOST);
            // Without a match, the route would also take a host's own ports, which the wildcard may
            // not have.
            let mut route = plain_route();
            route["match"] = ports.iter().map(|port| json!({"port": port})).collect();
            let part = if ports.len() == all_ports.len() && namespaces.len() == self.users.len() {
                "outside".into()
            } else {
                format!(
                    "outside-{:x}",
                    FnvBuildHasher::default().hash_one((&ports, &namespaces))
                )
            };
            let mut object = self.object(
                VIRTUAL_SERVICE,
                &part,
                json!({"hosts": hosts, "http": [route]}),
            );
            object.spec["exportTo"] = json!(namespaces);
            objects.push(object);
        }
        objects
    }

    fn service_entry(&self) -> CommonObject {
        let port = |number| json!({"number": number, "name": format!("http-{number}"), "protocol": "HTTP"});
        let spec = json!({
            "hosts": [host(self.view.settings), PLAIN_HOST],
            "ports": self.coverage.ports.iter().map(port).collect::<Vec<_>>(),
            "location": "MESH_INTERNAL",
            "resolution": "NONE",
        });
        self.object(SERVICE_ENTRY, "mtls", spec)
    }
}

/// A route that does what the sidecar's own passthrough does, which is never to retry.
fn plain_route() -> Value {
    json!({"route": [{"destination": {"host": PLAIN_HOST}}], "retries": {"attempts": 0}})
}

//! How a first call keeps mTLS: a ServiceEntry for `*.svc.<domain>` that sends it to the dialled
//! address under the caller's identity. An imported host is a closer match, and wins.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use quintet::{Key, Kind};
use serde_json::{Value, json};

use super::{CommonObject, view::View};
use crate::{
    api::{DESTINATION_RULE, SERVICE_ENTRY, VIRTUAL_SERVICE},
    host::{self, Import},
    mesh::{
        source::{Audience, Port},
        workloads::Service,
    },
    settings::Settings,
};

/// Hosts under it are never called. A VirtualService that has one of them applies on all their
/// ports rather than on port 80 alone, and a route to one passes the call through as it is.
pub const PLAIN_DOMAIN: &str = "quintet.invalid";
/// `name.namespace` and `name.namespace.svc`, but not `www.example.namespace`.
const SHORT_NAME: &str = r"[^.]+\.[^.]+(\.svc)?\.?(:[0-9]+)?";
/// The most that a ServiceEntry takes.
const MAX_PORTS: usize = 256;

pub fn host(settings: &Settings) -> String {
    format!("*.svc.{}", settings.domain)
}

/// From our namespace only: `*/*.svc.<domain>` would import every Service.
pub fn imports(settings: &Settings) -> [Import; 2] {
    [host(settings), format!("*.{PLAIN_DOMAIN}")].map(|host| Import::new(&settings.own_service.namespace, host))
}

/// The first calls that the wildcard carries.
#[derive(Default)]
pub struct Coverage {
    ports: BTreeSet<u16>,
    namespaces: BTreeSet<String>,
}

impl Coverage {
    /// Covers as much of the `lazy` Services as can be without catching calls to anything else.
    pub fn new<'a>(view: &View, lazy: impl Iterator<Item = (&'a Key, &'a Service)>) -> Self {
        let (mut uses, mut namespaces) = (BTreeMap::<u16, usize>::new(), BTreeSet::new());
        for (key, service) in lazy {
            service.ports.iter().for_each(|port| *uses.entry(port.number).or_default() += 1);
            namespaces.insert(key.namespace.clone());
        }
        // Callers may have no route for these, and no list of names could make an exception of them.
        for (key, service) in view.mesh.services.iter().filter(|(_, service)| service.alias_of.is_none()) {
            let is_at_risk = if view.hidden.contains(&key.namespace) {
                service.addresses.is_empty()
            } else {
                view.audience_of(key, service) != Audience::Everyone && !view.has_sidecars(key, service)
            };
            if is_at_risk {
                uses.retain(|number, _| service.ports.iter().all(|port| port.number != *number));
            }
        }
        let mut ports: Vec<u16> = uses.keys().copied().collect();
        ports.sort_by_key(|number| Reverse(uses[number]));

        // `*.<namespace>` must not also be a rule for somebody's domain.
        let entries = view.mesh.entries.iter().flat_map(|(_, entry)| &entry.hosts);
        let routed = view.mesh.virtual_services.iter().flat_map(|(_, rules)| &rules.hosts);
        let domains = entries.chain(routed.filter(|host| host.starts_with('*'))).map(String::as_str);
        for domain in domains.chain([&view.settings.domain, PLAIN_DOMAIN, "svc"]) {
            namespaces.remove(domain.rsplit('.').next().unwrap_or_default());
        }
        namespaces.retain(|namespace| host::is_importable(namespace));
        Self { ports: ports.into_iter().take(MAX_PORTS).collect(), namespaces }
    }

    /// Why a first call to a Service would not be carried.
    pub fn gap(&self, key: &Key, service: &Service) -> Option<String> {
        if !self.namespaces.contains(&key.namespace) {
            return Some(format!("the wildcard cannot tell {}.{} from a host outside", key.name, key.namespace));
        }
        let port = service.ports.iter().find(|port| !self.ports.contains(&port.number))?;
        Some(format!("the wildcard cannot take port {}", port.number))
    }

    /// In the order in which they must appear, for the sidecars of the namespaces `users`.
    pub fn objects(&self, view: &View, users: &BTreeSet<&str>) -> Vec<CommonObject> {
        if users.is_empty() || self.ports.is_empty() {
            return Vec::new();
        }
        let Settings { own_service, domain, .. } = view.settings;
        let object = |kind: Kind, part: &str, mut spec: Value| {
            spec["exportTo"] = json!(users);
            CommonObject { kind, name: format!("{}-{part}", own_service.name), spec }
        };
        // The ports are all declared as HTTP, and gRPC must stay HTTP/2.
        let rule = |host: &str, mode: &str| {
            let pool = json!({"http": {"useClientProtocol": true}});
            json!({"host": host, "trafficPolicy": {"tls": {"mode": mode}, "connectionPool": pool}})
        };
        let to = |host: &str| json!([{"destination": {"host": host}}]);
        let (wildcard, outsiders) = (host(view.settings), self.outsiders(view));
        let [short_names, outside] = ["short-names", "outside"].map(|name| format!("{name}.{PLAIN_DOMAIN}"));

        let hosts = [&wildcard, &short_names].into_iter().chain((!outsiders.is_empty()).then_some(&outside));
        let ports = self.ports.iter().map(|n| json!({"number": n, "name": format!("http-{n}"), "protocol": "HTTP"}));
        let suffixes = self.namespaces.iter().map(|namespace| format!("*.{namespace}"));
        let short_hosts: Vec<String> = [short_names.clone(), "*.svc".into()].into_iter().chain(suffixes).collect();
        let mut objects = vec![
            // Keeps the next rule off the real Services of our namespace, such as our own.
            object(DESTINATION_RULE, "own", json!({"host": format!("*.{}.svc.{domain}", own_service.namespace)})),
            object(DESTINATION_RULE, "mtls", rule(&wildcard, "ISTIO_MUTUAL")),
            object(DESTINATION_RULE, "plain", rule(&format!("*.{PLAIN_DOMAIN}"), "DISABLE")),
            object(
                VIRTUAL_SERVICE,
                "short-names",
                json!({
                    "hosts": short_hosts,
                    "http": [
                        {"match": [{"authority": {"regex": SHORT_NAME}}], "route": to(&wildcard)},
                        {"route": to(&short_names)},
                    ],
                }),
            ),
        ];
        if !outsiders.is_empty() {
            let hosts: Vec<&String> = outsiders.iter().chain([&outside]).collect();
            objects.push(object(
                VIRTUAL_SERVICE,
                "outside",
                json!({"hosts": hosts, "http": [{"route": to(&outside)}]}),
            ));
        }
        let entry = json!({
            "hosts": hosts.collect::<Vec<_>>(), "ports": ports.collect::<Vec<_>>(),
            "location": "MESH_INTERNAL", "resolution": "NONE",
        });
        objects.push(object(SERVICE_ENTRY, "mtls", entry));
        objects
    }

    /// Names that look like a Service in the mesh, but lead to something without a sidecar.
    fn outsiders(&self, view: &View) -> Vec<String> {
        let meets_wildcard = |ports: &[Port]| ports.iter().any(|port| self.ports.contains(&port.number));
        // An alias has routes only on the ports of its target.
        let is_routed = |target: &str| {
            let service = host::service_named(target, &view.settings.domain).and_then(|key| view.service(&key));
            let mut entries = view.mesh.entries.iter().filter(|(_, it)| it.hosts.iter().any(|host| host == target));
            service.is_some_and(|it| meets_wildcard(&it.ports)) || entries.any(|(_, it)| meets_wildcard(&it.ports))
        };
        let mut names = Vec::new();
        for (key, service) in &view.mesh.services {
            let is_hidden = view.hidden.contains(&key.namespace);
            let is_outside = match &service.alias_of {
                Some(target) => is_hidden || !is_routed(target),
                None => is_hidden && meets_wildcard(&service.ports),
            };
            let (full, short) = (view.full_name(key), format!("{}.{}", key.name, key.namespace));
            if service.addresses.is_empty() {
                // A StatefulSet's pod can be called by name on ports that its Service does not declare.
                let pods = view.pods_of(key, service).filter(|pod| !pod.has_sidecar());
                names.extend(pods.filter_map(|pod| Some(format!("{}.{full}", pod.hostname()?))));
            }
            if is_outside {
                names.extend([full, format!("{short}.svc")]);
                names.extend(self.namespaces.contains(&key.namespace).then_some(short));
            }
        }
        names
    }
}

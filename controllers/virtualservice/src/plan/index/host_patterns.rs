//! The patterns by which a sidecar tells, from a request's Host, whether a first call gets mTLS.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use quintet::meta::Key;
use serde_json::{Value, json};

use super::{coverage::Coverage, view::View};
use crate::model::host;

/// The longest pattern that istiod accepts.
const MAX_PATTERN: usize = 1024;

/// The requests that a list of names is for. istiod gives a sidecar only the lists that concern it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Requests<'a> {
    port: Option<u16>,
    source_namespace: Option<&'a str>,
}

/// Lists of names, each already a pattern.
#[derive(Default)]
struct Lists<'a>(BTreeMap<Requests<'a>, Vec<String>>);

impl<'a> Lists<'a> {
    fn add(&mut self, port: Option<u16>, source_namespace: Option<&'a str>, name: &str) {
        let requests = Requests {
            port,
            source_namespace,
        };
        self.0.entry(requests).or_default().push(escape(name));
    }

    /// The conditions of a route that takes the listed names, each followed by `suffix`.
    fn into_matches(self, suffix: &str) -> Vec<Value> {
        let room = MAX_PATTERN - pattern("", suffix).len();
        let mut matches = Vec::new();
        for (
            Requests {
                port,
                source_namespace,
            },
            names,
        ) in self.0
        {
            matches.extend(alternatives(names, room).iter().map(|names| {
                let authority = json!({"regex": pattern(names, suffix)});
                json!({"port": port, "sourceNamespace": source_namespace, "authority": authority})
            }));
        }
        matches
    }
}

/// The conditions under which a first call from one of `namespaces` gets mTLS.
///
/// A name that ends in `.svc` can only be a Service's, so one pattern serves for all, including the
/// Services that the controller has not seen yet. Only a list tells `web.dev` from `example.dev`,
/// or `web` from a host on the intranet.
pub fn with_mtls(view: &View, coverage: &Coverage, namespaces: &BTreeSet<&str>) -> Vec<Value> {
    let mut lists = Lists::default();
    for (key, service) in &coverage.with_mtls {
        let ports = service.ports.iter().map(|port| port.number);
        for port in ports.filter(|port| coverage.http_ports.contains(port)) {
            lists.add(Some(port), None, &short_name(key));
            for address in &service.addresses {
                lists.add(Some(port), None, &as_host(address));
            }
            if namespaces.contains(&*key.namespace) {
                lists.add(Some(port), Some(&key.namespace), &key.name);
            }
        }
    }
    let any_service = json!({"authority": {"regex": pattern(r"[^.]+\.[^.]+", &long_forms(view))}});
    [vec![any_service], lists.into_matches("")].concat()
}

/// The conditions that except names from the pattern for `.svc`.
///
/// An older istiod gives a Service no route for its name with a final dot. That name is excepted for
/// the `imported` Services, since some of them would refuse mTLS.
pub fn passed_through(view: &View, coverage: &Coverage, imported: &[Key]) -> Vec<Value> {
    let mut lists = Lists::default();
    for (key, service) in &coverage.passed_through {
        if service.addresses.is_empty() {
            // The name leads straight to a pod or out of the cluster, where any port may be open.
            lists.add(None, None, &short_name(key));
            continue;
        }
        let ports = service.ports.iter().map(|port| port.number);
        for port in ports.filter(|port| coverage.http_ports.contains(port)) {
            lists.add(Some(port), None, &short_name(key));
        }
    }
    let entries = view.mesh.entries.iter().flat_map(|(_, entry)| &entry.hosts);
    for key in entries.filter_map(|name| host::service_named(name, &view.settings.domain)) {
        if view.service(&key).is_none() {
            lists.add(None, None, &short_name(&key));
        }
    }
    let mut with_final_dot = Lists::default();
    for key in imported {
        with_final_dot.add(None, None, &short_name(key));
    }
    let full_form = escape(&format!(".svc.{}.", view.settings.domain));
    [
        lists.into_matches(&long_forms(view)),
        with_final_dot.into_matches(&full_form),
    ]
    .concat()
}

/// Joins `names` with `|` into as few strings as there can be, none longer than `room`.
fn alternatives(names: Vec<String>, room: usize) -> Vec<String> {
    let mut joined: Vec<String> = Vec::new();
    for name in names {
        match joined.last_mut() {
            Some(last) if last.len() + name.len() < room => last.extend(["|", &name]),
            _ => joined.push(name),
        }
    }
    joined
}

fn pattern(names: &str, suffix: &str) -> String {
    format!("(?i)(?:{names}){suffix}(?::[0-9]+)?")
}

/// What follows `name.namespace` in the longer forms of a Service's name.
fn long_forms(view: &View) -> String {
    format!(r"\.svc(?:\.{}\.?)?", escape(&view.settings.domain))
}

fn short_name(service: &Key) -> String {
    format!("{}.{}", service.name, service.namespace)
}

fn as_host(address: &IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    }
}

fn escape(host: &str) -> String {
    let mut escaped = String::with_capacity(host.len() + 4);
    for character in host.chars() {
        if matches!(character, '.' | '[' | ']') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

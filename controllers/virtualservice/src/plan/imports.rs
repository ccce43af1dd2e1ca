//! What a caller's Sidecar imports, and why.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::Key;

use super::{
    connections,
    index::{MeshIndex, caller::Caller},
};
use crate::{
    api::{Callee, Calls},
    model::{
        host::{self, Import},
        own_hosts::OwnHosts,
    },
};

/// A Sidecar's imports, each with the first reason that was found for it.
pub type Imports = BTreeMap<Import, String>;

/// What the Sidecar of a caller imports. `records` are those of the caller's group.
pub fn imports<'a>(
    index: &MeshIndex,
    key: &Key,
    caller: &'a Caller,
    records: impl Iterator<Item = &'a Calls> + Clone,
) -> Imports {
    let settings = &index.settings;
    let mut wanted = match caller.inherited.as_deref() {
        // With no first call, all that the inherited Sidecar imports has to stay.
        Some((source, sidecar)) if !caller.has_first_calls => {
            let kept = sidecar.catch_all(&key.namespace).into_iter();
            kept.map(|import| (import, format!("kept from Sidecar {source}")))
                .collect()
        }
        _ => needed(index, &key.namespace, caller, records),
    };
    wanted.extend(caller.group.declared.imports.clone());

    let mut imports: Imports = wanted.into_iter().rev().collect();
    // istiod's webhook warns of a host whose whole namespace is imported too.
    let whole: BTreeSet<String> = imports
        .keys()
        .filter(|import| import.host == "*")
        .map(|import| import.namespace.clone())
        .collect();
    imports.retain(|import, _| import.host == "*" || !whole.contains(&import.namespace));
    let own = Import::anywhere(host::full_name(&settings.own_service, &settings.domain));
    imports.insert(own, "receives the access log".into());
    imports
}

/// What a caller in the namespace `here` needs, if it can make first calls to all else.
fn needed<'a>(
    index: &MeshIndex,
    here: &str,
    caller: &'a Caller,
    records: impl Iterator<Item = &'a Calls> + Clone,
) -> Vec<(Import, String)> {
    let mut needed = Vec::new();
    let learned = records.clone().flat_map(|calls| calls.callees.keys());
    let learned = learned.map(|callee| (callee, "called"));
    let named = caller
        .group
        .named
        .iter()
        .map(|callee| (callee, "named in its pods' arguments or environment"));
    for (callee, reason) in learned.chain(named) {
        let host = match callee {
            Callee::Service(service) => host::full_name(service, &index.settings.domain),
            Callee::Entry(host) => host.clone(),
        };
        if index.is_live(callee, here) && host::is_importable(&host) {
            needed.push((Import::anywhere(host), reason.into()));
        }
    }

    needed.extend(for_safe_first_calls(index, here));
    // With `log_misses_only`, the new Telemetry closes the connections anyway.
    if connections::may_be_unknown(caller, records) && !index.settings.log_misses_only {
        let reason = "it may have a connection open, which shows only when its pods are replaced";
        needed.extend(
            index
                .findings
                .lazy_tcp
                .iter()
                .map(|import| (import.clone(), reason.into())),
        );
    }
    needed
}

/// What every caller in the namespace `here` must import, whatever it calls.
fn for_safe_first_calls(index: &MeshIndex, here: &str) -> Vec<(Import, String)> {
    let always = index
        .findings
        .always
        .iter()
        .filter(|always| always.audience.includes(here));
    let always = always.map(|always| (always.import.clone(), always.reason.clone()));
    let hosts = OwnHosts::new(&index.settings);
    let tcp = index.tcp_ports.iter().map(|&port| hosts.tcp(port));
    let own = [hosts.ports(), hosts.http()].into_iter().chain(tcp);
    always
        .chain(own.map(|host| (hosts.import(host), "carries first calls".into())))
        .collect()
}

/// The warning that a caller's Sidecar from `recommend` is no longer safe.
pub fn stale_recommendation(index: &MeshIndex, key: &Key, caller: &Caller) -> Option<String> {
    let (sidecar, present) = caller
        .recommended
        .as_ref()
        .filter(|_| caller.has_first_calls)?;
    let mut required = for_safe_first_calls(index, &key.namespace).into_iter();
    let (import, reason) = required
        .find(|(import, _)| !host::is_imported(present.iter(), &import.namespace, &import.host))?;
    Some(format!(
        "Sidecar {sidecar} lacks {import} ({reason}), so calls may fail or lose mTLS; run `virtualservice recommend` again"
    ))
}

/// How many of the mesh's hosts `imports` bring to the sidecars of `namespace`.
pub fn count_hosts<'a>(
    index: &MeshIndex,
    namespace: &str,
    imports: &(impl Iterator<Item = &'a Import> + Clone),
) -> usize {
    let hosts = index.hosts_for(namespace);
    hosts
        .filter(|(home, host)| host::is_imported(imports.clone(), home, host))
        .count()
}

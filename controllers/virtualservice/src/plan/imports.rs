//! What a caller's Sidecar imports, and why.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::Key;

use crate::{
    api::{Callee, Calls},
    model::host::{self, Import},
    plan::index::{MeshIndex, caller::Caller, wildcard},
};

/// A Sidecar's imports, each with the first reason that was found for it.
pub type Imports = BTreeMap<Import, String>;

/// What the Sidecar of a caller imports. `records` are those of the caller's group.
pub fn imports<'a>(
    index: &MeshIndex,
    key: &Key,
    caller: &Caller,
    records: impl IntoIterator<Item = &'a Calls>,
) -> Imports {
    let settings = &index.settings;
    let here = &key.namespace;
    let mut wanted: Vec<(Import, String)> = Vec::new();
    let callees = records.into_iter().flat_map(|calls| calls.callees.keys());
    for callee in callees.filter(|callee| index.is_live(callee, here)) {
        let host = match callee {
            Callee::Service(service) => host::full_name(service, &settings.domain),
            Callee::Entry(host) => host.clone(),
        };
        if host::is_importable(&host) {
            wanted.push((Import::anywhere(host), "called".into()));
        }
    }
    let always = index
        .always
        .iter()
        .filter(|always| always.audience.includes(here));
    wanted.extend(always.map(|always| (always.import.clone(), always.reason.clone())));
    for (port, import) in &*caller.listeners {
        wanted.push((
            import.clone(),
            format!("brings the listener that first calls to port {port} need"),
        ));
    }
    if caller.uses_wildcard {
        wanted.push((
            Import::all_of(here),
            "its own namespace, whose short names the wildcard cannot match".into(),
        ));
        wanted.extend(
            wildcard::imports(settings)
                .map(|import| (import, "carries a first call over mTLS".into())),
        );
    }

    if let Some((source, sidecar)) = caller.inherited.as_deref() {
        // With no safe first call, all that the inherited Sidecar imports has to stay.
        let keeps_all = settings.is_mtls() && !caller.uses_wildcard;
        wanted = narrowed(&wanted, sidecar.catch_all(here), keeps_all, source);
    }
    wanted.extend(caller.declared.clone());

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

/// Narrows `wanted` to `limits`, the hosts of the inherited Sidecar `source`. With `keeps_all`, the
/// result is all of `limits`.
fn narrowed(
    wanted: &[(Import, String)],
    limits: Vec<Import>,
    keeps_all: bool,
    source: &Key,
) -> Vec<(Import, String)> {
    let mut allowed = Vec::new();
    for limit in limits {
        if keeps_all || limit.is_exclusion() {
            allowed.push((limit, format!("kept from Sidecar {source}")));
        } else {
            allowed.extend(
                wanted
                    .iter()
                    .filter_map(|(import, reason)| Some((import.within(&limit)?, reason.clone()))),
            );
        }
    }
    allowed
}

/// How much of the mesh a Sidecar imports.
#[derive(Debug, PartialEq)]
pub struct ImportedFraction {
    pub imported: usize,
    /// How many hosts the sidecars of the namespace can see.
    pub visible: usize,
}

/// Counts the hosts that `imports` bring to the sidecars of `namespace`.
pub fn imported_fraction(
    index: &MeshIndex,
    namespace: &str,
    imports: &Imports,
) -> ImportedFraction {
    let mut fraction = ImportedFraction {
        imported: 0,
        visible: 0,
    };
    for (home, host) in index.hosts_for(namespace) {
        fraction.visible += 1;
        if host::is_imported(imports.keys(), home, &host) {
            fraction.imported += 1;
        }
    }
    fraction
}

//! What a caller's Sidecar imports, and why.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::Key;
use serde_json::{Value, json};

use crate::{
    api::{Callee, Calls},
    host::{self, Import},
    survey::{Survey, caller::Caller, wildcard},
};

/// Each with its first reason.
pub type Imports = BTreeMap<Import, String>;

/// `records` are those of the caller's group.
pub fn imports<'a>(
    survey: &Survey,
    key: &Key,
    caller: &Caller,
    records: impl IntoIterator<Item = &'a Calls>,
) -> Imports {
    let settings = &survey.settings;
    let here = &key.namespace;
    let mut wanted: Vec<(Import, String)> = Vec::new();
    for callee in records
        .into_iter()
        .flat_map(|calls| calls.callees.keys())
        .filter(|it| survey.is_live(it, here))
    {
        let host = match callee {
            Callee::Service(service) => host::full_name(service, &settings.domain),
            Callee::Entry(host) => host.clone(),
        };
        wanted
            .extend(host::is_importable(&host).then(|| (Import::anywhere(host), "called".into())));
    }
    let always = survey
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
        // With no safe first call, all that it imports has to stay.
        let keeps_all = settings.is_mtls() && !caller.uses_wildcard;
        wanted = narrowed(&wanted, sidecar.catch_all(here), keeps_all, source);
    }
    wanted.extend(caller.declared.clone());

    let mut imports: Imports = wanted.into_iter().rev().collect();
    // istiod's webhook warns of a host whose whole namespace is imported too.
    let whole: BTreeSet<String> = imports
        .keys()
        .filter(|it| it.host == "*")
        .map(|it| it.namespace.clone())
        .collect();
    imports.retain(|import, _| import.host == "*" || !whole.contains(&import.namespace));
    let own = Import::anywhere(host::full_name(&settings.own_service, &settings.domain));
    imports.insert(own, "receives the access log".into());
    imports
}

/// Ours imports no more than the Sidecar `source` did, which has the hosts `limits`.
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

pub fn sidecar(caller: &Caller, imports: &Imports) -> Value {
    let inherited = caller.inherited.as_deref().map(|(_, sidecar)| sidecar);
    let mut spec = inherited
        .map(|it| it.spec.clone())
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}));
    let hosts = json!({"hosts": imports.keys().map(Import::to_string).collect::<Vec<_>>()});
    spec["egress"] = inherited
        .into_iter()
        .flat_map(|it| it.ported_listeners().cloned())
        .chain([hosts])
        .collect();
    spec["workloadSelector"] = json!({"labels": caller.service.selector.to_map()});
    json!({"spec": spec})
}

/// A caller's Telemetry, if it is to have one. With `misses_only`, it logs just first calls.
pub fn telemetry(caller: &Caller, misses_only: bool) -> Option<Value> {
    const IS_MISS: &str = "xds.cluster_name == 'PassthroughCluster' || xds.cluster_name.contains('||*.svc.') \
        || xds.cluster_name.endsWith('.quintet.invalid')";
    if caller.has_users_telemetry {
        return None;
    }
    let mut rules = caller.logs.as_ref()?.rules.clone().ok()?;
    if misses_only {
        rules.last_mut()?["filter"] = json!({"expression": IS_MISS});
    }
    Some(
        json!({"spec": {"selector": {"matchLabels": caller.service.selector}, "accessLogging": rules}}),
    )
}

/// How many of the hosts that the sidecars of `namespace` can see are imported, and how many there are.
pub fn share(survey: &Survey, namespace: &str, imports: &Imports) -> (usize, usize) {
    let is_imported = |home: &str, host: &str| host::is_imported(imports.keys(), home, host);
    let hosts = survey.hosts_for(namespace);
    hosts.fold((0, 0), |(held, all), (home, host)| {
        (held + usize::from(is_imported(home, &host)), all + 1)
    })
}

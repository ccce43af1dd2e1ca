//! What a caller's Sidecar imports, or why it gets none.

use std::{collections::BTreeSet, sync::Arc};

use quintet::Key;
use serde_json::{Value, json};

use crate::mesh::{
    hosts::{expand, full_name},
    istio::HostRule,
    workloads::{Mode, Service},
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum FirstCall {
    /// Unencrypted. Callees that would not survive that are always imported
    Passthrough,
}

pub struct Settings {
    pub first_call: Option<FirstCall>,
    pub root_namespace: String,
    pub domain: String,
    pub own_service: Key,
}

#[derive(Default)]
pub struct Observed {
    /// The callees that were learned and still exist.
    pub learned: Vec<Key>,
    pub always_imported: Vec<(Key, Arc<Service>)>,
    pub host_rules: Vec<(Key, Arc<HostRule>)>,
    /// Policies that depend on a caller's identity.
    pub identity_policies: Vec<Key>,
    /// A user's Sidecar in the caller's namespace or the root namespace.
    pub foreign_sidecar: Option<Key>,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    Import(BTreeSet<String>),
    /// Calls are learned, but the workload keeps the whole mesh, for this reason.
    Observe(String),
}

pub fn plan(settings: &Settings, caller: &Key, mode: Mode, seen: &Observed) -> Plan {
    let Settings { root_namespace, domain, .. } = settings;
    if mode != Mode::Restrict {
        return Plan::Observe("lazy-xds is not \"true\"".into());
    }
    if settings.first_call.is_none() {
        return Plan::Observe("the controller has no --first-call".into());
    }
    if let Some(sidecar) = &seen.foreign_sidecar {
        return Plan::Observe(format!("a Sidecar of ours would override Sidecar {sidecar}"));
    }
    if let Some(policy) = seen.identity_policies.iter().find(|policy| policy.namespace == *root_namespace) {
        return Plan::Observe(format!("the mesh-wide policy {policy} would break an unencrypted first call"));
    }

    // `*/` rather than the callee's namespace: that would miss a VirtualService kept elsewhere.
    let anywhere = |host: String| format!("*/{host}");
    let services =
        seen.learned.iter().chain([&settings.own_service]).chain(seen.always_imported.iter().map(|(key, _)| key));
    let aliased = seen.always_imported.iter().filter_map(|(_, service)| service.alias_of.clone());
    let visible = seen.host_rules.iter().filter(|(key, rule)| rule.is_visible(&key.namespace, &caller.namespace));
    let ruled = visible.flat_map(|(key, rule)| rule.hosts.iter().map(|host| expand(host, &key.namespace, domain)));
    let hosts = services.map(|service| full_name(service, domain)).chain(aliased).chain(ruled).map(anywhere);
    let namespaces = seen.identity_policies.iter().map(|policy| &policy.namespace).chain([root_namespace]);
    Plan::Import(hosts.chain(namespaces.map(|namespace| format!("{namespace}/*"))).collect())
}

pub fn sidecar(caller: &Service, imports: &BTreeSet<String>) -> Value {
    json!({"spec": {"workloadSelector": {"labels": caller.selector}, "egress": [{"hosts": imports}]}})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(first_call: Option<FirstCall>, mode: Mode, seen: &Observed) -> Plan {
        let settings = Settings {
            first_call,
            root_namespace: "root".into(),
            domain: "test".into(),
            own_service: "us/logs".into(),
        };
        plan(&settings, &"shop/web".into(), mode, seen)
    }

    fn object<T: serde::de::DeserializeOwned>(key: &str, spec: &Value) -> (Key, Arc<T>) {
        (key.into(), serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn a_caller_imports_what_it_calls_and_what_a_first_call_would_break() {
        let seen = Observed {
            learned: vec!["shop/cart".into()],
            always_imported: vec![object("data/db", &json!({"externalName": "db.example."}))],
            host_rules: vec![
                object("other/routed", &json!({"hosts": ["reviews"]})),
                object("other/private", &json!({"hosts": ["hidden"], "exportTo": ["."]})),
                object("other/shared", &json!({"hosts": ["*.example"], "exportTo": ["shop"]})),
            ],
            identity_policies: vec!["bank/strict".into()],
            foreign_sidecar: None,
        };
        let expected = [
            "*/*.example",
            "*/cart.shop.svc.test",
            "*/db.data.svc.test",
            "*/db.example",
            "*/logs.us.svc.test",
            "*/reviews.other.svc.test",
            "bank/*",
            "root/*",
        ];
        assert_eq!(
            decide(Some(FirstCall::Passthrough), Mode::Restrict, &seen),
            Plan::Import(expected.map(Into::into).into())
        );
    }

    #[test]
    fn a_caller_is_only_observed_when_restricting_it_could_break_something() {
        let passthrough = Some(FirstCall::Passthrough);
        for (first_call, mode, seen, why) in [
            (None, Mode::Restrict, Observed::default(), "--first-call"),
            (passthrough, Mode::Observe, Observed::default(), "lazy-xds"),
            (
                passthrough,
                Mode::Restrict,
                Observed { foreign_sidecar: Some("shop/own".into()), ..Observed::default() },
                "shop/own",
            ),
            (
                passthrough,
                Mode::Restrict,
                Observed { identity_policies: vec!["root/strict".into()], ..Observed::default() },
                "root/strict",
            ),
        ] {
            assert!(matches!(decide(first_call, mode, &seen), Plan::Observe(reason) if reason.contains(why)), "{why}");
        }
    }
}

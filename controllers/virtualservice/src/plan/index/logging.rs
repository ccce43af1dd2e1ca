//! Getting a caller's access log, without costing it the logs that it has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{common_object::CommonObject, view::View};
use crate::{
    api::{kinds::DESTINATION_RULE, names::LOG_FORMAT},
    model::{
        config::{Config, Provider},
        host,
        proxy::{Logging, Telemetry},
        snapshot::within,
    },
};

const CLIENT: &str = "CLIENT";
const SERVER: &str = "SERVER";
const ADVICE: &str = "add an envoyOtelAls provider with exactly the manual's logFormat";

/// How the sidecars of a caller log to the controller.
#[derive(Debug, PartialEq)]
pub struct Logs {
    /// The name of the extension provider that leads to the controller.
    pub provider: String,
    /// The `accessLogging` of the caller's Telemetry, or why it cannot have one.
    pub rules: Result<Vec<Value>, String>,
}

/// For each revision, how its sidecars in one namespace log to the controller, or why they do not.
pub struct LogsByRevision<'a>(BTreeMap<&'a str, Result<Arc<Logs>, String>>);

impl<'a> LogsByRevision<'a> {
    pub fn new(view: &View<'a>, namespace: &str) -> Self {
        let logs = view.revisions.configs.iter().map(|(revision, config)| {
            let logs = provider(view, revision, config).map(|own_provider| {
                Arc::new(Logs {
                    provider: own_provider.into(),
                    rules: rules(view, revision, config, namespace, own_provider),
                })
            });
            (revision.as_str(), logs)
        });
        Self(logs.collect())
    }

    /// The logging that serves the pods of all `revisions`, or why one of them has no provider. An
    /// empty set stands for every revision, since a pod of any may come.
    pub fn common_to(&self, mut revisions: BTreeSet<&'a str>) -> Result<Arc<Logs>, String> {
        if revisions.is_empty() {
            revisions.extend(self.0.keys());
        }
        let mut all = Vec::new();
        for revision in revisions {
            let absent = || format!("no mesh configuration of revision {revision} is visible");
            all.push(self.0.get(revision).ok_or_else(absent)?.clone()?);
        }
        let first = all.first().ok_or("no mesh configuration is visible")?;
        let fitting = all
            .iter()
            .find(|logs| logs.rules.is_err() || all.iter().all(|other| logs.includes(other)));
        Ok(fitting.cloned().unwrap_or_else(|| {
            let why =
                "its revisions of istiod log differently, and one Telemetry would switch off a log";
            Arc::new(Logs {
                provider: first.provider.clone(),
                rules: Err(why.into()),
            })
        }))
    }
}

impl Logs {
    fn includes(&self, other: &Self) -> bool {
        match (&self.rules, &other.rules) {
            (Ok(rules), Ok(others)) => others.iter().all(|rule| rules.contains(rule)),
            _ => false,
        }
    }
}

/// The name of the extension provider that leads to the controller.
fn provider<'a>(view: &View, revision: &str, config: &'a Config) -> Result<&'a str, String> {
    let own = view.full_name(&view.settings.own_service);
    let mut candidates: Vec<Provider> = config
        .providers()
        .filter(|provider| provider.host == own)
        .collect();
    // Only the OpenTelemetry kind sends the authority.
    candidates.sort_by_key(|provider| provider.kind != "envoyOtelAls");
    let mut first_fault = None;
    for provider in candidates {
        match fault(view, config, &provider) {
            None => return Ok(provider.name),
            Some(fault) => first_fault.get_or_insert(format!(
                "the provider {} of revision {revision} {fault}",
                provider.name
            )),
        };
    }
    Err(first_fault
        .unwrap_or_else(|| format!("revision {revision} has no log provider for {own}; {ADVICE}")))
}

/// Why a provider with the controller's host cannot be used.
fn fault(view: &View, config: &Config, provider: &Provider) -> Option<String> {
    let own = &view.settings.own_service;
    let lacks = |port| {
        view.service(own).is_some_and(|service| {
            service
                .ports
                .iter()
                .all(|served| u64::from(served.number) != port)
        })
    };
    if is_leaky(provider) {
        Some(format!(
            "would send more than the authority unencrypted; {ADVICE}"
        ))
    } else if config.count_providers(provider.name) > 1 {
        Some("has the name of another, which istiod may use in its place; rename one".into())
    } else if let Some(namespace) = provider
        .namespace
        .filter(|namespace| *namespace != own.namespace)
    {
        Some(format!(
            "looks for the controller's Service in {namespace}, and not in {}",
            own.namespace
        ))
    } else {
        provider
            .port
            .filter(|&port| lacks(port))
            .map(|port| format!("has the port {port}, which Service {own} lacks"))
    }
}

/// Whether a provider would send more of a request than the authority. The log stream is not
/// encrypted.
fn is_leaky(provider: &Provider) -> bool {
    let has_log_format =
        provider.kind == "envoyOtelAls" && *provider.log_format == json!({"text": LOG_FORMAT});
    !has_log_format && provider.kind != "envoyTcpAls"
}

/// The `accessLogging` of a workload's Telemetry. Naming a provider there replaces all inherited
/// providers, so the rules name them again. `own_provider` comes last.
fn rules(
    view: &View,
    revision: &str,
    config: &Config,
    namespace: &str,
    own_provider: &str,
) -> Result<Vec<Value>, String> {
    let mut levels = vec![view.settings.root_namespace.as_str(), namespace];
    levels.dedup();
    let levels = levels
        .into_iter()
        .filter_map(|level| namespace_wide(view, revision, level).transpose());
    let levels: Vec<&[Logging]> = levels.collect::<Result<_, _>>()?;
    let own = view.full_name(&view.settings.own_service);
    let mut rules = Vec::new();
    for side in [SERVER, CLIENT] {
        let mut inherited = inherited(&levels, &config.default_providers.access_logging, side);
        if side == CLIENT && inherited.is_empty() {
            // These older settings hold only while there is no provider.
            if config.enable_envoy_access_log_service {
                return Err(
                    "a Telemetry would switch off the mesh's enableEnvoyAccessLogService".into(),
                );
            }
            match config.access_log_file.as_str() {
                "" => {}
                // Istio's built-in provider of that name writes there.
                "/dev/stdout" if config.count_providers("envoy") == 0 => {
                    inherited = [("envoy", json!({}))].into();
                }
                file => {
                    return Err(format!(
                        "a Telemetry would switch off the mesh's accessLogFile {file}"
                    ));
                }
            }
        }
        inherited.retain(|name, _| side == SERVER || *name != own_provider);
        for leaky in config
            .providers()
            .filter(|provider| provider.host == own && is_leaky(provider))
        {
            inherited
                .entry(leaky.name)
                .and_modify(|rule| *rule = json!({"disabled": true}));
        }
        let mut providers = Vec::from_iter(inherited);
        if side == CLIENT {
            providers.push((own_provider, json!({})));
        }
        for (name, mut rule) in providers {
            rule["match"] = json!({"mode": side});
            rule["providers"] = json!([{"name": name}]);
            rules.push(rule);
        }
    }
    Ok(rules)
}

/// Whether a Telemetry with these `rules` sends every outgoing call to `provider`.
pub fn sends_everything_to(rules: &[Logging], provider: &str) -> bool {
    let rule = inherited(&[rules], &[], CLIENT).remove(provider);
    rule.is_some_and(|rule| rule["disabled"].is_null() && rule["filter"].is_null())
}

/// The rules that the istiod of `revision` applies to all of `namespace`.
fn namespace_wide<'a>(
    view: &View<'a>,
    revision: &str,
    namespace: &str,
) -> Result<Option<&'a [Logging]>, String> {
    let mut wide = Vec::new();
    for (key, telemetry) in within(&view.mesh.telemetries, namespace) {
        let Telemetry::Users {
            created,
            selector,
            logging,
            revision: label,
        } = &**telemetry
        else {
            continue;
        };
        match label.as_deref().filter(|label| *label != revision) {
            _ if !selector.is_empty() => {}
            None => wide.push((created, &logging[..])),
            Some(other) if view.revisions.configs.contains_key(other) || logging.is_empty() => {}
            Some(tag) => {
                return Err(format!(
                    "Telemetry {key} is for {tag}, which may be a tag of revision {revision}"
                ));
            }
        }
    }
    let oldest = wide.into_iter().min_by_key(|(created, _)| *created);
    Ok(oldest
        .map(|(_, logging)| logging)
        .filter(|logging| !logging.is_empty()))
}

/// Each provider that istiod would use on one side, with its filter or its being disabled.
fn inherited<'a>(
    levels: &[&'a [Logging]],
    defaults: &'a [String],
    side: &str,
) -> BTreeMap<&'a str, Value> {
    let mut implied: BTreeSet<&str> = defaults.iter().map(String::as_str).collect();
    if levels.is_empty() {
        return implied.into_iter().map(|name| (name, json!({}))).collect();
    }
    let mut in_use = implied.clone();
    let mut filters = BTreeMap::new();
    for level in levels {
        let rules = level.iter().filter(|rule| rule.applies_to(side));
        let named: BTreeMap<_, _> = rules
            .flat_map(|rule| rule.names().map(|name| (name, &rule.filter)))
            .collect();
        if !named.is_empty() {
            in_use = named.keys().copied().collect();
        }
        filters.extend(named);
    }
    let mut providers = BTreeMap::new();
    for rule in levels.iter().copied().flatten() {
        // A rule that names no provider is about those of the rule before it.
        if !rule.providers.is_empty() {
            implied = rule.names().collect();
        }
        if !rule.applies_to(side) {
            continue;
        }
        for &name in implied.intersection(&in_use) {
            let is_disabled = rule.disabled == Some(true);
            providers.insert(
                name,
                if is_disabled {
                    json!({"disabled": true})
                } else {
                    json!({"filter": filters.get(name)})
                },
            );
        }
    }
    providers
}

/// The DestinationRule that turns TLS off for the controller's Service, if a user's rule asks for
/// TLS on its whole domain. The controller's pods have no sidecar.
pub fn plaintext_rule(view: &View) -> Option<CommonObject> {
    let own = &view.settings.own_service;
    let host = view.full_name(own);
    let is_covered = view.destination_rules().any(|(_, pattern, rule)| {
        rule.breaks_plaintext && pattern.starts_with('*') && host::covers(&pattern, &host)
    });
    if !is_covered {
        return None;
    }
    let spec =
        json!({"host": host, "exportTo": ["*"], "trafficPolicy": {"tls": {"mode": "DISABLE"}}});
    Some(CommonObject {
        kind: DESTINATION_RULE,
        key: own.sibling(format!("{}-logs", own.name)),
        spec,
    })
}

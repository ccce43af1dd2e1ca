//! The patch that adds an extra key to the selector of the user's Service, or removes that key.
//!
//! The selector is one field to Kubernetes, and whoever changes it owns it. So the change is made
//! in the name of the manager that owns the selector already. When that manager applies the Service
//! again, it meets no conflict and gets its own selector back. If several managers write the
//! Service, all but one would meet a conflict, so the controller takes the selector from all of them
//! and then gives it up.

use std::time::{Duration, Instant};

use kube::api::Patch;
use quintet::{
    meta::kinds,
    outcome::{Error, Result},
};
use serde_json::{Map, Value, json};

use super::inputs::Observed;
use crate::{
    api::{
        Reason,
        names::{NAME, WITHHELD},
    },
    model::{endpoints::Phase, service::Service},
};

/// How many resets make the controller give up. An upgrade resets the selector once, and a tool
/// that heals drift soon backs off.
const RESET_LIMIT: u32 = 4;
/// How long the controller then leaves the selector alone.
const BACKOFF: Duration = Duration::from_mins(10);

/// A patch of a Service, and the field manager in whose name to send it.
#[derive(Debug, PartialEq)]
pub struct SelectorPatch<'a> {
    pub manager: &'a str,
    pub patch: Patch<Value>,
}

/// The patch that adds or removes the key [`WITHHELD`]. `None` if `service` needs no change.
pub fn selector_patch(service: &Value, withheld: bool) -> Option<SelectorPatch<'_>> {
    let mut selector = service["spec"]["selector"].as_object()?.clone();
    if selector.contains_key(WITHHELD) == withheld {
        return None;
    }
    let value = if withheld { json!("true") } else { Value::Null };
    let version = &service["metadata"]["resourceVersion"];
    let entries = service["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let owns_selector = |entry: &Value| entry["fieldsV1"]["f:spec"]["f:selector"].is_object();
    let applies_spec =
        |entry: &Value| entry["operation"] == "Apply" && entry["fieldsV1"]["f:spec"].is_object();
    let writers: Vec<_> = entries
        .filter(|entry| owns_selector(entry) || applies_spec(entry))
        .collect();
    let owner = match writers[..] {
        [only] if owns_selector(only) => only,
        _ => &Value::Null,
    };
    let manager = owner["manager"].as_str().unwrap_or(NAME);
    if owner["operation"] != "Apply" {
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"selector": {WITHHELD: value}}});
        return Some(SelectorPatch {
            manager,
            patch: Patch::Merge(patch),
        });
    }

    // An apply drops what its manager owns and does not repeat.
    let mut applied = owned_part(service, &owner["fieldsV1"]);
    selector.insert(WITHHELD.into(), value);
    selector.retain(|_, value| !value.is_null());
    applied["apiVersion"] = kinds::SERVICE.api_version.into();
    applied["kind"] = kinds::SERVICE.name.into();
    applied["metadata"]["name"] = service["metadata"]["name"].clone();
    applied["metadata"]["resourceVersion"] = version.clone();
    applied["spec"]["selector"] = selector.into();
    Some(SelectorPatch {
        manager,
        patch: Patch::Apply(applied),
    })
}

/// The part of `value` that a manager's `fields` name. In those, `f:` is a member, `k:` the item
/// with these keys, and `v:` the item with this value.
fn owned_part(value: &Value, fields: &Value) -> Value {
    let paths = || fields.as_object().into_iter().flatten();
    match value {
        Value::Object(members) => {
            let owned = paths().filter_map(|(path, inner)| {
                let (name, member) = members.get_key_value(path.strip_prefix("f:")?)?;
                Some((name.clone(), owned_part(member, inner)))
            });
            owned.collect::<Map<_, _>>().into()
        }
        Value::Array(items) if paths().next().is_some() => {
            let owned = items.iter().filter_map(|item| {
                let (_, inner) = paths().find(|(path, _)| names_item(path, item))?;
                Some(owned_part(item, inner))
            });
            owned.collect()
        }
        whole => whole.clone(),
    }
}

fn names_item(path: &str, item: &Value) -> bool {
    match path
        .split_once(':')
        .map(|(form, text)| (form, serde_json::from_str(text)))
    {
        Some(("k", Ok(Value::Object(keys)))) => keys.iter().all(|(name, key)| item[name] == *key),
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

/// Whether pods that are falling asleep stay out of the Service with no help from the key, which an
/// apply may have removed. To put the key back would only restart the settle time, and with an
/// apply every few seconds that would never end.
pub fn is_kept_out_by_label(service: &Service, phase: Phase, observed: &Observed) -> bool {
    phase == Phase::FallingAsleep
        && service.has_withheld_label()
        && observed.published == Some(false)
}

/// Counts how often another writer has put the selector back.
#[derive(Clone, Default)]
pub struct SelectorResets {
    is_withheld: bool,
    count: u32,
    gave_up: Option<Instant>,
}

impl SelectorResets {
    /// Records that the controller has added or removed the key.
    pub fn record_own_write(&mut self, withheld: bool) {
        self.is_withheld = withheld;
    }

    /// Records whether the selector has the key now.
    pub fn observe(&mut self, withheld: bool, now: Instant) {
        if self.is_withheld && !withheld {
            self.count += 1;
        }
        self.is_withheld = withheld;
        if self.count >= RESET_LIMIT {
            *self = Self {
                gave_up: Some(now),
                ..Self::default()
            };
        }
    }

    /// Fails for a while after the controller has given up.
    pub fn check(&self, service: &str, now: Instant) -> Result<()> {
        if self.gave_up.is_none_or(|at| now >= at + BACKOFF) {
            return Ok(());
        }
        let message = format!(
            "no sleep starts: something keeps resetting the selector of Service {service}, so its pods cannot be \
             taken out before they stop. Have that tool ignore /spec/selector, or give the pods a readinessProbe \
             and lifecycle.preStop.sleep.seconds: 5"
        );
        Err(Error::wait(Reason::SelectorContested, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(operation: &str) -> Value {
        let owned = json!({
            "f:metadata": {"f:labels": {"f:app": {}}, "f:annotations": {}, "f:finalizers": {"v:\"a/ours\"": {}}},
            "f:spec": {
                "f:selector": {}, "f:externalIPs": {},
                "f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {".": {}, "f:port": {}, "f:name": {}}},
            },
        });
        let entries = json!([
            {"manager": "helm", "operation": operation, "fieldsV1": owned},
            {"manager": "cloud", "operation": "Update", "fieldsV1": {"f:metadata": {"f:annotations": {"f:a": {}}}}},
        ]);
        json!({
            "metadata": {
                "name": "web", "resourceVersion": "7", "managedFields": entries,
                "labels": {"app": "web", "theirs": "x"}, "annotations": {"a": "b"}, "finalizers": ["a/theirs", "a/ours"],
            },
            "spec": {
                "selector": {"app": "web"}, "clusterIP": "10.96.0.9", "externalIPs": ["192.0.2.1"],
                "ports": [{"port": 80, "protocol": "UDP"}, {"port": 80, "protocol": "TCP", "name": "http", "nodePort": 30080}],
            },
        })
    }

    #[test]
    fn an_applier_applies_all_that_it_owns_and_nothing_more() {
        let expected = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {
                "name": "web", "resourceVersion": "7", "labels": {"app": "web"}, "annotations": {}, "finalizers": ["a/ours"],
            },
            "spec": {
                "selector": {"app": "web", WITHHELD: "true"}, "externalIPs": ["192.0.2.1"],
                "ports": [{"port": 80, "name": "http"}],
            },
        });
        assert_eq!(
            selector_patch(&service("Apply"), true),
            Some(SelectorPatch {
                manager: "helm",
                patch: Patch::Apply(expected)
            })
        );
    }

    #[test]
    fn a_service_with_two_writers_is_changed_in_the_controllers_own_name() {
        for (operation, field) in [("Update", "f:selector"), ("Apply", "f:ports")] {
            let mut service = service("Apply");
            let other = json!({"manager": "argocd", "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
            service["metadata"]["managedFields"][1] = other;
            assert_eq!(selector_patch(&service, true).unwrap().manager, NAME);
        }
    }

    #[test]
    fn any_other_owner_patches_the_one_key() {
        let mut service = service("Update");
        assert_eq!(selector_patch(&service, false), None);
        service["spec"]["selector"][WITHHELD] = "true".into();
        let patch =
            json!({"metadata": {"resourceVersion": "7"}, "spec": {"selector": {WITHHELD: null}}});
        assert_eq!(
            selector_patch(&service, false),
            Some(SelectorPatch {
                manager: "helm",
                patch: Patch::Merge(patch)
            })
        );
    }

    #[test]
    fn a_selector_that_keeps_being_reset_is_left_alone_for_a_while() {
        let mut resets = SelectorResets::default();
        let now = Instant::now();
        for _ in 0..RESET_LIMIT {
            assert_eq!(resets.check("web", now), Ok(()));
            resets.record_own_write(true);
            resets.observe(true, now);
            resets.observe(false, now);
        }
        assert_eq!(
            resets.check("web", now).unwrap_err().reason,
            Reason::SelectorContested
        );
        assert_eq!(resets.check("web", now + BACKOFF), Ok(()));
    }
}

//! Overrides, and the division of disruption budgets.

use std::sync::Arc;

use quintet::{meta::Labels, outcome::Result};
use serde_json::{Value, from_value, json};

use super::fixtures::template;
use crate::{
    model::{
        dependencies::{DependencyKind, DependencyName},
        member::ObservedMember,
        overrides::Overrides,
        source::CopySource,
    },
    plan::adjust::{divide_budgets, named_in_members, with_overrides},
};

fn overrides(spec: Value) -> Result<Overrides> {
    Overrides::new(from_value(spec).unwrap())
}

fn manifest<'a>(source: &'a CopySource, term: &str) -> Option<&'a Value> {
    source
        .dependencies
        .get(&DependencyName::from_term(term)?)?
        .as_ref()
}

/// The source for `member`, which is labelled with its own name.
fn adjusted(spec: Value, member: &str) -> Result<CopySource> {
    let overrides = overrides(spec)?;
    let labels = |name: &str| Labels::from([("zone".into(), name.into())]);
    let of_pods = named_in_members(
        &template(),
        &overrides,
        ["east", "west"].map(|name| (name, labels(name))),
    );
    let mut names = of_pods.anywhere;
    names.insert(DependencyKind::ConfigMap.named("settings"));
    let empty = json!({"metadata": {"labels": null, "annotations": {}}, "data": null});
    let source = CopySource {
        dependencies: Arc::new(
            names
                .into_iter()
                .map(|name| (name, Some(empty.clone())))
                .collect(),
        ),
        overrides: Arc::new(overrides),
        optional: of_pods.optional,
        ..CopySource::of(template())
    };
    let member = ObservedMember {
        name: member.into(),
        labels: labels(member),
        ..ObservedMember::default()
    };
    with_overrides(&source, &member)
}

fn add(path: &str, value: impl Into<Value>) -> Value {
    json!([{"op": "add", "path": path, "value": value.into()}])
}

#[test]
fn overrides_apply_in_order_to_the_members_that_a_name_or_a_selector_picks() {
    let spec = json!([
        {"kind": "configmap", "patch": add("/data/zone", "any")},
        {"targets": [{"selector": {"matchLabels": {"zone": "east"}}}], "kind": "ConfigMap", "name": "settings", "patch": add("/data/zone", "east")},
        {"targets": [{"name": "west"}], "patch": add("/metadata/annotations/zone", "west")},
    ]);
    for (member, zone, annotation) in [("east", "east", None), ("west", "any", Some("west"))] {
        let source = adjusted(spec.clone(), member).unwrap();
        assert_eq!(
            manifest(&source, "ConfigMap/settings").unwrap()["data"]["zone"],
            zone
        );
        assert_eq!(source.template.meta.annotation("zone"), annotation);
    }
}

#[test]
fn what_a_patch_names_follows_only_into_its_members_and_what_is_omitted_does_not() {
    let spec = json!([
        {"targets": [{"name": "east"}], "patch": add("/spec/template/spec/imagePullSecrets", json!([{"name": "mirror"}]))},
        {"targets": [{"name": "east"}], "kind": "ConfigMap", "omit": true},
    ]);
    let has = |member, term| manifest(&adjusted(spec.clone(), member).unwrap(), term).is_some();
    assert!(has("east", "Secret/mirror") && !has("west", "Secret/mirror"));
    assert!(!has("east", "ConfigMap/settings") && has("west", "ConfigMap/settings"));
}

#[test]
fn a_patch_that_does_not_apply_fails_for_its_members_alone() {
    for mut entry in [
        json!({"patch": [{"op": "replace", "path": "/spec/template/spec/containers/1/image", "value": "x"}]}),
        json!({"patch": add("/metadata/labels/tier", 1)}),
        json!({"name": "other", "patch": []}),
        json!({"kind": "ConfigMap", "name": "setings", "patch": []}),
    ] {
        entry["targets"] = json!([{"name": "east"}]);
        let error = adjusted(json!([entry]), "east").err().unwrap();
        assert_eq!(error.reason.name(), "OverrideFailed", "{error}");
        assert!(adjusted(json!([entry]), "west").is_ok());
    }
}

#[test]
fn an_override_that_could_never_apply_is_an_invalid_spec() {
    for entry in [
        json!({}),
        json!({"omit": true}),
        json!({"kind": "Pod", "omit": true}),
        json!({"patch": [{"op": "set", "path": "/spec/paused"}]}),
        json!({"patch": [{"op": "add", "path": "/spec/paused"}]}),
        json!({"patch": add("/spec/replicas", 3)}),
        json!({"kind": "Role", "patch": add("/rules/-", json!({}))}),
        json!({"patch": add("/metadata/finalizers", json!([]))}),
        json!({"patch": [{"op": "move", "from": "/spec", "path": "/data/a"}]}),
    ] {
        let error = overrides(json!([entry])).err().unwrap();
        assert!(error.message.starts_with("spec.overrides[0]: "), "{error}");
    }
}

#[test]
fn a_budget_in_pods_is_divided_as_the_replicas_are_and_any_other_is_left() {
    let divided = |budget: Value, share| {
        let name = DependencyKind::DisruptionBudget.named("web");
        let mut source = CopySource::of(template());
        source.dependencies = Arc::new([(name, Some(json!({"spec": budget})))].into());
        divide_budgets(&mut source, share, 4);
        manifest(&source, "PodDisruptionBudget/web").unwrap()["spec"].clone()
    };
    for (share, part) in [(1, 0), (2, 1), (4, 3)] {
        assert_eq!(
            divided(json!({"minAvailable": 3}), share),
            json!({"minAvailable": part})
        );
    }
    for budget in [json!({"minAvailable": "75%"}), json!({"maxUnavailable": 1})] {
        assert_eq!(divided(budget.clone(), 2), budget);
    }
}

//! Which writes a member gets, and above all what is deleted there.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use quintet::{
    children::{Child, Ownership},
    meta::{Key, kinds},
};
use serde_json::{Value, json};

use super::fixtures::{desired, owner, spec};
use crate::{
    api::names::{TEMPLATE_HASH_ANNOTATION, USES_ANNOTATION},
    model::dependencies::{DependencyKind, DependencyName},
    plan::{
        dependency_refs::dependency_owner,
        desired::{CopySpec, DesiredCopy, LiveCopy},
        steps::{LiveDependency, LiveObjects, Step, steps},
    },
};

const ADOPTED: &str = "quintet.dev/adopted";

static OWNERSHIP: LazyLock<Ownership> =
    LazyLock::new(|| Ownership::by_instance_label("test", "hub").in_source_cluster("this"));

/// The copy `name` as it was applied with so many replicas, all of which are available.
fn copy(name: &str, replicas: u32) -> Value {
    let manifest = spec(replicas).manifest("east", None);
    let mut copy = OWNERSHIP.stamp(
        kinds::DEPLOYMENT,
        &Key::new("apps", name),
        &owner(),
        manifest,
    );
    copy["status"] =
        json!({"replicas": replicas, "updatedReplicas": replicas, "availableReplicas": replicas});
    copy
}

fn secret(secret_type: &str) -> Value {
    OWNERSHIP.stamp(
        kinds::SECRET,
        &"apps/tls".into(),
        &dependency_owner("apps"),
        json!({"type": secret_type}),
    )
}

fn secret_name() -> DependencyName {
    DependencyName {
        kind: DependencyKind::Secret,
        name: "tls".into(),
    }
}

fn annotated(mut object: Value, name: &str, value: impl Into<Value>) -> Value {
    object["metadata"]["annotations"][name] = value.into();
    quintet::meta::json::drop_nulls(&mut object);
    object
}

fn child(object: &Value) -> Arc<Child> {
    Arc::new(serde_json::from_value(object.clone()).unwrap())
}

fn live(copies: &[Value]) -> LiveObjects<'static> {
    let copies: Vec<_> = copies.iter().map(child).collect();
    LiveObjects {
        target: "east",
        ownership: &OWNERSHIP,
        deployment: Ok(copies.iter().find(|copy| copy.meta.name == "web").cloned()),
        copies,
        dependencies: BTreeMap::new(),
        unused: BTreeMap::new(),
        unseen_copy: None,
    }
}

/// The steps in words.
fn plan(desired: &DesiredCopy, live: &LiveObjects) -> String {
    let describe = |step: &Step| match step {
        Step::CreateNamespace { .. } => "create namespace".into(),
        Step::CheckNotTemplate { .. } => "check".into(),
        Step::Orphan(object) => format!("orphan {}", object.name),
        Step::Fail(error) => format!("fail {error}"),
        Step::TakeOver { object, .. } => format!("take over {}", object.name),
        Step::DiscardSecret(object) => format!("discard {}", object.name),
        Step::Adopt { name } => format!("adopt {name}"),
        Step::Apply { name, manifest, .. } => match manifest["spec"]["replicas"].as_u64() {
            Some(replicas) => format!("apply {name}={replicas}"),
            None => format!("apply {name}"),
        },
        Step::Repair { object, .. } => format!("repair {}", object.meta.name),
        Step::Scale { replicas, when, .. } => format!("scale {replicas} {when:?}"),
        Step::Delete { name, .. } => format!("delete {name}"),
    };
    let words: Vec<String> = steps(desired, live).unwrap().iter().map(describe).collect();
    words.join(", ")
}

#[test]
fn a_copy_is_created_scaled_and_otherwise_left_alone() {
    let three = desired(Some(spec(3)));
    assert_eq!(plan(&three, &live(&[])), "check, apply web=3");
    assert_eq!(plan(&three, &live(&[copy("web", 3)])), "");
    assert_eq!(
        plan(&three, &live(&[copy("web", 5)])),
        "apply web=3, scale 3 Blocked"
    );
}

#[test]
fn a_copy_with_no_share_is_deleted_even_if_the_cache_does_not_show_it() {
    let none = desired(None);
    assert_eq!(plan(&none, &live(&[copy("web", 3)])), "delete web");
    assert_eq!(plan(&none, &live(&[])), "");
    let unseen = LiveObjects {
        unseen_copy: Some("web".into()),
        ..live(&[])
    };
    assert_eq!(plan(&none, &unseen), "delete web");
}

#[test]
fn the_template_and_an_adoption_that_was_never_applied_are_not_deleted() {
    let deletion = DesiredCopy::deletion(&owner(), "template");
    let mut template = copy("web", 0);
    template["metadata"]["uid"] = "template".into();
    assert_eq!(plan(&deletion, &live(&[template])), "orphan web");

    let applied = annotated(copy("web", 3), ADOPTED, "true");
    let unapplied = annotated(applied.clone(), TEMPLATE_HASH_ANNOTATION, Value::Null);
    assert_eq!(plan(&deletion, &live(&[unapplied])), "orphan web");
    assert_eq!(plan(&deletion, &live(&[applied])), "delete web");
}

#[test]
fn an_earlier_templates_copy_is_deleted_only_once_the_new_copy_has_rolled_out() {
    let three = desired(Some(spec(3)));
    let mut starting = copy("web", 3);
    starting["status"]["availableReplicas"] = 2.into();
    assert_eq!(plan(&three, &live(&[copy("old", 3)])), "check, apply web=3");
    assert_eq!(plan(&three, &live(&[copy("old", 3), starting])), "");
    assert_eq!(
        plan(&three, &live(&[copy("old", 3), copy("web", 3)])),
        "delete old"
    );
}

#[test]
fn a_copy_in_a_namespace_that_is_no_longer_granted_only_shrinks() {
    let three = desired(Some(CopySpec {
        may_only_shrink: true,
        ..spec(3)
    }));
    assert_eq!(plan(&three, &live(&[copy("web", 5)])), "scale 3 Always");
    assert_eq!(plan(&three, &live(&[copy("web", 1)])), "");
    assert_eq!(plan(&three, &live(&[])), "");
}

#[test]
fn an_autoscaled_copy_is_never_lowered_and_starts_as_large_as_the_copy_that_it_replaces() {
    let mut autoscaled = spec(3);
    autoscaled.choices.member_autoscaling = true;
    let three = desired(Some(autoscaled));
    assert_eq!(
        plan(&three, &live(&[copy("web", 8)])),
        "scale 8 Always, apply web"
    );
    assert_eq!(plan(&three, &live(&[copy("old", 8)])), "check, apply web=8");
}

#[test]
fn an_unused_dependency_is_deleted_only_if_this_hub_made_it() {
    let plan_with = |unused: Value| {
        let mut live = live(&[]);
        live.unused.insert(secret_name(), child(&unused));
        plan(&desired(None), &live)
    };
    assert_eq!(plan_with(secret("Opaque")), "delete tls");
    for (name, value) in [
        (ADOPTED, "true"),
        (Child::SOURCE_CLUSTER, "other"),
        ("quintet.dev/owner", "apps/web"),
    ] {
        assert_eq!(
            plan_with(annotated(secret("Opaque"), name, value)),
            "",
            "{name}"
        );
    }
}

#[test]
fn a_secret_is_replaced_or_taken_over_only_if_nothing_else_may_rely_on_it() {
    let plan_with = |existing: Value, has_foreign_user| {
        let mut spec = spec(3);
        spec.source.dependencies =
            Arc::new([(secret_name(), Some(json!({"type": "Opaque"})))].into());
        let mut live = live(&[]);
        live.dependencies.insert(
            secret_name(),
            Ok(LiveDependency {
                object: child(&existing),
                has_foreign_user,
            }),
        );
        plan(&desired(Some(spec)), &live)
    };
    let adopted = annotated(secret("other"), ADOPTED, "true");
    let foreign = annotated(secret("other"), Child::SOURCE_CLUSTER, "other");
    assert_eq!(plan_with(secret("Opaque"), false), "check, apply web=3");
    assert_eq!(
        plan_with(secret("other"), false),
        "check, discard tls, apply tls, apply web=3"
    );
    assert_eq!(plan_with(adopted, false), "check, apply tls, apply web=3");
    assert_eq!(
        plan_with(foreign.clone(), false),
        "check, take over tls, apply tls, apply web=3"
    );
    assert_eq!(plan_with(foreign, true), "check, apply tls, apply web=3");
}

#[test]
fn a_copy_lists_its_old_dependencies_until_its_rollout_is_over() {
    let uses_after = |copy: &Value| {
        let copy = child(copy);
        let manifest = spec(3).manifest("east", Some(&LiveCopy::new(&copy).unwrap()));
        manifest["metadata"]["annotations"][USES_ANNOTATION].clone()
    };
    let mut copy = annotated(copy("web", 3), USES_ANNOTATION, "ConfigMap/old");
    assert_eq!(uses_after(&copy), Value::Null);
    copy["status"]["updatedReplicas"] = 1.into();
    assert_eq!(uses_after(&copy), "ConfigMap/old");
}

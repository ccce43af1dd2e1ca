//! Which writes a member gets, and above all what is deleted there.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use quintet::{
    children::{Child, Ownership},
    meta::{Key, kinds},
    outcome::Error,
};
use serde_json::{Value, json};

use super::fixtures::{desired, owner, spec};
use crate::{
    api::{
        Reason,
        names::{ADJUSTED_ANNOTATION, TEMPLATE_HASH_ANNOTATION, USES_ANNOTATION},
    },
    model::dependencies::{DependencyKind, DependencyName},
    plan::{
        dependency_refs::dependency_owner,
        desired::{CopySpec, DesiredCopy, LiveCopy, Update},
        live::{Found, LiveDependency, LiveObjects},
        object_steps::Step,
        steps::steps,
    },
};

const ADOPTED: &str = "quintet.dev/adopted";

static OWNERSHIP: LazyLock<Ownership> =
    LazyLock::new(|| Ownership::by_instance_label("test", "hub").in_source_cluster("this"));

/// The copy `name` as it was applied with so many replicas, all of which are available.
fn copy(name: &str, replicas: u32) -> Value {
    let manifest = spec(replicas).manifest("east", &[], None);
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
        Step::Fail { error, .. } => format!("fail {}", error.reason),
        Step::TakeOver { object, .. } => format!("take over {}", object.name),
        Step::Discard { object, .. } => format!("discard {}", object.name),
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
        update: Update::ShrinkOnly,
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
            Found::Copied(LiveDependency {
                object: child(&existing),
                has_foreign_user,
                holder: None,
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
        let manifest = spec(3).manifest("east", &[], Some(&LiveCopy::new(&copy).unwrap()));
        manifest["metadata"]["annotations"][USES_ANNOTATION].clone()
    };
    let mut copy = annotated(copy("web", 3), USES_ANNOTATION, "ConfigMap/old");
    assert_eq!(uses_after(&copy), Value::Null);
    copy["status"]["updatedReplicas"] = 1.into();
    assert_eq!(uses_after(&copy), "ConfigMap/old");
}

#[test]
fn a_claim_is_never_deleted() {
    let claim = OWNERSHIP.stamp(
        kinds::PERSISTENT_VOLUME_CLAIM,
        &"apps/data".into(),
        &dependency_owner("apps"),
        json!({}),
    );
    let mut live = live(&[]);
    live.unused
        .insert(DependencyKind::Claim.named("data"), child(&claim));
    assert_eq!(plan(&desired(None), &live), "");
}

#[test]
fn a_copy_that_is_to_stay_as_it_is_still_follows_its_share() {
    let failed = Update::Failed(Error::wait(Reason::OverrideFailed, ""));
    let mut outdated = copy("web", 5);
    outdated["spec"]["paused"] = true.into();
    let plan_with = |update: &Update, copies: &[Value]| {
        let spec = CopySpec {
            update: update.clone(),
            ..spec(3)
        };
        plan(&desired(Some(spec)), &live(copies))
    };
    assert_eq!(
        plan_with(&Update::Withheld, &[outdated.clone()]),
        "scale 3 Always"
    );
    assert_eq!(
        plan_with(&failed, &[outdated]),
        "scale 3 Always, fail OverrideFailed"
    );
    assert_eq!(plan_with(&failed, &[]), "fail OverrideFailed");
}

#[test]
fn a_dependency_that_another_split_holds_is_not_replaced() {
    let name = DependencyKind::ConfigMap.named("settings");
    let plain = |value: &str| json!({"data": {"a": value}});
    let overridden = |value| annotated(plain(value), ADJUSTED_ANNOTATION, "true");
    let plan_with = |held: Value, wanted: Value, copies: &[Value]| {
        let mut spec = spec(3);
        spec.source.dependencies = Arc::new([(name.clone(), Some(wanted))].into());
        let held = OWNERSHIP.stamp(
            kinds::CONFIG_MAP,
            &"apps/settings".into(),
            &dependency_owner("apps"),
            held,
        );
        let found = LiveDependency {
            object: child(&held),
            has_foreign_user: false,
            holder: Some("api".into()),
        };
        let mut live = live(copies);
        live.dependencies.insert(name.clone(), Found::Copied(found));
        plan(&desired(Some(spec)), &live)
    };
    let running = [copy("web", 3)];
    let blocked = "fail SharedDependency, apply web=3";
    assert_eq!(
        plan_with(plain("old"), plain("old"), &running),
        "apply web=3"
    );
    assert_eq!(plan_with(plain("old"), plain("new"), &running), blocked);
    assert_eq!(
        plan_with(plain("old"), plain("new"), &[]),
        "check, apply web=3"
    );
    assert_eq!(
        plan_with(overridden("eu"), plain("new"), &running),
        "apply web=3"
    );
    assert_eq!(
        plan_with(overridden("eu"), overridden("us"), &running),
        blocked
    );
}

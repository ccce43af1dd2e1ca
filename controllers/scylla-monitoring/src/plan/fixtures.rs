//! Objects for the plans' tests.

use std::sync::Arc;

use quintet::meta::{Key, Owner};
use serde_json::{Value, json};

use crate::{
    api::{
        Group,
        names::{COMPONENT_LABEL, STACK_LABEL},
    },
    model::Labelled,
};

/// The stack `db/main`, whose UID is `own`.
pub fn owner() -> Owner {
    Owner {
        kind: Group::Scylla.kind(),
        key: Key::new("db", "main"),
        uid: "own".into(),
        paused: false,
    }
}

/// One of that stack's Grafana objects, with more `metadata`. `controller` is its owner's UID.
pub fn labelled(name: &str, controller: Option<&str>, metadata: Value) -> Arc<Labelled> {
    let mut metadata = metadata;
    metadata["name"] = name.into();
    metadata["labels"][STACK_LABEL] = "main".into();
    metadata["labels"][COMPONENT_LABEL] = "grafana".into();
    if let Some(uid) = controller {
        metadata["ownerReferences"] = json!([Owner {
            uid: uid.into(),
            ..owner()
        }
        .as_controller()]);
    }
    Arc::new(serde_json::from_value(json!({"metadata": metadata})).unwrap())
}

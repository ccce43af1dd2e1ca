//! A desired copy to start a test from.

use std::sync::Arc;

use quintet::meta::Owner;
use serde_json::json;

use crate::{
    api::split::DEPLOYMENT_SPLIT,
    model::{template::Template, workload::Choices},
    plan::desired::{CopySource, CopySpec, DesiredCopy},
};

pub fn owner() -> Owner {
    Owner::named(DEPLOYMENT_SPLIT, "apps/web".into())
}

pub fn template() -> Template {
    let pod =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web"}]}});
    let metadata = json!({"namespace": "apps", "name": "web", "uid": "template"});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"template": pod}})).unwrap()
}

pub fn spec(replicas: u32) -> CopySpec {
    let source = CopySource {
        template: Arc::new(template()),
        dependencies: Arc::default(),
        namespace_labels: None,
    };
    CopySpec {
        name: "web".into(),
        source,
        replicas,
        floor: 0,
        may_only_shrink: false,
        choices: Choices::default(),
    }
}

pub fn desired(spec: Option<CopySpec>) -> DesiredCopy {
    DesiredCopy {
        owner: owner(),
        template_uid: "template".into(),
        spec,
        is_deletion: false,
    }
}

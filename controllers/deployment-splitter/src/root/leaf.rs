//! A leaf: the root, renamed and labelled for one member, with that member's share.

use quintet::{children::Child, meta::json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::split::Placement,
    model::{progress::TEMPLATE_HASH, template::Template},
};

const RECORD: &str = "quintet.dev/placement";

/// What a split keeps in its status. A Deployment has no room there, so each leaf carries its part.
#[derive(Deserialize, Serialize)]
pub struct Record {
    pub basis: String,
    pub placement: Option<Placement>,
    /// We have carried it to its member ourselves. If the kubeconfig goes, nobody else will.
    pub pushed: bool,
}

impl Record {
    /// Progress is left out: a changed annotation raises the leaf's generation, which undoes the progress.
    pub fn new(placement: Option<&Placement>, basis: Option<&str>, pushed: bool) -> Self {
        let lasting = |at: &Placement| {
            let reason = at
                .reason
                .clone()
                .filter(|_| at.replicas == 0 && at.may_have_a_copy());
            Placement {
                ready_replicas: 0,
                reason,
                message: None,
                ..at.clone()
            }
        };
        Self {
            basis: basis.unwrap_or_default().into(),
            placement: placement.map(lasting),
            pushed,
        }
    }

    pub fn of(leaf: &Child) -> Option<Self> {
        json::decode(leaf.meta.annotation(RECORD)?).ok()
    }
}

pub fn manifest(root: &Template, member: &str, record: &Record) -> Value {
    let Template {
        meta, spec, hash, ..
    } = root;
    let mut labels = meta.labels.to_map();
    let mut annotations = meta.annotations.to_map();
    labels.insert("kcp.dev/owned-by".into(), meta.name.clone());
    labels.insert(format!("state.workload.kcp.dev/{member}"), "Sync".into());
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    annotations.extend([
        (RECORD.into(), json!(record).to_string()),
        (TEMPLATE_HASH.into(), hash.clone()),
    ]);
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": meta.name, "uid": meta.uid});
    let mut leaf = json!({"metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [owner]}, "spec": spec});
    leaf["spec"]["replicas"] = record.placement.as_ref().map_or(0, |at| at.replicas).into();
    leaf
}

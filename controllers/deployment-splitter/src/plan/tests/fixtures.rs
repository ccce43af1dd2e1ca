//! A desired copy and a schedule to start a test from.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::Owner;
use serde_json::json;

use crate::{
    api::{
        Timing,
        split::{DEPLOYMENT_SPLIT, Placement},
    },
    model::{
        member::ObservedMember, source::CopySource, split::Choices, template::Template,
        workload::Record,
    },
    plan::{
        desired::{CopySpec, DesiredCopy, Update},
        schedule::{Schedule, schedule_deletion},
    },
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
    CopySpec {
        name: "web".into(),
        source: CopySource::of(template()),
        replicas,
        floor: 0,
        update: Update::Allowed,
        is_staged: false,
        choices: Choices::default(),
    }
}

pub fn desired(spec: Option<CopySpec>) -> DesiredCopy {
    DesiredCopy {
        owner: owner(),
        template_uid: "template".into(),
        spec,
        kept: Vec::new(),
        is_deletion: false,
    }
}

/// The schedule that deletes a workload from `members`, each of which has a placement.
pub fn deletion_schedule(members: Vec<ObservedMember>) -> Schedule {
    let placements: Vec<Placement> = members
        .iter()
        .map(|member| Placement {
            target: member.name.clone(),
            replicas: 2,
            ..Placement::default()
        })
        .collect();
    let record = Record {
        placements: &placements,
        basis: Some(""),
        revision: None,
        abandoned: Vec::new(),
    };
    let timing = Timing {
        failover_after: Duration::MAX,
        failback_after: Duration::MAX,
        spill_after: Duration::MAX,
    };
    schedule_deletion(&record, members, timing, Timestamp::UNIX_EPOCH)
}

//! The workloads that an annotation must not put to sleep. The ElastiService's own checks come
//! after these.

use crate::{
    api::{
        ScaleTarget, TargetKind,
        annotations::{SLEEP_AFTER, SleepAfter},
        names::{APP_NAME_LABEL, NAME},
    },
    model::workload::Workload,
};

/// The usual ports of servers that keep data.
const DATA_PORTS: [u16; 14] = [
    1433,  // SQL Server
    1521,  // Oracle
    2181,  // ZooKeeper
    2379,  // etcd
    3306,  // MySQL
    5432,  // PostgreSQL
    5672,  // RabbitMQ
    5984,  // CouchDB
    7687,  // Neo4j
    8200,  // Vault
    9042,  // Cassandra
    9092,  // Kafka
    9200,  // Elasticsearch
    27017, // MongoDB
];
/// A Redis that has no volume at all is taken for a cache.
const REDIS_PORT: u16 = 6379;

/// What is known of the workload behind a Service.
pub struct Facts<'a> {
    pub target: &'a ScaleTarget,
    pub workload: &'a Workload,
    /// The ports of all of its Services.
    pub service_ports: Vec<u16>,
    /// The name of KEDA's ScaledObject for it.
    pub scaled_object: Option<&'a str>,
    /// The request is for this very workload, and not for its whole namespace.
    pub is_explicit: bool,
    /// It has an ElastiService already.
    pub is_managed: bool,
}

/// Why the workload is to be left alone.
pub fn objection(facts: &Facts) -> Option<String> {
    let &Facts {
        target, workload, ..
    } = facts;
    let app = workload
        .pod_labels()
        .and_then(|labels| labels.get(APP_NAME_LABEL));
    if app.is_some_and(|app| app == NAME) {
        return Some(format!(
            "{target} is a part of {NAME}, which wakes the others"
        ));
    }
    if workload.replicas() == 0 && !facts.is_managed {
        return Some(format!(
            "someone else has scaled {target} to zero, and a request would undo that"
        ));
    }
    match SleepAfter::of(&workload.metadata.meta) {
        Ok(Some(SleepAfter::Never)) => return Some(format!("{target} has {SLEEP_AFTER}: never")),
        Ok(None) => {}
        _ if facts.is_explicit => {}
        _ => {
            return Some(format!(
                "{target} has {SLEEP_AFTER}, which belongs on its Service"
            ));
        }
    }
    if facts.is_explicit {
        return None;
    }
    let risk = risk(facts)?;
    Some(format!(
        "{risk}. To have it sleep all the same, put {SLEEP_AFTER} on the Service itself"
    ))
}

/// A harm that a sleep may do, and that only the workload's owner can rule out.
fn risk(facts: &Facts) -> Option<String> {
    let &Facts {
        target, workload, ..
    } = facts;
    if let Some(owner) = workload.metadata.meta.controller() {
        return Some(format!(
            "{target} belongs to {} {}, whose operator would scale it up again",
            owner.kind, owner.name
        ));
    }
    if let Some(name) = facts.scaled_object {
        return Some(format!(
            "the triggers of ScaledObject {name} could not wake {target}"
        ));
    }
    if keeps_data(facts) && !workload.has_lasting_volume() {
        return Some(format!(
            "{target} looks like a data store and has no persistent volume, so each sleep would lose its data"
        ));
    }
    None
}

fn keeps_data(facts: &Facts) -> bool {
    let pod_ports = facts.workload.ports();
    let has_port = |number| {
        facts.service_ports.contains(&number) || pod_ports.iter().any(|port| port.number == number)
    };
    facts.target.kind == TargetKind::StatefulSet
        || DATA_PORTS.into_iter().any(has_port)
        || (has_port(REDIS_PORT) && facts.workload.has_empty_dir())
}

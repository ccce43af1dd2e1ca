//! CStorBackup and CStorRestore, which differ only in the direction of their stream, and
//! CStorCompletedBackup.

use quintet::{
    cache::Projection,
    meta::{Kind, Meta, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use super::text::text_of;

/// Which way a snapshot goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Backup,
    Restore,
}

/// One of the kinds that ask for a transfer.
#[derive(Clone, Copy)]
pub struct TransferApi {
    pub kind: Kind,
    pub direction: Direction,
    /// The name of the kind's queue, in logs and metrics.
    pub controller: &'static str,
}

impl TransferApi {
    pub(super) const fn backup(api_version: &'static str, controller: &'static str) -> Self {
        Self {
            kind: Kind::new(api_version, "CStorBackup", "cstorbackups"),
            direction: Direction::Backup,
            controller,
        }
    }

    pub(super) const fn restore(api_version: &'static str, controller: &'static str) -> Self {
        Self {
            kind: Kind::new(api_version, "CStorRestore", "cstorrestores"),
            direction: Direction::Restore,
            controller,
        }
    }
}

/// The whole status of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum TransferPhase {
    #[strum(to_string = "Pending", serialize = "Init", serialize = "")]
    Pending,
    InProgress,
    Done,
    Failed,
    /// The spec cannot be used.
    Invalid,
}

/// A CStorBackup or a CStorRestore. `v1alpha1` has no schema, so a value may have any type.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value, Value>")]
pub struct Transfer {
    pub meta: Meta,
    spec: Value,
    pub phase: TransferPhase,
}

impl From<PartialObject<Value, Value>> for Transfer {
    fn from(object: PartialObject<Value, Value>) -> Self {
        let phase = object.status.as_str().unwrap_or_default().parse();
        Self {
            meta: object.metadata,
            spec: object.spec,
            phase: phase.unwrap_or(TransferPhase::Invalid),
        }
    }
}

impl Projection for Transfer {}

impl Transfer {
    /// A field of the spec, which is empty if it is absent.
    pub fn field(&self, name: &str) -> String {
        text_of(&self.spec[name]).trim().into()
    }
}

/// A kind of CStorCompletedBackup. It names the last two snapshots that a schedule has backed up of
/// a volume, and OpenEBS makes the next backup incremental from the latest.
pub struct HistoryApi {
    pub kind: Kind,
    /// The fields of the spec with the latest snapshot, and with the one before.
    pub fields: [&'static str; 2],
}

/// In the order in which OpenEBS looks for a schedule's object. A schedule that began in the old
/// API goes on there.
pub static HISTORY_APIS: [HistoryApi; 2] = [
    HistoryApi {
        kind: history_kind("openebs.io/v1alpha1"),
        fields: ["prevSnapName", "snapName"],
    },
    HistoryApi {
        kind: history_kind("cstor.openebs.io/v1"),
        fields: ["lastSnapName", "secondLastSnapName"],
    },
];

const fn history_kind(api_version: &'static str) -> Kind {
    Kind::new(api_version, "CStorCompletedBackup", "cstorcompletedbackups")
}

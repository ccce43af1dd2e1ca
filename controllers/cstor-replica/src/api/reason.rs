//! The reasons of the controller's Events and errors.

use quintet::outcome::ReasonEnum;
use strum::IntoStaticStr;

/// Why a replica, a pool or a transfer is as it is. Some of the names are OpenEBS's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Reason {
    /// The volume matches the replica.
    Synced,
    /// One step is done, and the next reconcile plans the next step.
    Stepped,
    /// The step waits for other volumes' slow calls to the engine.
    Queued,
    /// The volume or the pool has been created.
    Created,
    /// The volume's target address has been cleared or set.
    Retargeted,
    /// The volume or the pool has been destroyed.
    Destroyed,
    /// The deleted replica or instance has been given up, and its data may still exist.
    Abandoned,
    /// The pool has turned read-only, or takes writes again.
    PoolReadOnlyThreshold,
    /// Disks have been added to the pool.
    PoolExpanded,
    /// A disk's replacement has begun, or has ended.
    DiskReplacement,
    /// A backup or a restore is done.
    Transferred,

    /// The spec, a label or an annotation cannot be used.
    FailValidate,
    /// The volume or the pool cannot be created.
    FailCreate,
    /// The volume's target address cannot be changed.
    SyncFailed,
    /// The volume or the pool cannot be destroyed.
    FailDestroy,
    /// `versionDetails` asks for an upgrade that cannot be made.
    FailedUpgrade,
    /// The dataset that the replica names is not the replica's.
    ForeignVolume,
    /// The replica's id is on a dataset that its label does not name.
    Mislabelled,
    /// Clones depend on the deleted replica's volume.
    HasClones,
    /// The engine's pool belongs to another CStorPoolInstance.
    WrongPool,
    /// The engine does not answer.
    EngineDown,
    /// A call to the engine failed.
    EngineFailed,
    /// The engine has not imported the pool.
    PoolAbsent,
    /// Replicas or datasets are left on the deleted instance's pool.
    PoolInUse,
    /// The pool's object asks for what zfs or the controller does not do.
    UnsupportedChange,
    /// A BlockDevice must not be formatted.
    UnusableDevice,
    /// A restore waits for its volume.
    TransferWaiting,
    /// A backup or a restore has failed for good.
    TransferFailed,
    /// The replica is marked as restored, but its data has not all arrived.
    NotRestored,
}

impl ReasonEnum for Reason {}

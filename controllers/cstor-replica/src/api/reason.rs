//! The reasons of the controller's Events and errors.

use quintet::outcome::ReasonEnum;
use strum::IntoStaticStr;

/// Why a replica or a pool is as it is. Some of the names are OpenEBS's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Reason {
    /// The volume matches the replica.
    Synced,
    /// One step is done, and the next reconcile plans the next step.
    Stepped,
    /// The step waits for other volumes' slow calls to the engine.
    Queued,
    /// The volume has been created.
    Created,
    /// The volume's target address has been cleared or set.
    Retargeted,
    /// The volume has been destroyed.
    Destroyed,
    /// The deleted replica has been given up, and its volume may still exist.
    Abandoned,
    /// The pool has turned read-only, or takes writes again.
    PoolReadOnlyThreshold,

    /// The spec, a label or an annotation cannot be used.
    FailValidate,
    /// The volume cannot be created.
    FailCreate,
    /// The volume's target address cannot be changed.
    SyncFailed,
    /// The volume cannot be destroyed.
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
}

impl ReasonEnum for Reason {}

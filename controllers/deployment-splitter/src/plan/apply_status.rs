//! What has become of the writes to one member.

use quintet::outcome::Error;

/// How far a member is with the copy that it should have.
#[derive(Clone, Debug, PartialEq)]
pub enum ApplyStatus {
    Done,
    /// Writes are under way. The workload is reconciled again when they end.
    Pending,
    Failed(Error),
}

//! The `versionDetails` of a replica or an instance, which OpenEBS's upgrade jobs set and then wait on.

use serde::Deserialize;

/// The release of OpenEBS that an object is to have, and the one that it has.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VersionDetails {
    pub desired: Option<String>,
    pub status: Option<VersionStatus>,
}

/// How far an upgrade has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VersionStatus {
    pub current: Option<String>,
    pub state: Option<String>,
    /// Why the upgrade was refused.
    pub reason: Option<String>,
}

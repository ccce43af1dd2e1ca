//! The cStor engine, behind one narrow trait.

mod output;
mod programs;

use std::{collections::BTreeMap, fmt};

use quintet::Result;

pub use programs::Programs;

use crate::volume::NewVolume;

/// One component of a dataset's name. It cannot be taken for an option, or lead out of its pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self, String> {
        let is_safe = text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_safe.then(|| Self(text.into())).ok_or_else(|| format!("{text:?} is not a valid name"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    pub pool: Name,
    pub volume: Name,
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.pool, self.volume)
    }
}

/// A volume that exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OnDisk {
    pub replica_id: String,
    pub target: String,
    /// Space properties, in zfs's rounded text.
    pub space: BTreeMap<&'static str, String>,
    /// Users' volumes that were cloned from it, and would be destroyed with it.
    pub clones: Vec<String>,
    /// Absent while it has no target address.
    pub activity: Option<Activity>,
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Activity {
    pub status: String,
    pub quorum: u64,
}

pub trait Engine: Send + Sync + 'static {
    /// `None` means that the pool is imported and does not have the volume. With the engine down
    /// or the pool absent this fails, because zfs would also say "does not exist".
    fn inspect(&self, dataset: &Dataset) -> impl Future<Output = Result<Option<OnDisk>>> + Send;

    fn create(&self, dataset: &Dataset, volume: &NewVolume) -> impl Future<Output = Result<()>> + Send;

    /// Destroys the volume with its snapshots and their clones.
    fn destroy(&self, dataset: &Dataset) -> impl Future<Output = Result<()>> + Send;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_become_an_option_or_another_dataset() {
        assert!(Name::new("pvc-3f86.a_b").is_ok());
        for text in ["", "-R", "..", "a/b", "a@snap", "a%b", "a b", "a,b=c", "é"] {
            assert!(Name::new(text).is_err(), "{text}");
        }
    }
}

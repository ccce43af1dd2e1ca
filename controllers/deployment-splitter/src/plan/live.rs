//! What the caches of one member show of one workload.

use std::{collections::BTreeMap, sync::Arc};

use quintet::{
    children::{Child, Ownership},
    outcome::{Error, Result},
};

use crate::model::dependencies::DependencyName;

/// What the caches of one member show, as far as one workload is concerned.
pub struct LiveObjects<'a> {
    /// The name of the member's SyncTarget.
    pub target: &'a str,
    pub ownership: &'a Ownership,
    /// The workload's copies, those of earlier templates included.
    pub copies: Vec<Arc<Child>>,
    /// The Deployment that has the desired copy's name, whichever workload it belongs to.
    pub deployment: Result<Option<Arc<Child>>>,
    /// The desired dependencies that are not known to be absent.
    pub dependencies: BTreeMap<DependencyName, Found>,
    /// The dependencies in the namespace that nothing uses.
    pub unused: BTreeMap<DependencyName, Arc<Child>>,
    /// The name of a copy that may have been created, though the cache does not show it.
    pub unseen_copy: Option<String>,
}

/// What is known of one dependency in a member.
pub enum Found {
    Copied(LiveDependency),
    /// The member has an object of its own under that name, which the pods use.
    MembersOwn,
    /// The member has not given the controller the rights to this kind, and the pods do without.
    Forbidden,
    Unreadable(Error),
}

/// A dependency that a hub has copied to a member.
pub struct LiveDependency {
    pub object: Arc<Child>,
    /// Whether a copy that belongs to no workload of this hub uses the dependency.
    pub has_foreign_user: bool,
    /// The name of another workload that holds the dependency at its present version.
    pub holder: Option<String>,
}

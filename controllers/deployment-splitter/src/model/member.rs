//! What is observed of a member, for one workload.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    cache::{Projection, Scope},
    children::Ownership,
    meta::{Labels, Meta, MetaOnly, json},
    outcome::{CommonReason, Error, Result},
    parse::parse_name,
};
use serde::Deserialize;

use super::{
    dependencies::DependencyName,
    rollout_status::{RolloutStatus, count},
};
use crate::api::{
    Reason,
    names::{JOINED_ANNOTATION, NAMESPACES_ANNOTATION},
    target::Joined,
};

/// The member's namespaces in which its SyncTarget lets the controller write.
pub fn granted_namespaces(target: &Meta) -> Result<Scope> {
    let list = target.annotation(NAMESPACES_ANNOTATION).unwrap_or_default();
    Scope::parse(list).map_err(|why| Error::invalid_annotation(NAMESPACES_ANNOTATION, list, why))
}

/// What `join` has made for the member that has the SyncTarget `target`, if it has made anything.
pub fn joined(target: &Meta) -> Result<Option<Joined>> {
    let Some(text) = target.annotation(JOINED_ANNOTATION) else {
        return Ok(None);
    };
    let invalid = |why: String| Error::invalid_annotation(JOINED_ANNOTATION, text, why);
    let joined: Joined = json::decode(text).map_err(invalid)?;
    parse_name(&joined.account).map_err(|why| invalid(format!("its account {why}")))?;
    Ok(Some(joined))
}

/// A member, as the reconcile of one workload finds it.
#[derive(Clone, Debug, Default)]
pub struct ObservedMember {
    pub name: String,
    pub labels: Labels,
    pub membership: Membership,
    pub cordoned: bool,
    pub evict_after: Option<Timestamp>,
    pub contact: Contact,
    pub has_ever_answered: bool,
    /// While the member cannot be read: the replicas that it had when it last could, if this
    /// process saw that.
    pub last_seen: Option<u32>,
    /// The cluster's identity, which is equal for two SyncTargets that lead to one cluster.
    pub cluster_id: Option<String>,
    /// A hash of the address and the CA in the kubeconfig, if the member can be read.
    pub server: Option<String>,
    /// The member cannot be read, and is known to have no copy: the controller's permissions there
    /// were deleted with the namespace.
    pub lacks_namespace: bool,
    pub copy: Option<RolloutStatus>,
    /// The workload's dependencies for which the member has an object of its own.
    pub members_own: Vec<DependencyName>,
    /// The workload's dependencies whose kind the member does not let the controller use.
    pub forbidden: Vec<DependencyName>,
    pub foreign_copy: Option<ForeignCopy>,
    pub request: Option<LastRequest>,
    /// How many replicas its nodes could take beside the other workloads, if that is known.
    pub room: Option<u32>,
}

impl ObservedMember {
    /// Whether the member can be read.
    pub fn is_up(&self) -> bool {
        matches!(self.contact, Contact::Up(_))
    }

    /// Whether the member's SyncTarget lists the workload's namespace.
    pub fn is_granted(&self) -> bool {
        self.membership == Membership::Granted
    }

    /// The `spec.replicas` of the copy.
    pub fn replicas(&self) -> u32 {
        self.copy.as_ref().map_or(0, |copy| count(copy.wanted))
    }
}

/// Whether a workload may run in a member.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Membership {
    /// The SyncTarget lists the workload's namespace.
    #[default]
    Granted,
    /// The SyncTarget does not list the namespace. A copy there may only be shrunk and removed.
    Withdrawn,
    /// Likewise, because the SyncTarget is gone.
    Deleted,
}

/// Whether the controller can read a member.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contact {
    /// The member's first answer, or its first lists, are on their way.
    #[default]
    Connecting,
    /// The member has been up for so long.
    Up(Duration),
    /// The member gives no answer. `counted` is the downtime that counts towards a failover.
    Down { lasted: Duration, counted: Duration },
    /// The member answers, so its pods run. The controller's credentials, permissions or settings
    /// for the member are at fault.
    Denied(Error),
    /// The member has no usable kubeconfig.
    NoKubeconfig(Error),
}

/// A copy under this workload's name that another hub has made.
#[derive(Clone, Debug, PartialEq)]
pub enum ForeignCopy {
    /// That hub has not answered this hub's claim yet. This hub may have been rebuilt from it.
    Unanswered,
    /// That hub is running, and has refused the claim in this annotation.
    Refused { annotation: String },
}

impl ForeignCopy {
    /// Why the workload cannot be written to the member.
    pub fn conflict(&self) -> Error {
        match self {
            Self::Unanswered => Error::wait(
                Reason::TakingOver,
                "another hub made the copy; this hub takes it over unless that hub objects",
            ),
            Self::Refused { annotation } => {
                let message = format!(
                    "the copy belongs to another hub, which has the same hubId; if that hub has \
                     since been retired, remove the annotation {annotation} from the copy"
                );
                Error::wait(CommonReason::NameTaken, message)
            }
        }
    }
}

/// An object in a member that lacks the controller's label.
#[derive(PartialEq, Deserialize)]
#[serde(from = "MetaOnly")]
pub struct OwnObject {
    /// Whether it is a copied object after all, which has only lost that label.
    is_marked: bool,
    has_controller: bool,
}

impl From<MetaOnly> for OwnObject {
    fn from(MetaOnly { metadata }: MetaOnly) -> Self {
        Self {
            is_marked: Ownership::owner_of(&metadata).is_some(),
            has_controller: metadata.controller().is_some(),
        }
    }
}

impl Projection for OwnObject {}

impl OwnObject {
    /// Whether a workload leaves this object as it is, given whether the workload `adopts`.
    pub fn stays_the_members(&self, adopts: bool) -> bool {
        !self.is_marked && (self.has_controller || !adopts)
    }
}

/// What this process last requested of a member.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastRequest {
    pub replicas: u32,
    /// Whether the cached copy may be from before the request.
    pub is_in_flight: bool,
    /// For how long the copy has had fewer replicas than were requested.
    pub unmet_for: Duration,
}

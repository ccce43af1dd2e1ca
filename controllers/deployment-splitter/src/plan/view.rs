//! What a plan is given.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    meta::{Labels, Owner},
    outcome::Error,
};

use super::{NAME_TAKEN, Targets};
use crate::{
    api::split::Placement,
    model::{
        progress::{Progress, count},
        template::Template,
    },
};

/// A split or a root.
pub struct Workload<'a> {
    pub owner: &'a Owner,
    pub template: &'a Template,
    pub total: Total,
    pub targets: Targets,
    pub choices: Choices,
    /// What the pods need and we do not bring, such as `Secret tls`.
    pub uncopied: Vec<String>,
    pub record: Record<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    Given(u32),
    Omitted,
    /// It was omitted, and this is what we filled in.
    Defaulted(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Choices {
    pub failback: bool,
    pub member_autoscaling: bool,
    pub copy_secrets: bool,
    pub create_namespace: bool,
    pub adopt: bool,
}

/// What the last pass recorded.
pub struct Record<'a> {
    pub placements: &'a [Placement],
    /// `None` until a plan has been made, as on a hub that was rebuilt.
    pub basis: Option<&'a str>,
    /// The members whose copies the user has told us to forget.
    pub abandoned: Vec<String>,
}

impl Record<'_> {
    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements
            .iter()
            .find(|placement| placement.target == member)
    }
}

/// A member, as one workload finds it.
#[derive(Clone, Debug, Default)]
pub struct MemberView {
    pub name: String,
    pub labels: Labels,
    pub membership: Membership,
    pub cordoned: bool,
    pub evict_after: Option<Timestamp>,
    pub contact: Contact,
    pub has_ever_answered: bool,
    /// While it cannot be read: the replicas that it had when it last could, if this process saw that.
    pub last_seen: Option<u32>,
    /// Equal for two SyncTargets that lead to one cluster.
    pub cluster_id: Option<String>,
    /// A hash of the address and the CA in its kubeconfig, if it can be read.
    pub server: Option<String>,
    /// It cannot be read, and is known to have no copy: our rights there went with the namespace.
    pub lacks_namespace: bool,
    pub copy: Option<Progress>,
    pub rival: Option<Rival>,
    pub order: Option<LastOrder>,
    /// How many replicas its nodes could take beside our other workloads, if that is known.
    pub room: Option<u32>,
}

impl MemberView {
    pub fn is_up(&self) -> bool {
        matches!(self.contact, Contact::Up(_))
    }

    /// What its copy asks for.
    pub fn replicas(&self) -> u32 {
        self.copy.as_ref().map_or(0, |copy| count(copy.wanted))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Membership {
    /// Its SyncTarget lists the workload's namespace.
    #[default]
    Granted,
    /// Its SyncTarget no longer does. A copy there may only be shrunk and removed.
    Withdrawn,
    /// Likewise, and its SyncTarget is gone.
    Deleted,
}

/// Whether we can read a member.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contact {
    /// Its first answer, or its first lists, are on their way.
    #[default]
    Connecting,
    /// For how long it has been up.
    Up(Duration),
    /// It gives no answer. `counted` is the time that counts towards a failover: see [`super::Outages`].
    Down { lasted: Duration, counted: Duration },
    /// It answers, so its pods are well. Our credentials, our rights or our settings for it are not.
    Denied(Error),
    /// We have nothing to ask it with.
    NoKubeconfig(Error),
}

/// A copy under this workload's name that another hub has made.
#[derive(Clone, Debug, PartialEq)]
pub enum Rival {
    /// That hub has not answered our claim yet. It may be the one that we were rebuilt from.
    Silent,
    /// That hub is alive, and has refused our claim in this annotation.
    Alive(String),
}

impl Rival {
    pub fn conflict(&self) -> Error {
        match self {
            Self::Silent => Error::wait(
                "TakingOver",
                "another hub made the copy; it becomes ours unless that hub objects",
            ),
            Self::Alive(claim) => Error::wait(
                NAME_TAKEN,
                format!(
                    "the copy belongs to another hub, which has the same hubId; if that hub has since been retired, \
                     remove the annotation {claim} from the copy"
                ),
            ),
        }
    }
}

/// The last order that this process gave a member.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastOrder {
    pub replicas: u32,
    /// The copy that we see may be from before it.
    pub is_in_flight: bool,
    /// For how long the copy has asked for fewer replicas than it was told to.
    pub unmet_for: Duration,
}

/// What has become of an order.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Done,
    /// The workload gets another pass when it is through.
    Pending,
    Failed(Error),
}

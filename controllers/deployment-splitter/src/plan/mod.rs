//! What each member should run now, and what is reported. Splits and roots share this plan.
//!
//! [`schedule`] takes a [`MemberView`] of each member. [`sites`] joins those with what the last pass recorded,
//! [`standing`] says how far each member is to be trusted, and [`division`] divides the replicas. Once the
//! orders are out, [`report`] turns their fate into the status.

mod autoscaled;
mod division;
mod outages;
mod report;
mod schedule;
mod shortfall;
mod sites;
mod standing;
mod targets;
#[cfg(test)]
mod tests;
mod view;
mod webster;

pub use self::{
    outages::Outages,
    report::{Report, report},
    schedule::{Assignment, Schedule, schedule, withdrawal},
    standing::Timing,
    targets::Targets,
    view::{
        Choices, Contact, Delivery, LastOrder, MemberView, Membership, Record, Rival, Total,
        Workload,
    },
};

/// A member has an object of that name which is not ours.
pub const NAME_TAKEN: &str = "NameTaken";
/// An autoscaler in a member sets a copy's replicas, without `memberAutoscaling`.
pub const MEMBER_AUTOSCALER: &str = "MemberAutoscaler";

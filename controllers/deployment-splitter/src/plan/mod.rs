//! The decisions: what each member should run, which writes that takes, and what is reported.
//! Splits and roots share them.
//!
//! | File | Decides |
//! |---|---|
//! | [`admission`] | Whether a split or a root is placed at all |
//! | [`membership`] | Which members a workload may use, and which must be read |
//! | [`schedule`] | Each member's [`assignment`], by the next five rows and the [`timers`] |
//! | [`member_view`] | How what is observed of a member joins with what was recorded |
//! | [`shortfall`] | When pods that fail after their rollout are overdue |
//! | [`eligibility`] | How many replicas a member can be relied on for |
//! | [`division`], [`webster`] | Each member's share, and how fast a share may shrink |
//! | [`autoscaled`] | How replicas move under `memberAutoscaling` |
//! | [`desired`] | The copy that an assignment calls for |
//! | [`steps`], [`step_results`] | The writes that make it so, and what a failed write stops |
//! | [`requests`] | Whether those writes are sent now |
//! | [`dependency_refs`] | Which dependencies nothing uses |
//! | [`findings`], [`status`] | The placements, the outcome and the Events |
//! | [`leaves`], [`root_status`] | A root's leaves and status |
//! | [`claims`] | Whose a copy is, when two hubs want it |
//! | [`outages`] | Whether a member is down, and how much of that counts towards a failover |

pub mod admission;
pub mod assignment;
mod autoscaled;
pub mod claims;
pub mod dependency_refs;
pub mod desired;
mod division;
mod eligibility;
mod findings;
pub mod leaves;
mod member_view;
pub mod membership;
pub mod outages;
pub mod requests;
pub mod root_status;
pub mod schedule;
mod shortfall;
pub mod status;
pub mod step_results;
pub mod steps;
#[cfg(test)]
mod tests;
mod timers;
mod webster;

//! The decisions: what each member should run, which writes that takes, and what is reported.
//! Splits and roots share them.
//!
//! | File | Decides |
//! |---|---|
//! | [`admission`] | Whether a split or a root is placed at all |
//! | [`membership`] | Which members a workload may use |
//! | [`observation`] | Which members are read, and in which way |
//! | [`schedule`] | Each member's [`assignment`], by the next five rows and the [`timers`] |
//! | [`member_view`] | How what is observed of a member joins with what was recorded |
//! | [`shortfall`] | When pods that fail after their rollout are overdue |
//! | [`eligibility`] | How many replicas a member can be relied on for |
//! | [`division`], [`webster`] | Each member's share, and how fast a share may shrink |
//! | [`autoscaled`] | How replicas move under `memberAutoscaling` |
//! | [`desired`] | The copy that an assignment calls for |
//! | [`steps`], [`step_results`] | The writes that make it so, and what a failed write stops |
//! | [`requests`] | Whether those writes are sent now |
//! | [`guards`] | What stops a write at the last moment |
//! | [`dependency_refs`] | Which dependencies nothing uses |
//! | [`tombstones`] | What is deleted after a workload has gone |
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
pub mod guards;
pub mod leaves;
mod member_view;
pub mod membership;
pub mod observation;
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
pub mod tombstones;
mod webster;

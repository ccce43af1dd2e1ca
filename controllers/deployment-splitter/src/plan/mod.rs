//! The decisions: what each member should run, which writes that takes, and what is reported.
//! Splits and roots share them.
//!
//! | File | Decides |
//! |---|---|
//! | [`admission`] | Whether a split or a root is placed at all |
//! | [`membership`] | Which members a workload may use |
//! | [`observation`] | Which members are read, and in which way |
//! | [`autoscaling`] | The total, under `spec.autoscaling` |
//! | [`schedule`] | Each member's [`assignment`], by the next eight rows and the [`timers`] |
//! | [`misspellings`] | Which names in the spec lead nowhere |
//! | [`member_view`] | How what is observed of a member joins with what was recorded |
//! | [`rollout`] | Which revision a member runs, and when the next wave starts |
//! | [`shortfall`] | When pods that fail after their rollout are overdue |
//! | [`eligibility`], [`candidates`] | How many replicas a member can be relied on for |
//! | [`group`] | Which members the splits of a group have in common, and when they leave one |
//! | [`division`], [`webster`] | Each member's share, and how fast a share may shrink |
//! | [`member_autoscaling`] | How replicas move under `memberAutoscaling` |
//! | [`desired`], [`adjust`] | The copy that an assignment calls for, with the member's overrides |
//! | [`steps`], [`dependency_steps`], [`object_steps`] | The writes that make it so, given what is [`live`] |
//! | [`step_results`] | What a failed write stops |
//! | [`requests`] | Whether those writes are sent now, and their [`apply_status`] |
//! | [`guards`] | What stops a write at the last moment |
//! | [`dependency_refs`], [`lingering`] | Which dependencies nothing uses |
//! | [`tombstones`] | What is deleted after a workload has gone |
//! | [`findings`], [`placement`], [`status`] | The placements, the outcome and the Events |
//! | [`leaves`], [`root_status`] | A root's leaves and status |
//! | [`claims`] | Whose a copy is, when two hubs want it |
//! | [`outages`] | Whether a member is down, and how much of that counts towards a failover |
//! | [`member_conditions`] | A SyncTarget's conditions, and when its token is renewed |
//! | [`joining`], [`conversion`], [`left_behind`], [`progress`] | What `join`, `convert` and `status --wait` do |

pub mod adjust;
pub mod admission;
pub mod apply_status;
pub mod assignment;
pub mod autoscaling;
mod candidates;
pub mod claims;
pub mod conversion;
pub mod dependency_refs;
mod dependency_steps;
pub mod desired;
mod division;
mod eligibility;
mod findings;
mod group;
pub mod guards;
pub mod joining;
pub mod leaves;
pub mod left_behind;
pub mod lingering;
pub mod live;
mod member_autoscaling;
pub mod member_conditions;
mod member_view;
pub mod membership;
mod misspellings;
pub mod object_steps;
pub mod observation;
pub mod outages;
mod placement;
pub mod progress;
pub mod requests;
mod rollout;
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

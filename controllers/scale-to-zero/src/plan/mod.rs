//! Every decision of the controller and the observer, as a function with no client, cache or clock.
//!
//! Start at [`lifecycle`], which decides when to sleep and wake. [`routing`] then decides where the
//! Service leads, and [`slices`] builds the EndpointSlices that say so.
//!
//! [`adoption`] turns annotations into ElastiServices. [`metering`] has the observer's decisions, and
//! [`traffic`] sums up what the observers report.

pub mod adoption;
pub mod checks;
pub mod frontends;
pub mod inputs;
pub mod keda;
pub mod ledger;
pub mod lifecycle;
pub mod managed_fields;
pub mod membership;
pub mod memory;
pub mod metering;
pub mod orphans;
pub mod outlook;
pub mod period;
pub mod pods;
pub mod policy_check;
pub mod progress;
pub mod reapplied;
pub mod release;
pub mod resolver_access;
pub mod resolver_status;
pub mod routes;
pub mod routing;
pub mod scale_conflict;
pub mod selector;
pub mod siblings;
pub mod slices;
pub mod stale_endpoints;
pub mod standby;
pub mod startup;
pub mod traffic;
pub mod triggers;
pub mod unmeasured;
pub mod wake_group;

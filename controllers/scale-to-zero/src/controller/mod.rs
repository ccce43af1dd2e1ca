//! The reconcile of an ElastiService, and the small loops beside it. Start at [`reconcile`].
//!
//! | File | Holds |
//! |---|---|
//! | [`reconcile`] | The order of the stages |
//! | [`context`] | What all reconciles share, and the state of one reconcile |
//! | [`read`] | Reads the objects, and gathers the plan's inputs |
//! | [`prepare`] | Writes what a diversion needs: the private Service, routes and NetworkPolicies |
//! | [`apply`] | Carries out a plan: replicas, slices and the selector |
//! | [`status`] | The mode, the warnings, and why pods do not start |
//! | [`finalize`] | Releases a Service |
//! | [`migrate`] | Removes the endpoints that KubeElasti or Kubernetes left behind |
//! | [`keda`], [`managed_fields`], [`routes`], [`selector`] | One kind of write each |
//! | [`orphans`], [`reclaimer`], [`standby`] | The loops that clean up |

mod apply;
mod context;
mod finalize;
mod keda;
mod managed_fields;
mod migrate;
mod orphans;
mod prepare;
mod read;
mod reclaimer;
mod reconcile;
mod routes;
mod selector;
mod standby;
mod status;

pub use self::{
    context::{Config, Context},
    reconcile::register,
    standby::remove_lost_resolvers_on_standby,
};

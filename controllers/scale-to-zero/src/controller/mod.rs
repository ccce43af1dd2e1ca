//! The reconcile of an ElastiService, and the small loops beside it. Start at [`reconcile`].
//!
//! | File | Holds |
//! |---|---|
//! | [`reconcile`] | The order of the stages |
//! | [`context`] | What all reconciles share, and the state of one reconcile |
//! | [`read`], [`pods`] | Reads the objects, and gathers the plan's inputs |
//! | [`obstacles`] | What keeps the workload from sleeping |
//! | [`prepare`] | Writes what a diversion needs: the private Service, routes and NetworkPolicies |
//! | [`apply`] | Carries out a plan: replicas, slices and the selector |
//! | [`sleeps`] | The ledger, and the Services that wake together |
//! | [`status`] | The mode, the outlook, the warnings, and why pods do not start |
//! | [`finalize`] | Releases a Service |
//! | [`migrate`] | Removes the endpoints that KubeElasti or Kubernetes left behind |
//! | [`front`], [`keda`], [`managed_fields`], [`routes`], [`selector`] | One kind of write each |
//! | [`adoption`] | The loop that turns annotations into ElastiServices |
//! | [`orphans`], [`reclaimer`], [`standby`] | The loops that clean up |

mod adoption;
mod apply;
mod context;
mod finalize;
mod front;
mod keda;
mod managed_fields;
mod migrate;
mod obstacles;
mod orphans;
mod pods;
mod prepare;
mod read;
mod reclaimer;
mod reconcile;
mod routes;
mod selector;
mod sleeps;
mod standby;
mod status;

pub use self::{
    adoption::adopt_annotated_services,
    context::{Config, Context},
    reconcile::register,
    standby::remove_lost_resolvers_on_standby,
};

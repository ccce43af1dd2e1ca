//! The controller's caches, and which ElastiServices each change makes it reconcile.

mod adoption;
mod caches;
mod frontends;
mod network_policies;
mod observers;
mod reports;
mod resolvers;
mod routes;
mod source_pods;

pub use self::{
    adoption::AdoptionWatches, caches::Watches, routes::RouteCache, source_pods::SourcePods,
};

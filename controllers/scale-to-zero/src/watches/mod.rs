//! The controller's caches, and which ElastiServices each change makes it reconcile.

mod caches;
mod frontends;
mod network_policies;
mod resolvers;
mod routes;

pub use self::{caches::Watches, routes::RouteCache};

//! The [`MeshIndex`]: everything that follows from the mesh, worked out once for all callers.
//!
//! | File | Works out |
//! |---|---|
//! | `mesh_index` | The index, from the files below |
//! | `revisions` | The mesh configuration of each revision of istiod |
//! | `view`, `overlap` | The mesh as istiod sees it, and which selectors pick the same pods |
//! | `group`, `caller`, `obstacles` | The callers, which of them share pods, and why one is only observed |
//! | `declared`, `named_hosts` | What a caller's annotations and its pods' environment name |
//! | `logging` | How a caller's access log reaches the controller |
//! | `coverage`, `always` | Which Services can be lazy, and what is imported before it is called |
//! | `routes` | Which routes a first call can do without, and the host behind a destination |
//! | `first_calls`, `host_patterns` | The objects that carry first calls |

mod always;
pub mod caller;
mod common_object;
mod coverage;
mod declared;
mod first_calls;
mod group;
mod host_patterns;
mod logging;
mod mesh_index;
mod named_hosts;
mod obstacles;
mod overlap;
mod revisions;
mod routes;
mod view;

pub use common_object::CommonObject;
pub use mesh_index::{CallerScope, MeshIndex};

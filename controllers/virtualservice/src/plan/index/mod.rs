//! The [`MeshIndex`]: everything that follows from the mesh, worked out once for all callers.
//!
//! | File | Works out |
//! |---|---|
//! | `mesh_index` | The index, from the files below |
//! | `revisions` | The mesh configuration of each revision of istiod |
//! | `view`, `overlap` | The mesh as istiod sees it, and which selectors pick the same pods |
//! | `caller`, `obstacles`, `declared` | The callers, why one is only observed, and what it declares |
//! | `logging` | How a caller's access log reaches the controller |
//! | `always`, `listeners` | What is imported before it is called |
//! | `routes` | The host that was called, given where routing sent the call |
//! | `coverage`, `exceptions`, `wildcard` | Which first calls keep mTLS, and the objects for that |

mod always;
pub mod caller;
mod common_object;
mod coverage;
mod declared;
mod exceptions;
mod listeners;
mod logging;
mod mesh_index;
mod obstacles;
mod overlap;
mod revisions;
mod routes;
mod view;
pub mod wildcard;

pub use mesh_index::{CallerScope, MeshIndex};

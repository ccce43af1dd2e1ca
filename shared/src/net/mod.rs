//! Networking that is not the Kubernetes API: listeners, TLS and the HTTP client.

mod http;
mod listener;
pub mod tls;

pub use http::http_client_builder;
pub use listener::{accept, bind, listen};

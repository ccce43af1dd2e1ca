//! The HTTP client for servers other than the API server.

use reqwest::{ClientBuilder, redirect::Policy};

use super::tls;

/// Starts a client that calls the address in the URL and no other: it uses no proxy, follows no
/// redirect, and opens a new connection for each request.
pub fn http_client_builder() -> ClientBuilder {
    tls::install_provider();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .pool_max_idle_per_host(0)
}

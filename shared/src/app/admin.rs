//! The admin server: `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::encoding::prometheus_text;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::readiness::Readiness;
use crate::{net::listen, telemetry::render_metrics};

/// The running admin server. It stops when this is dropped.
pub(super) struct Admin {
    readiness: watch::Sender<Readiness>,
    server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Admin {
    pub fn start(address: SocketAddr) -> anyhow::Result<Self> {
        let (readiness, current) = watch::channel(Readiness::waiting_for("starting"));
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(current);
        let server = axum::serve(listen(address)?, routes).into_future();
        Ok(Self {
            readiness,
            server: AbortOnDropHandle::new(tokio::spawn(server)),
        })
    }

    /// Replaces the checks that `/readyz` runs.
    pub fn report(&self, readiness: Readiness) {
        self.readiness.send_replace(readiness);
    }

    /// Returns only if the server fails.
    pub async fn stopped(&mut self) -> std::io::Result<()> {
        (&mut self.server).await?
    }
}

async fn readyz(State(readiness): State<watch::Receiver<Readiness>>) -> (StatusCode, String) {
    match readiness.borrow().problems().as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn metrics() -> Result<impl IntoResponse, StatusCode> {
    let text = render_metrics().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

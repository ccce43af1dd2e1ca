//! The admin server: `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;

use anyhow::Context;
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

use crate::{app::readiness::Readiness, net::listen, telemetry::metrics::METRICS};

pub(crate) struct Admin {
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

    /// Replaces what `/readyz` asks.
    pub fn report(&self, readiness: Readiness) {
        self.readiness.send_replace(readiness);
    }

    pub async fn stopped(self) -> anyhow::Result<()> {
        self.server.await?.context("the admin server stopped")
    }
}

async fn readyz(State(readiness): State<watch::Receiver<Readiness>>) -> (StatusCode, String) {
    match readiness.borrow().problems().as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn metrics() -> Result<impl IntoResponse, StatusCode> {
    let text = METRICS
        .render()
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

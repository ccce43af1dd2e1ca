//! Finds out when pods that have no probe begin to accept connections. Kubernetes calls them ready
//! from the start, so the controller keeps them out of the Service until then.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{sleep, timeout},
};

use super::backend::Backend;
use crate::model::endpoints::Phase;

const INTERVAL: Duration = Duration::from_millis(200);
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// Keeps the backend's `listening` count current, and wakes the reporter when it changes.
pub async fn run(backend: Arc<Backend>, report_due: Arc<Notify>) {
    let mut state = backend.state.subscribe();
    let mut open = BTreeSet::new();
    loop {
        let pods = {
            let state = state.borrow_and_update();
            if state.phase == Some(Phase::Starting) {
                state.published.clone()
            } else {
                Vec::new()
            }
        };
        open.retain(|address| pods.contains(address));
        for &address in &pods {
            if !open.contains(&address) && Box::pin(accepts(address)).await {
                open.insert(address);
            }
        }
        if backend.state.send_if_modified(|state| {
            std::mem::replace(&mut state.listening, open.len()) != open.len()
        }) {
            report_due.notify_one();
        }
        if open.len() < pods.len() {
            Box::pin(sleep(INTERVAL)).await;
        } else if state.changed().await.is_err() {
            return;
        }
    }
}

async fn accepts(address: SocketAddr) -> bool {
    matches!(
        timeout(CONNECT_LIMIT, TcpStream::connect(address)).await,
        Ok(Ok(_))
    )
}

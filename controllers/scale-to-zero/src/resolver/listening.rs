//! Finds out when pods that have no probe begin to accept connections. Kubernetes calls them ready
//! from the start, so the controller keeps them out of the Service until then.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{sleep, timeout},
};

use super::backend::Lane;
use crate::model::endpoints::Phase;

const INTERVAL: Duration = Duration::from_millis(200);
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// Keeps the lane's `listening` current, and tells the reporter through `news`.
pub async fn run(lane: Arc<Lane>, news: Arc<Notify>) {
    let mut view = lane.view.subscribe();
    let mut open = BTreeSet::new();
    loop {
        let pods = {
            let view = view.borrow_and_update();
            if view.phase == Some(Phase::Starting) {
                view.published.clone()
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
        if lane.view.send_if_modified(|view| {
            std::mem::replace(&mut view.listening, open.len()) != open.len()
        }) {
            news.notify_one();
        }
        if open.len() < pods.len() {
            Box::pin(sleep(INTERVAL)).await;
        } else if view.changed().await.is_err() {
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

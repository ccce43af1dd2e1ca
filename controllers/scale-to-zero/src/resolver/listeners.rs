//! Keeps one listening socket open for each route.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use quintet::{Cache, Key};
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::task::AbortOnDropHandle;

use super::{activity::Activity, relay::Relay};
use crate::route::Stored;

const REBIND_PAUSE: Duration = Duration::from_secs(1);

/// Closes the sockets when dropped. Connections that were accepted live on.
pub async fn listen(address: IpAddr, routes: Cache<Stored>, relay: Relay, activity: Arc<Activity>) {
    let changed = Arc::new(Notify::new());
    let notifier = changed.clone();
    routes.on_change(move |_| notifier.notify_one());
    let mut listeners: BTreeMap<u16, AbortOnDropHandle<()>> = BTreeMap::new();
    loop {
        let mut complete = false;
        if let Ok(stored) = routes.list(None) {
            let wanted: BTreeMap<_, _> =
                stored.iter().map(|(key, route)| (route.0.resolver_port, (key, &route.0))).collect();
            listeners.retain(|port, _| wanted.contains_key(port));
            for (&port, &(key, route)) in &wanted {
                if listeners.contains_key(&port) {
                    continue;
                }
                match TcpListener::bind((address, port)).await {
                    Ok(socket) => {
                        let accepting = tokio::spawn(accept(socket, key.clone(), routes.clone(), relay.clone()));
                        listeners.insert(port, AbortOnDropHandle::new(accepting));
                    }
                    Err(error) => tracing::warn!("cannot listen on port {port} for {}: {error}", route.owner),
                }
            }
            activity.set_listening(listeners.keys().map(|port| (&wanted[port].1.owner, *port)));
            complete = listeners.len() == wanted.len();
        }
        tokio::select! {
            () = changed.notified() => {}
            () = tokio::time::sleep(REBIND_PAUSE), if !complete => {}
        }
    }
}

async fn accept(socket: TcpListener, route: Key, routes: Cache<Stored>, relay: Relay) {
    let mut known = None;
    loop {
        let (client, peer) = quintet::accept(&socket).await;
        known = routes.get(&route).unwrap_or(known);
        if let Some(Stored(route)) = known.as_deref() {
            relay.open.spawn(relay.clone().serve(client, peer.ip(), route.clone()));
        }
    }
}

//! A TCP relay in front of an API server, which a test can cut or silence.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Cut,
    Silent,
}

pub struct Link {
    pub address: SocketAddr,
    state: watch::Sender<State>,
    _relay: AbortOnDropHandle<()>,
}

impl Link {
    pub async fn to(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (state, states) = watch::channel(State::Open);
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server, states.clone()));
            }
        });
        Ok(Self {
            address,
            state,
            _relay: AbortOnDropHandle::new(relay),
        })
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.state.send_replace(State::Cut);
    }

    /// Makes every connection silent for good, without closing it.
    pub fn silence(&self) {
        self.state.send_replace(State::Silent);
    }

    /// Lets new connections work again.
    pub fn restore(&self) {
        self.state.send_replace(State::Open);
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    mut states: watch::Receiver<State>,
) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let state = tokio::select! {
        biased;
        state = states.wait_for(|&state| state != State::Open) => *state?,
        _ = copy_bidirectional(&mut client, &mut server) => return Ok(()),
    };
    if state == State::Silent {
        std::future::pending::<()>().await;
    }
    Ok(())
}

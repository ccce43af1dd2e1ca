//! A stand-in for the TCP server of OpenEBS's Velero plugin, which stores a backup's stream and
//! serves it to a restore.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const PATIENCE: Duration = Duration::from_mins(2);

pub struct Velero {
    listener: TcpListener,
    /// For `backupDest` and `restoreSrc`.
    pub address: String,
}

impl Velero {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self {
            address: listener.local_addr()?.to_string(),
            listener,
        })
    }

    /// The next connection, for a test that plays a fault on it.
    pub async fn accept(&self) -> Result<TcpStream> {
        let accepted = tokio::time::timeout(PATIENCE, self.listener.accept()).await;
        Ok(accepted.context("nobody has connected")??.0)
    }

    /// The stream of the next backup.
    pub async fn store(&self) -> Result<Vec<u8>> {
        let mut stream = Vec::new();
        self.accept().await?.read_to_end(&mut stream).await?;
        Ok(stream)
    }

    /// Sends `stream` to the next restore.
    pub async fn serve(&self, stream: &[u8]) -> Result<()> {
        Ok(self.accept().await?.write_all(stream).await?)
    }
}

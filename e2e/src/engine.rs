//! A cStor engine: the real one in a sealed test, and otherwise the stand-in.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{Daemon, eventually, installed, is_sealed, run};

pub struct Engine {
    daemon: Option<Daemon>,
    is_real: bool,
    /// The folder with the engine's programs and the pool's file.
    folder: TempDir,
}

impl Engine {
    /// Starts an engine with the empty pool `cstor-pool`.
    pub async fn new() -> Result<Self> {
        let mut engine = Self {
            daemon: None,
            is_real: is_sealed(),
            folder: tempfile::tempdir()?,
        };
        let real =
            |program| anyhow::Ok(PathBuf::from(std::env::var("CSTOR_ENGINE")?).join(program));
        for program in ["zfs", "zpool", "zrepl"] {
            let source = if engine.is_real {
                real(program)?
            } else {
                installed("standin").context("no standin")?
            };
            std::os::unix::fs::symlink(source, engine.path(program))?;
        }
        std::os::unix::fs::symlink(
            installed("cstor-replica").context("no cstor-replica")?,
            engine.path("cstor-replica"),
        )?;
        std::fs::File::create(engine.path("disk"))?.set_len(1 << 30)?;
        if engine.is_real {
            // Its socket and its lock have fixed paths.
            let private = "mount -t tmpfs none /var/tmp && mkdir /var/tmp/sock && touch /var/tmp/lock /tmp/zrepl.lock \
                && mount --bind /var/tmp/lock /tmp/zrepl.lock";
            run(tokio::process::Command::new("sh").args(["-c", private]), "").await?;
        }
        engine.start().await?;
        engine
            .run(&format!(
                "zpool create cstor-pool {}",
                engine.path("disk").display()
            ))
            .await?;
        Ok(engine)
    }

    /// The variables for a program that is to use this engine. The PATH among them hides the
    /// machine's own zfs.
    pub fn environment(&self) -> [(&str, &Path); 2] {
        [
            ("PATH", self.folder.path()),
            ("STANDIN_ENGINE", self.folder.path()),
        ]
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn run(&self, line: &str) -> Result<String> {
        let (program, arguments) = line.split_once(' ').context("no arguments")?;
        let mut command = tokio::process::Command::new(self.path(program));
        run(
            command
                .args(arguments.split(' '))
                .env("STANDIN_ENGINE", self.folder.path()),
            "",
        )
        .await
    }

    pub async fn volumes(&self) -> Result<Vec<String>> {
        let listing = self.run("zfs list -H -r -o name cstor-pool").await?;
        Ok(listing
            .lines()
            .filter_map(|name| name.strip_prefix("cstor-pool/"))
            .map(Into::into)
            .collect())
    }

    pub async fn properties(&self, volume: &str, names: &str) -> Result<String> {
        let line = self
            .run(&format!("zfs list -Hp -o {names} cstor-pool/{volume}"))
            .await?;
        Ok(line.trim_end_matches('\n').replace('\t', " "))
    }

    /// Starts the engine, with no pool imported.
    pub async fn start(&mut self) -> Result<()> {
        self.control("down", None)?;
        self.daemon = self
            .is_real
            .then(|| Daemon::start(&mut Command::new(self.path("zrepl"))))
            .transpose()?;
        eventually("the engine answers", async || {
            self.run("zpool get -Hp name -o name").await
        })
        .await
        .map(drop)
    }

    pub async fn crash(&mut self) -> Result<()> {
        if self.daemon.take().is_none() {
            self.run("zpool export cstor-pool").await?;
        }
        self.control("down", Some(""))
    }

    pub async fn import(&self) -> Result<()> {
        self.run(&format!(
            "zpool import -d {} cstor-pool",
            self.folder.path().display()
        ))
        .await
        .map(drop)
    }

    /// Writes or removes one of the files that control the stand-in.
    pub fn control(&self, name: &str, content: Option<&str>) -> Result<()> {
        match content {
            Some(content) => {
                std::fs::write(self.path("control"), content)?;
                std::fs::rename(self.path("control"), self.path(name))?;
            }
            None if self.path(name).exists() => std::fs::remove_file(self.path(name))?,
            None => {}
        }
        Ok(())
    }

    /// Plays the iSCSI target at 127.0.0.1 for as long as the result is kept. As the only replica, a
    /// volume with quorum is Healthy; as one of several, Degraded.
    pub async fn connect(&self, volume: &str, replicas: u8) -> Result<Vec<TcpStream>> {
        if !self.is_real {
            let status = if replicas == 1 && self.properties(volume, "quorum").await? == "on" {
                "Healthy"
            } else {
                "Degraded"
            };
            return self
                .run(&format!(
                    "zfs set standin:status={status} cstor-pool/{volume}"
                ))
                .await
                .map(|_| Vec::new());
        }
        let listener = TcpListener::bind("127.0.0.1:6060").await?;
        let mut name = volume.as_bytes().to_vec();
        name.resize(256, 0);
        // Each volume dials its target, and answers only to its own name.
        let (control, answer) = eventually("the volume has dialled its target", async || {
            let mut control =
                tokio::time::timeout(std::time::Duration::from_secs(1), listener.accept())
                    .await??
                    .0;
            exchange(&mut control, HANDSHAKE, &name[..=volume.len()])
                .await
                .map(|answer| (control, answer))
        })
        .await?;
        let mut data =
            TcpStream::connect(("127.0.0.1", u16::from_le_bytes([answer[16], answer[17]]))).await?;
        let block_size = 4096_u32.to_le_bytes();
        let timeout = 120_u32.to_le_bytes();
        exchange(
            &mut data,
            OPEN,
            &[&block_size[..], &timeout, &name, &[replicas]].concat(),
        )
        .await?;
        Ok(vec![control, data])
    }
}

const HANDSHAKE: u8 = 0;
const OPEN: u8 = 1;

/// One request in version 6 of the replica protocol. A header has 32 bytes, and ends with the length.
async fn exchange(socket: &mut TcpStream, opcode: u8, body: &[u8]) -> Result<Vec<u8>> {
    let mut header = [0; 32];
    (header[0], header[2]) = (6, opcode);
    header[24..].copy_from_slice(&(body.len() as u64).to_le_bytes());
    socket.write_all(&[&header[..], body].concat()).await?;
    socket.read_exact(&mut header).await?;
    ensure!(header[3] == 0, "the replica refuses");
    let mut answer = vec![0; u16::from_le_bytes([header[24], header[25]]).into()];
    socket.read_exact(&mut answer).await?;
    Ok(answer)
}

//! A cStor engine: the real one in a sealed test, and otherwise the stand-in.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{Daemon, eventually, installed, is_sealed, program::run_on_bytes, run};

pub struct Engine {
    daemon: Option<Daemon>,
    is_real: bool,
    /// The folder with the engine's programs and the pool's file.
    folder: TempDir,
}

impl Engine {
    /// Starts an engine with the empty pool `cstor-pool`.
    pub async fn new() -> Result<Self> {
        let engine = Self::without_pool().await?;
        engine
            .run(&format!("zpool create cstor-pool {}", engine.disk("disk")?))
            .await?;
        Ok(engine)
    }

    pub async fn without_pool() -> Result<Self> {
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
        for (program, source) in
            ["blkid", "mount", "umount", "cp"].map(|program| (program, installed(program)))
        {
            if let Some(source) = source {
                std::os::unix::fs::symlink(source, engine.path(program))?;
            }
        }
        if engine.is_real {
            // Its socket and its lock have fixed paths.
            let private = "mount -t tmpfs none /var/tmp && mkdir /var/tmp/sock && touch /var/tmp/lock /tmp/zrepl.lock \
                && mount --bind /var/tmp/lock /tmp/zrepl.lock";
            run(tokio::process::Command::new("sh").args(["-c", private]), "").await?;
        }
        engine.start().await?;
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

    /// Makes a blank file of one gibibyte for a pool, and returns its path.
    pub fn disk(&self, name: &str) -> Result<String> {
        std::fs::File::create_new(self.path(name))?.set_len(1 << 30)?;
        Ok(self.path(name).display().to_string())
    }

    /// The command for a `line` of one of the engine's programs, or of `cstor-replica`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(self.path(words.next().unwrap_or_default()));
        command.args(words).envs(self.environment());
        command
    }

    pub async fn run(&self, line: &str) -> Result<String> {
        run(&mut self.command(line).into(), "").await
    }

    /// Like [`Self::run`], with bytes for the input and the output.
    pub async fn pipe(&self, line: &str, input: &[u8]) -> Result<Vec<u8>> {
        run_on_bytes(&mut self.command(line).into(), input).await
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

    /// Has the stand-in kill the controller after so many calls, or never.
    pub fn crash_controller_after(&self, calls: Option<u64>) -> Result<()> {
        self.control(
            "crash-after",
            calls.map(|calls| calls.to_string()).as_deref(),
        )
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

    /// Writes whole blocks to `volume` as its target, over the `connection` of [`Self::connect`].
    pub async fn write(
        &self,
        connection: &mut [TcpStream],
        volume: &str,
        offset: u64,
        data: &[u8],
    ) -> Result<()> {
        static NUMBER: AtomicU64 = AtomicU64::new(1);
        let [_, socket] = connection else {
            std::fs::write(self.path("write"), data)?;
            let line = format!(
                "zfs write cstor-pool/{volume} {offset} {}",
                self.path("write").display()
            );
            return self.run(&line).await.map(drop);
        };
        for (index, chunk) in (0..).zip(data.chunks(LARGEST_WRITE)) {
            let number = NUMBER.fetch_add(1, Ordering::Relaxed);
            let body = [
                &number.to_le_bytes(),
                &(chunk.len() as u64).to_le_bytes(),
                chunk,
            ]
            .concat();
            request(
                socket,
                WRITE,
                [number, offset + index * LARGEST_WRITE as u64],
                &body,
            )
            .await?;
        }
        request(socket, SYNC, [0, 0], &[]).await.map(drop)
    }

    /// Makes the empty volume `name`, whose target is on loopback.
    pub async fn create_volume(&self, name: &str, size: u64) -> Result<()> {
        let properties = format!(
            "-o quorum=on -o io.openebs:zvol_replica_id={name} -o io.openebs:targetip=127.0.0.1"
        );
        self.run(&format!(
            "zfs create -s -b 4096 {properties} -V {size} cstor-pool/{name}"
        ))
        .await
        .map(drop)
    }
}

/// An ext4 file system of `size` bytes with the files in `folder`.
pub async fn ext4_image(folder: &Path, size: u64) -> Result<Vec<u8>> {
    let image = tempfile::NamedTempFile::new()?;
    image.as_file().set_len(size)?;
    let mut mkfs = tokio::process::Command::new("mkfs.ext4");
    run(
        mkfs.args(["-q", "-F", "-d"]).args([folder, image.path()]),
        "",
    )
    .await?;
    Ok(std::fs::read(image.path())?)
}

const HANDSHAKE: u8 = 0;
const OPEN: u8 = 1;
const WRITE: u8 = 3;
const SYNC: u8 = 4;
const LARGEST_WRITE: usize = 1 << 20;

/// One request in version 6 of the replica protocol. A header has 32 bytes, and ends with a write's
/// number and offset, and the length. Returns the length in the answer's header.
async fn request(socket: &mut TcpStream, opcode: u8, write: [u64; 2], body: &[u8]) -> Result<u16> {
    let numbers = [write[0], write[1], body.len() as u64].map(u64::to_le_bytes);
    socket
        .write_all(&[&[6, 0, opcode, 0, 0, 0, 0, 0], numbers.as_flattened(), body].concat())
        .await?;
    let mut header = [0; 32];
    socket.read_exact(&mut header).await?;
    ensure!(header[3] == 0, "the replica refuses");
    Ok(u16::from_le_bytes([header[24], header[25]]))
}

/// A request whose answer has a body.
async fn exchange(socket: &mut TcpStream, opcode: u8, body: &[u8]) -> Result<Vec<u8>> {
    let mut answer = vec![0; request(socket, opcode, [0, 0], body).await?.into()];
    socket.read_exact(&mut answer).await?;
    Ok(answer)
}

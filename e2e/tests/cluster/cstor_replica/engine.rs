//! The engine under test: the real one in a sealed test, and otherwise the stand-in.

use std::{os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use e2e::{Daemon, eventually, installed, run};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

pub struct Engine {
    daemon: Option<Daemon>,
    is_real: bool,
    /// Has the programs and the pool's file, and nothing else is on PATH.
    pub folder: TempDir,
}

impl Engine {
    /// With the empty pool `cstor-pool`.
    pub async fn new() -> Result<Self> {
        let mut engine = Self { daemon: None, is_real: e2e::is_sealed(), folder: tempfile::tempdir()? };
        let real = |program| anyhow::Ok(PathBuf::from(std::env::var("CSTOR_ENGINE")?).join(program));
        for program in ["zfs", "zpool", "zrepl"] {
            let source = if engine.is_real { real(program)? } else { installed("standin").context("no standin")? };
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
        engine.run(&format!("zpool create cstor-pool {}", engine.path("disk").display())).await?;
        Ok(engine)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn run(&self, line: &str) -> Result<String> {
        let (program, arguments) = line.split_once(' ').context("no arguments")?;
        let mut command = tokio::process::Command::new(self.path(program));
        run(command.args(arguments.split(' ')).env("STANDIN_ENGINE", self.folder.path()), "").await
    }

    pub async fn volumes(&self) -> Result<Vec<String>> {
        let listing = self.run("zfs list -H -r -o name cstor-pool").await?;
        Ok(listing.lines().filter_map(|name| name.strip_prefix("cstor-pool/")).map(Into::into).collect())
    }

    pub async fn properties(&self, volume: &str, names: &str) -> Result<String> {
        let line = self.run(&format!("zfs list -Hp -o {names} cstor-pool/{volume}")).await?;
        Ok(line.trim_end_matches('\n').replace('\t', " "))
    }

    /// A new engine has no pool.
    pub async fn start(&mut self) -> Result<()> {
        self.control("down", None)?;
        self.daemon = self.is_real.then(|| Daemon::start(&mut Command::new(self.path("zrepl")))).transpose()?;
        eventually("the engine answers", async || self.run("zpool get -Hp name -o name").await).await.map(drop)
    }

    pub async fn crash(&mut self) -> Result<()> {
        if self.daemon.take().is_none() {
            self.run("zpool export cstor-pool").await?;
        }
        self.control("down", Some(""))
    }

    pub async fn import(&self) -> Result<()> {
        self.run(&format!("zpool import -d {} cstor-pool", self.folder.path().display())).await.map(drop)
    }

    /// Writes or removes one of the files that steer the stand-in.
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
    /// volume with a vote is Healthy; as one of several, Degraded.
    pub async fn connect(&self, volume: &str, replicas: u8) -> Result<Vec<TcpStream>> {
        if !self.is_real {
            let status =
                if replicas == 1 && self.properties(volume, "quorum").await? == "on" { "Healthy" } else { "Degraded" };
            return self.run(&format!("zfs set standin:status={status} cstor-pool/{volume}")).await.map(|_| Vec::new());
        }
        let listener = TcpListener::bind("127.0.0.1:6060").await?;
        let mut name = volume.as_bytes().to_vec();
        name.resize(256, 0);
        // Each volume dials its target, and answers only to its own name.
        let (control, answer) = eventually("the volume has dialled its target", async || {
            let mut control = tokio::time::timeout(std::time::Duration::from_secs(1), listener.accept()).await??.0;
            exchange(&mut control, HANDSHAKE, &name[..=volume.len()]).await.map(|answer| (control, answer))
        })
        .await?;
        let mut data = TcpStream::connect(("127.0.0.1", u16::from_le_bytes([answer[16], answer[17]]))).await?;
        let (block_size, timeout) = (4096_u32.to_le_bytes(), 120_u32.to_le_bytes());
        exchange(&mut data, OPEN, &[&block_size[..], &timeout, &name, &[replicas]].concat()).await?;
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

/// What the controller relies on, and the traps that it has to avoid.
pub async fn the_engine_keeps_its_contract() -> Result<()> {
    use e2e::ensure_eq;
    let mut engine = Engine::new().await?;
    let refuses = async |engine: &Engine, line: &str, words: &str| {
        let refusal = engine.run(line).await.err().with_context(|| format!("{line} worked"))?;
        ensure!(refusal.to_string().contains(words), "{refusal}");
        Ok(())
    };
    let (create, id) = ("zfs create -s -b 4096", "-o io.openebs:zvol_replica_id=A");
    refuses(&engine, &format!("{create} -V 4096 cstor-pool/a"), "is not a filesystem").await?;
    refuses(&engine, &format!("{create} {id} -V 5Gi cstor-pool/a"), "invalid numeric suffix").await?;
    refuses(&engine, &format!("{create} {id} -V 1000000000 cstor-pool/a"), "multiple of volume block size").await?;
    refuses(&engine, &format!("{create} {id} -V 1048576 other/a"), "no such pool").await?;
    engine.run(&format!("{create} {id} -V 1048576 cstor-pool/a")).await?;
    refuses(&engine, &format!("{create} {id} -V 1048576 cstor-pool/a"), "dataset already exists").await?;
    ensure_eq!(engine.properties("a", "volsize,quorum,io.openebs:targetip,origin").await?, "1048576 off  -");
    for volume in ["a", "absent"] {
        ensure_eq!(engine.run(&format!("zfs stats cstor-pool/{volume}")).await?, "{\"stats\":[{\"pool\":{}}]}\n");
    }
    engine.run("zfs set quorum=on cstor-pool/a").await?;
    refuses(&engine, "zfs set quorum=off cstor-pool/a", "permission denied").await?;
    engine.run("zfs set io.openebs:targetip=127.0.0.1 cstor-pool/a").await?;
    refuses(&engine, "zfs set io.openebs:targetip=127.0.0.2 cstor-pool/a", "internal error").await?;

    refuses(&engine, "zfs clone cstor-pool/a@s cstor-pool/b", "dataset does not exist").await?;
    engine.run("zfs snapshot cstor-pool/a@s").await?;
    engine.run("zfs clone cstor-pool/a@s cstor-pool/b").await?;
    ensure_eq!(
        engine.properties("b", "volsize,quorum,io.openebs:zvol_replica_id,origin").await?,
        "1048576 off  cstor-pool/a@s"
    );
    refuses(&engine, "zfs destroy -r cstor-pool/a", "dependent clones").await?;
    engine.properties("a@s", "name").await?;
    engine.run("zfs destroy -r cstor-pool/b").await?;

    let connection = engine.connect("a", 3).await?;
    let stats: serde_json::Value = serde_json::from_str(&engine.run("zfs stats").await?)?;
    let seen = ["name", "status", "quorum", "readOnly", "rebuildStatus", "rebuildFailedCnt"]
        .map(|key| stats["stats"][0][key].to_string());
    ensure_eq!(seen.join(" "), r#""cstor-pool/a" "Degraded" 1 "off" "INIT" 0"#);
    ensure_eq!(engine.properties("a_rebuild_clone", "origin").await?, "cstor-pool/a@rebuild_snap");
    refuses(&engine, "zfs destroy -r cstor-pool/a", "dependent clones").await?;
    refuses(&engine, "zfs destroy -r cstor-pool/a_rebuild_clone", "dataset is busy").await?;
    engine.run("zfs set io.openebs:targetip= cstor-pool/a").await?;
    engine.run("zfs destroy -r cstor-pool/a_rebuild_clone").await?;
    drop(connection);

    engine.crash().await?;
    refuses(&engine, "zpool get -Hp name -o name", "failed to initialize libuzfs client").await?;
    engine.start().await?;
    ensure_eq!(engine.run("zpool get -Hp name -o name").await?, "");
    refuses(&engine, "zfs destroy -r cstor-pool/a", "dataset does not exist").await?;
    engine.import().await?;
    ensure_eq!(engine.volumes().await?, ["a"]);
    engine.run("zfs destroy -r cstor-pool/a").await?;
    ensure_eq!(engine.run("zfs list -H -r -t all -o name cstor-pool").await?, "cstor-pool\n");
    Ok(())
}

/// All that keeps two engines off one pool. The kernel lists a waiter with an arrow.
pub async fn a_second_engine_waits_for_the_lock() -> Result<()> {
    let mut engine = Engine::new().await?;
    let lock = format!(":{} ", std::fs::metadata("/tmp/zrepl.lock")?.ino());
    let second = Daemon::start(&mut Command::new(engine.path("zrepl")))?;
    eventually("it waits", async || {
        let locks = std::fs::read_to_string("/proc/locks")?;
        ensure!(locks.lines().any(|line| line.contains("->") && line.contains(&lock)), "{locks}");
        Ok(())
    })
    .await?;
    engine.volumes().await?;
    engine.daemon = Some(second);
    eventually("it imports the pool", async || engine.import().await).await
}

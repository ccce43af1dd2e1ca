//! `export`, beside an engine and with no Kubernetes at all.

use std::{
    os::unix::fs::MetadataExt,
    process::{Child, Stdio},
};

use anyhow::{Context, Result, ensure};
use e2e::{Engine, ensure_eq, eventually};
use quintet::meta::sha256;
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpStream;

use super::engine::refuses;

const SIZE: usize = 4 << 20;
const ALL_DATASETS: &str = "zfs list -H -r -t all -o name cstor-pool";

/// An engine with the healthy volume `v`, which has one block of data. Returns the volume's image too.
async fn with_data() -> Result<(Engine, Vec<TcpStream>, Vec<u8>)> {
    let engine = Engine::new().await?;
    engine.create_volume("v", SIZE as u64).await?;
    let mut target = engine.connect("v", 1).await?;
    let mut image = vec![0; SIZE];
    image[8192..12288].fill(1);
    engine
        .write(&mut target, "v", 8192, &image[8192..12288])
        .await?;
    Ok((engine, target, image))
}

async fn exported(engine: &Engine, arguments: &str) -> Result<String> {
    Ok(sha256(
        engine
            .pipe(&format!("cstor-replica export {arguments}"), &[])
            .await?,
    ))
}

async fn until_listed(engine: &Engine, words: &str) -> Result<()> {
    eventually(&format!("--list says {words}"), async || {
        let listed = engine.run("cstor-replica export --list").await?;
        ensure!(listed.contains(words), "{listed}");
        Ok(())
    })
    .await
}

pub async fn export_refuses_what_may_be_behind_or_would_be_overwritten() -> Result<()> {
    let (engine, target, mut image) = with_data().await?;
    engine.run("zfs snapshot cstor-pool/v@nightly").await?;
    let datasets = engine.run(ALL_DATASETS).await?;
    let listed = engine.run("cstor-replica export --list").await?;
    let row: Vec<&str> = listed
        .lines()
        .nth(1)
        .context("no row")?
        .split_whitespace()
        .collect();
    ensure_eq!(
        [row[0], row[1], row[3], row[4]],
        ["cstor-pool/v", "4194304", "current", "nightly"]
    );
    ensure_eq!(exported(&engine, "cstor-pool/v").await?, sha256(&image));

    let file = engine.path("image");
    let to_file = format!("cstor-replica export v -o {}", file.display());
    std::fs::write(&file, "precious")?;
    refuses(&engine, &to_file, "give --overwrite").await?;
    ensure_eq!(std::fs::read(&file)?, b"precious");
    engine.run(&format!("{to_file} --overwrite")).await?;
    ensure_eq!(sha256(std::fs::read(&file)?), sha256(&image));
    ensure!(
        std::fs::metadata(&file)?.blocks() * 512 < 1 << 16,
        "the image is not sparse"
    );
    let disk = engine.path("disk").display().to_string();
    for (output, cause) in [
        ("/dev/mistyped/disk", "no device"),
        ("new/", "no file's name"),
        (&disk, "is a disk of the pool"),
    ] {
        refuses(
            &engine,
            &format!("cstor-replica export v --overwrite -o {output}"),
            cause,
        )
        .await?;
    }
    refuses(&engine, "cstor-replica export w", "no volume w").await?;
    ensure_eq!(engine.run(ALL_DATASETS).await?, datasets);

    // The replica comes back as one of three, and takes a write before it is rebuilt.
    let nightly = sha256(&image);
    drop(target);
    let mut target = eventually("it connects again", async || engine.connect("v", 3).await).await?;
    image[..4096].fill(2);
    engine.write(&mut target, "v", 0, &image[..4096]).await?;
    until_listed(&engine, "may be behind: it is not rebuilt yet").await?;
    refuses(&engine, "cstor-replica export v", "may be behind").await?;
    ensure_eq!(exported(&engine, "v@nightly").await?, nightly);
    ensure_eq!(exported(&engine, "v --force").await?, sha256(&image));

    engine
        .run("zfs set io.openebs:targetip= cstor-pool/v")
        .await?;
    refuses(&engine, "cstor-replica export v --force", "--from").await?;
    ensure_eq!(
        exported(&engine, "v --force --from rebuild-clone").await?,
        sha256(&image)
    );
    ensure_eq!(exported(&engine, "v --force --from volume").await?, nightly);
    Ok(())
}

pub async fn export_reads_a_pool_that_is_imported_read_only() -> Result<()> {
    let (engine, target, image) = with_data().await?;
    drop(target);
    engine.run("zpool export cstor-pool").await?;
    refuses(&engine, "cstor-replica export --list", "import one first").await?;
    let disk = || anyhow::Ok(std::fs::metadata(engine.path("disk"))?.modified()?);
    let before = disk()?;

    let folder = engine.path("").display().to_string();
    engine
        .run(&format!(
            "zpool import -o readonly=on -o cachefile=none -d {folder} cstor-pool"
        ))
        .await?;
    until_listed(&engine, "may be behind: its target is not connected").await?;
    refuses(&engine, "cstor-replica export v", "--force").await?;
    ensure_eq!(exported(&engine, "v --force").await?, sha256(&image));
    ensure_eq!(disk()?, before);
    Ok(())
}

pub async fn an_export_that_is_stopped_leaves_nothing() -> Result<()> {
    let (engine, _target, _) = with_data().await?;
    // Its zeros alone take minutes.
    engine
        .run("zfs set volsize=1099511627776 cstor-pool/v")
        .await?;
    let datasets = engine.run(ALL_DATASETS).await?;
    let [image, partial] = ["image", "image.partial"].map(|name| engine.path(name));

    let export = e2e::Daemon::start(
        &mut engine.command(&format!("cstor-replica export v -o {}", image.display())),
    )?;
    eventually("it has begun to write", async || {
        ensure!(std::fs::metadata(&partial)?.len() > 0);
        Ok(())
    })
    .await?;
    export.signal(Signal::INT)?;
    ensure!(!export.wait().await?.success(), "{}", export.log());
    ensure!(!image.exists() && !partial.exists());
    ensure_eq!(engine.run(ALL_DATASETS).await?, datasets);

    // So does one whose reader has gone.
    let mut export = spawn(&engine, "v")?;
    drop(export.stdout.take());
    ensure!(!export.wait()?.success());
    ensure_eq!(engine.run(ALL_DATASETS).await?, datasets);
    Ok(())
}

fn spawn(engine: &Engine, volume: &str) -> Result<Child> {
    let mut command = engine.command(&format!("cstor-replica export {volume}"));
    Ok(command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?)
}

pub async fn export_takes_the_same_memory_for_ten_times_the_data() -> Result<()> {
    let engine = Engine::new().await?;
    let mut mebibyte = vec![0; 1 << 20];
    fastrand::fill(&mut mebibyte);
    let mut peaks = Vec::new();
    for mebibytes in [20, 200] {
        let name = format!("v{mebibytes}");
        engine.create_volume(&name, mebibytes << 20).await?;
        let mut target = engine.connect(&name, 1).await?;
        for index in 0..mebibytes {
            engine
                .write(&mut target, &name, index << 20, &mebibyte)
                .await?;
        }

        // The last bytes stay in the pipe and the export with them, so that its peak can be read.
        let mut export = spawn(&engine, &name)?;
        let output = export.stdout.as_mut().context("no output")?;
        std::io::copy(
            &mut std::io::Read::take(output, (mebibytes << 20) - (1 << 18)),
            &mut std::io::sink(),
        )?;
        let status = procfs::process::Process::new(export.id().try_into()?)?.status()?;
        peaks.push(status.vmhwm.context("no peak")?);
        kill_process(Pid::from_child(&export), Signal::TERM)?;
        export.wait()?;
    }
    eprintln!("export's peak memory, in KiB, for 20 and 200 MiB: {peaks:?}");
    ensure!(peaks[1] < peaks[0] + 2048, "{peaks:?}");
    Ok(())
}

//! `export`: writes a volume out of the engine, or lists the volumes. It never talks to Kubernetes.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use backon::{ConstantBuilder, Retryable};
use jiff::Timestamp;
use quintet::app::{on_signal, print, table};
use tokio::sync::oneshot;

use crate::{
    devices,
    engine::{Engine, imported_pools},
    export::{Destination, Extraction, copy},
    model::{INTERNAL_SNAPSHOT, Name},
    plan::export::{self, Part, Request, Source},
};

#[derive(clap::Args)]
pub struct Options {
    /// The volume, which has the name of its PersistentVolume. With @SNAPSHOT, a snapshot that exists is read
    #[arg(value_name = "[POOL/]VOLUME[@SNAPSHOT]", value_parser = Request::parse, required_unless_present = "list")]
    volume: Option<Request>,
    /// List the volumes and their snapshots
    #[arg(long, exclusive = true)]
    list: bool,
    /// The file or the block device for the image, or - for standard output
    #[arg(long, short, default_value = "-", value_name = "PATH")]
    output: PathBuf,
    /// Copy the files of the volume's file system into this folder, in place of an image. Needs the right to mount
    #[arg(long, value_name = "FOLDER", conflicts_with = "output")]
    files: Option<PathBuf>,
    /// Export a replica that may be behind the others
    #[arg(long)]
    force: bool,
    /// With --force, which of the two datasets to read of a replica whose rebuild has not ended
    #[arg(long, value_name = "DATASET", requires = "force")]
    from: Option<Part>,
    /// Write to a file that exists, a device that holds something, or a folder that is not empty
    #[arg(long)]
    overwrite: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let mut engines = Vec::new();
    for pool in imported_pools().await? {
        engines.push(Engine::new(
            Name::new(&pool).map_err(|why| anyhow!("the pool's name {why}"))?,
        ));
    }
    ensure!(
        !engines.is_empty(),
        "the engine has no pool; import one first"
    );
    let Some(request) = &options.volume else {
        return list(&engines).await;
    };
    check_output(&engines, &options.output).await?;
    let engine = engine_for(request, &engines).await?;

    let stopped = on_signal()?;
    let mut export = Export {
        engine,
        request,
        options,
        snapshot: None,
        partial: None,
        extraction: None,
    };
    let result = stopped.run_until_cancelled(export.run()).await;
    let cleaned_up = export.clean_up().await;
    result.context("stopped by a signal")?.and(cleaned_up)
}

/// Fails if `output` is a disk of an imported pool. The engine does not open its disks exclusively.
async fn check_output(engines: &[Engine], output: &Path) -> Result<()> {
    for engine in engines {
        let topology = engine.topology().await?;
        let mut paths = topology
            .iter()
            .flat_map(|group| &group.members)
            .flat_map(|disk| &disk.aliases);
        ensure!(
            !paths.any(|path| devices::covers(output, path)),
            "{} is a disk of the pool {}",
            output.display(),
            engine.pool()
        );
    }
    Ok(())
}

/// The one pool that has the requested volume.
async fn engine_for<'a>(request: &Request, engines: &'a [Engine]) -> Result<&'a Engine> {
    let Request { pool, volume, .. } = request;
    let mut found = Vec::new();
    for engine in engines
        .iter()
        .filter(|engine| pool.as_ref().is_none_or(|pool| pool == engine.pool()))
    {
        if engine.inventory().await?.contains_key(volume.as_str()) {
            found.push(engine);
        }
    }
    match found[..] {
        [engine] => Ok(engine),
        [] => bail!("there is no volume {volume}; --list shows what there is"),
        [first, ..] => bail!(
            "several pools have {volume}; name one, as in {}",
            first.dataset(volume)
        ),
    }
}

async fn list(engines: &[Engine]) -> Result<()> {
    let mut rows = Vec::new();
    for engine in engines {
        for (name, dataset) in engine.inventory().await? {
            let Some(size) = dataset.size else { continue };
            let snapshots: Vec<&str> = dataset.snapshots.keys().map(String::as_str).collect();
            rows.push([
                engine.dataset(name),
                size.to_string(),
                dataset
                    .space
                    .get("logicalreferenced")
                    .cloned()
                    .unwrap_or_default(),
                export::state(&dataset),
                snapshots.join(","),
            ]);
        }
    }
    print(&table(
        ["VOLUME", "BYTES", "DATA", "STATE", "SNAPSHOTS"],
        rows,
    ))
}

/// One export, with what it must remove however it ends.
struct Export<'a> {
    engine: &'a Engine,
    request: &'a Request,
    options: &'a Options,
    snapshot: Option<String>,
    partial: Option<PathBuf>,
    extraction: Option<Extraction>,
}

impl Export<'_> {
    async fn run(&mut self) -> Result<()> {
        let Options {
            output,
            files,
            overwrite,
            ..
        } = self.options;
        let source = self.freeze().await?;
        let size = self.engine.size_of(&source).await?;
        if let Some(folder) = files {
            self.extraction = Some(Extraction::prepare(folder, *overwrite).await?);
        }
        let destination = match &self.extraction {
            Some(extraction) => Destination::open(&extraction.image(), size, true).await?,
            None => Destination::open(output, size, *overwrite).await?,
        };
        self.partial = destination.partial();
        let is_standard_output = matches!(destination, Destination::StandardOutput);

        eprintln!("reading {}", self.engine.dataset(&source));
        let checksum = self.write_image(&source, size, destination).await?;
        self.partial = None;

        // A checksum is printed as sha256sum prints it.
        if let Some(extraction) = &self.extraction {
            print(&format!(
                "copied and compared {} files and folders",
                extraction.run().await?
            ))
        } else if is_standard_output {
            eprintln!("{checksum}  -");
            Ok(())
        } else {
            print(&format!("{checksum}  {}", output.display()))
        }
    }

    /// The name of a dataset that holds the requested data and cannot change.
    async fn freeze(&mut self) -> Result<String> {
        let source = self.source().await?;
        let volume = match &source {
            Source::Volume(volume) if !self.engine.is_imported_read_only().await? => volume,
            Source::Volume(frozen) | Source::Snapshot(frozen) => return Ok(frozen.clone()),
        };
        let snapshot = format!(
            "{volume}@{INTERNAL_SNAPSHOT}-export-{}",
            Timestamp::now().as_microsecond()
        );
        self.snapshot = Some(snapshot.clone());
        self.engine.snapshot(&snapshot).await?;
        // The replica may have lost its target since it was listed.
        ensure!(
            self.source().await? == source,
            "the replica has changed its state; try again"
        );
        Ok(snapshot)
    }

    async fn source(&self) -> Result<Source> {
        let inventory = self.engine.inventory().await?;
        export::source(
            self.request,
            &inventory,
            self.options.force,
            self.options.from,
        )
        .map_err(anyhow::Error::msg)
    }

    /// Returns the image's checksum.
    async fn write_image(
        &self,
        source: &str,
        size: u64,
        destination: Destination,
    ) -> Result<String> {
        let (zfs, stream) = self.engine.send(source, None)?;
        let stream = File::from(stream.into_owned_fd()?);
        // Unlike a blocking task, a thread that is stuck in a write does not keep the process alive.
        let (sender, copied) = oneshot::channel();
        std::thread::spawn(move || sender.send(copy(stream, size, destination)));
        let copied = copied.await?;
        match (copied, zfs.finish().await) {
            (Err(error), Err(refusal)) => Err(anyhow!("{error:#}; {refusal}")),
            (copied, _) => copied,
        }
    }

    async fn clean_up(&self) -> Result<()> {
        if let Some(partial) = &self.partial {
            let _ = std::fs::remove_file(partial);
        }
        if let Some(snapshot) = &self.snapshot {
            // The snapshot is busy until the engine has noticed the end of its stream.
            let pauses = ConstantBuilder::new()
                .with_delay(Duration::from_millis(500))
                .with_max_times(10);
            let destroy = (|| self.engine.destroy_snapshot(snapshot)).retry(pauses);
            if let Err(error) = destroy.when(|error| error.message.contains("busy")).await {
                eprintln!(
                    "warning: {snapshot} may stay until the volume's target next connects: {error}"
                );
            }
        }
        match &self.extraction {
            Some(extraction) => extraction.clean_up().await,
            None => Ok(()),
        }
    }
}

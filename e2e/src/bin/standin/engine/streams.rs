//! The stand-in's `zfs send` and `zfs recv`. A stream has the real one's records, without their
//! checksums. Other calls go on while it flows.

use std::io::{BufWriter, Read, Write, stdin, stdout};

use anyhow::{Context, Result, bail, ensure};

use super::{
    data,
    state::{Engine, Properties},
};

const BEGIN: u64 = 0;
const WRITE: u64 = 3;
const END: u64 = 5;
const MAGIC: u64 = 0x0002_F5BA_CBAC;
/// The objects with a volume's data, and with its size.
const DATA: u64 = 1;
const SIZE: u64 = 2;
/// Where a BEGIN record has the snapshot's name.
const NAME_AT: usize = 56;

struct Record([u8; 312]);

impl Record {
    /// A record that begins with these numbers.
    fn new(numbers: &[u64]) -> Self {
        let mut record = Self([0; 312]);
        for (place, number) in record.0.chunks_mut(8).zip(numbers) {
            place.copy_from_slice(&number.to_ne_bytes());
        }
        record
    }

    fn read() -> std::io::Result<Self> {
        let mut record = Self::new(&[]);
        stdin().read_exact(&mut record.0).map(|()| record)
    }

    fn number(&self, index: usize) -> u64 {
        u64::from_ne_bytes(std::array::from_fn(|byte| self.0[index * 8 + byte]))
    }
}

fn guid(dataset: &Properties) -> u64 {
    dataset
        .get("guid")
        .and_then(|guid| guid.parse().ok())
        .unwrap_or(0)
}

pub fn send(name: &str, base: Option<&str>) -> Result<()> {
    let (source, base) = Engine::with(|engine| {
        ensure!(
            name.contains('@') || engine.is_read_only,
            "the stand-in sends a volume only from a read-only pool"
        );
        let base = base.map(|base| engine.get(base).cloned()).transpose()?;
        Ok((engine.get(name)?.clone(), base.unwrap_or_default()))
    })?;
    let mut output = BufWriter::new(stdout().lock());
    let mut begin = Record::new(&[BEGIN, MAGIC, 1, 0, 0, guid(&source), guid(&base)]);
    begin.0[NAME_AT..NAME_AT + name.len()].copy_from_slice(name.as_bytes());
    output.write_all(&begin.0)?;

    let mut write = |object, offset, bytes: &[u8]| {
        output.write_all(&Record::new(&[WRITE, object, 0, offset, bytes.len() as u64]).0)?;
        anyhow::Ok(output.write_all(bytes)?)
    };
    data::for_each_block(&source, |offset, block| {
        if data::has(&base, offset, block) {
            Ok(())
        } else {
            write(DATA, offset, block)
        }
    })?;
    write(SIZE, 0, source["volsize"].as_bytes())?;
    output.write_all(&Record::new(&[END]).0)?;
    Ok(output.flush()?)
}

pub fn receive(volume: &str) -> Result<()> {
    let begin = Record::read()
        .ok()
        .context("cannot receive: failed to read from stream")?;
    ensure!(
        begin.number(1) == MAGIC,
        "cannot receive: invalid stream (bad magic number)"
    );
    let name = str::from_utf8(&begin.0[NAME_AT..])?.trim_end_matches('\0');
    let snapshot = format!(
        "{volume}@{}",
        name.split_once('@').context("no snapshot")?.1
    );
    let (new_guid, base_guid) = (begin.number(5), begin.number(6));

    let mut contents = Engine::with(|engine| {
        let prefix = format!("{volume}@");
        let mut snapshots = engine
            .datasets
            .iter()
            .filter(|(name, _)| name.starts_with(&prefix));
        if base_guid == 0 {
            ensure!(
                snapshots.next().is_none(),
                "cannot receive new filesystem stream: destination has snapshots"
            );
            return Ok(Properties::new());
        }
        match snapshots.find(|(_, snapshot)| guid(snapshot) == base_guid) {
            Some((_, base)) => data::copy_of(base),
            None => bail!(
                "cannot receive incremental stream: most recent snapshot of {volume} does not match incremental source"
            ),
        }
    })?;
    read_writes(&mut contents)
        .ok()
        .context("cannot receive stream: checksum mismatch or incomplete stream")?;

    Engine::with(|engine| {
        if engine
            .get(&snapshot)
            .is_ok_and(|present| guid(present) == new_guid)
        {
            return Ok(());
        }
        data::replace(engine.get(volume)?, contents);
        engine.snapshot(&snapshot, new_guid)
    })
}

fn read_writes(contents: &mut Properties) -> Result<()> {
    loop {
        let record = Record::read()?;
        if record.number(0) == END {
            return Ok(());
        }
        let mut payload = vec![0; record.number(4).try_into()?];
        stdin().read_exact(&mut payload)?;
        match record.number(1) {
            DATA => data::write(contents, record.number(3), &payload)?,
            _ => drop(contents.insert("volsize".into(), String::from_utf8(payload)?)),
        }
    }
}

//! The contents of the stand-in's volumes and snapshots. Each has a sparse file, once it has any.

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::Result;
use rustix::fs::{SeekFrom, seek};

use super::state::{Properties, file};

/// The property with the path of a dataset's file.
const DATA: &str = "standin:data";
pub const BLOCK_SIZE: usize = 4096;

pub fn write(dataset: &mut Properties, offset: u64, bytes: &[u8]) -> Result<()> {
    let new_path = || {
        file(&format!("data-{}", fastrand::u64(..)))
            .display()
            .to_string()
    };
    let path = dataset.entry(DATA.into()).or_insert_with(new_path);
    let data = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    Ok(data.write_all_at(bytes, offset)?)
}

/// The size and the contents of `dataset`, as the properties of another.
pub fn copy_of(dataset: &Properties) -> Result<Properties> {
    let mut copy = Properties::from([("volsize".into(), dataset["volsize"].clone())]);
    for_each_block(dataset, |offset, block| write(&mut copy, offset, block))?;
    Ok(copy)
}

/// Gives `take` each block that has been written, in ascending order.
pub fn for_each_block(
    dataset: &Properties,
    mut take: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let Some(data) = dataset.get(DATA).map(File::open).transpose()? else {
        return Ok(());
    };
    let mut block = [0; BLOCK_SIZE];
    let mut next = 0;
    while let Ok(offset) = seek(&data, SeekFrom::Data(next)) {
        data.read_exact_at(&mut block, offset)?;
        take(offset, &block)?;
        next = offset + BLOCK_SIZE as u64;
    }
    Ok(())
}

/// Whether `dataset` has `block` at `offset`.
pub fn has(dataset: &Properties, offset: u64, block: &[u8]) -> bool {
    let mut present = [0; BLOCK_SIZE];
    let read = |path| File::open(path)?.read_exact_at(&mut present, offset);
    dataset.get(DATA).map(read).is_some_and(|read| read.is_ok()) && present == block
}

/// Gives `volume` the size and the contents of `source`.
pub fn replace(volume: &mut Properties, source: Properties) {
    volume.remove(DATA);
    volume.extend(source);
}

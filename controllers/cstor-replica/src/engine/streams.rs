//! The calls that move a volume's data. They have no deadline, since a volume can have any size.

use std::process::Stdio;

use quintet::outcome::Result;
use tokio::process::{ChildStdin, ChildStdout};

use super::{
    Engine,
    call::{Running, failure},
};
use crate::model::Name;

impl Engine {
    /// Starts to send `source`: whole, or what has changed since the snapshot `base`. Both are
    /// names below the pool.
    pub fn send(&self, source: &str, base: Option<&str>) -> Result<(Running, ChildStdout)> {
        let (source, base) = (self.dataset(source), base.map(|base| self.dataset(base)));
        let mut arguments = vec!["send"];
        arguments.extend(base.iter().flat_map(|base| ["-i", base]));
        arguments.push(&source);
        let mut running = Running::start("zfs", &arguments, Stdio::null())?;
        let stream = running.child.stdout.take();
        Ok((
            running,
            stream.ok_or_else(|| failure("zfs send has no output".into()))?,
        ))
    }

    /// Starts to overwrite `volume` with a stream. zfs applies a stream whole or not at all.
    pub fn receive(&self, volume: &Name) -> Result<(Running, ChildStdin)> {
        let mut running = Running::start(
            "zfs",
            &["recv", "-F", &self.dataset(volume)],
            Stdio::piped(),
        )?;
        let stream = running.child.stdin.take();
        Ok((
            running,
            stream.ok_or_else(|| failure("zfs recv has no input".into()))?,
        ))
    }
}

//! For commands that read the cluster once and print.

use std::{
    io::{ErrorKind, Write},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{Key, Next, Result, parse_name};

const LIST_LIMIT: Duration = Duration::from_mins(2);

/// Parses `namespace/name`.
pub fn parse_key(text: &str) -> Result<Key, &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("must be <namespace>/<name>")?;
    Some(Key::new(parse_name(namespace)?, name)).filter(Key::is_possible).ok_or("no object can have that name")
}

/// Waits for `read` to get past the first lists of its caches. Any other failure is final.
pub async fn once_listed<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + LIST_LIMIT;
    loop {
        match read() {
            Err(error) if error.next == Next::Reread && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

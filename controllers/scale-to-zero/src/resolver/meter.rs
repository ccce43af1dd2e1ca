//! Charges a service for what a client has sent and no pod has taken yet: unfinished headers, and
//! the requests that are held.

use std::{io, sync::Arc};

use parking_lot::Mutex;

use super::quota::{Place, Share};

/// The unit of the quota. A connection's first page is free, so ordinary requests never need any.
pub const PAGE: usize = 16 << 10;

pub struct Meter {
    pages: Arc<Share>,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    bytes: usize,
    paid: Vec<Place>,
    flows: usize,
}

/// While one exists, what is read goes on to a pod.
pub struct Flow(Arc<Meter>);

impl Meter {
    pub fn new(pages: Arc<Share>) -> Arc<Self> {
        Arc::new(Self { pages, reading: Mutex::default() })
    }

    pub fn count(&self, bytes: usize) -> io::Result<()> {
        let mut reading = self.reading.lock();
        reading.bytes += if reading.flows == 0 { bytes } else { 0 };
        while reading.paid.len() < reading.bytes / PAGE {
            reading.paid.push(self.pages.take(usize::MAX).ok_or(io::ErrorKind::OutOfMemory)?);
        }
        Ok(())
    }

    /// Also gives back what has been charged.
    pub fn flow(self: &Arc<Self>) -> Flow {
        let mut reading = self.reading.lock();
        *reading = Reading { flows: reading.flows + 1, ..Reading::default() };
        Flow(self.clone())
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.0.reading.lock().flows -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::{super::quota::Quota, *};

    #[test]
    fn only_what_waits_beyond_the_first_page_is_charged() {
        let quota = Quota::new(4);
        let meter = Meter::new(quota.share());
        meter.count(PAGE * 3 - 1).unwrap();
        assert_eq!(quota.used(), 2);
        let flow = meter.flow();
        meter.count(PAGE * 100).unwrap();
        assert_eq!(quota.used(), 0);
        drop(flow);
        assert!(meter.count(PAGE * 3).is_err());
    }
}

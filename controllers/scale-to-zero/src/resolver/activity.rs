//! Counts held and open requests for each service.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::Key;
use tokio::sync::Notify;

use crate::report::Usage;

#[derive(Default)]
pub struct Activity {
    services: Mutex<HashMap<Key, Tally>>,
    /// Notified when a report would read differently.
    pub changed: Notify,
}

#[derive(Default)]
struct Tally {
    ports: Vec<u16>,
    open: usize,
    last_request: Option<Timestamp>,
}

impl Activity {
    /// Counts a request until the visit is dropped.
    pub fn visit(self: &Arc<Self>, service: &Key) -> Visit {
        let mut services = self.services.lock();
        let tally = services.entry(service.clone()).or_default();
        tally.open += 1;
        if tally.open == 1 {
            self.changed.notify_one();
        }
        Visit { activity: self.clone(), service: service.clone() }
    }

    pub fn set_listening<'a>(&self, ports: impl Iterator<Item = (&'a Key, u16)>) {
        let mut services = self.services.lock();
        services.values_mut().for_each(|tally| tally.ports.clear());
        for (service, port) in ports {
            services.entry(service.clone()).or_default().ports.push(port);
        }
        services.retain(|_, tally| tally.open > 0 || !tally.ports.is_empty());
        self.changed.notify_one();
    }

    pub fn usage(&self) -> BTreeMap<Key, Usage> {
        let usage = |tally: &Tally| Usage {
            ports: tally.ports.clone(),
            busy: tally.open > 0,
            last_request: tally.last_request,
        };
        self.services.lock().iter().map(|(service, tally)| (service.clone(), usage(tally))).collect()
    }
}

pub struct Visit {
    activity: Arc<Activity>,
    service: Key,
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Some(tally) = self.activity.services.lock().get_mut(&self.service) {
            tally.open -= 1;
            if tally.open == 0 {
                tally.last_request = Some(Timestamp::now());
                self.activity.changed.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_busy_until_its_last_request_ends_even_without_a_route() {
        let (activity, web) = (Arc::new(Activity::default()), Key::from("shop/web"));
        let (first, second) = (activity.visit(&web), activity.visit(&web));
        drop(first);
        activity.set_listening(std::iter::empty());
        assert_eq!(activity.usage()[&web], Usage { busy: true, ..Usage::default() });
        drop(second);
        assert!(!activity.usage()[&web].busy && activity.usage()[&web].last_request.is_some());
    }
}

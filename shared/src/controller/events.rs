//! Kubernetes Events. A task of their own aggregates and writes them, so no reconcile waits for one.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use serde::de::IgnoredAny;
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use crate::{
    client::Cluster,
    meta::{Key, Owner, json, kinds::EVENT},
    outcome::{AnyReason, Error, Next, Result, truncate},
    telemetry::METRICS,
};

/// How many occurrences may wait for the writer.
const BACKLOG: usize = 1024;
const MAX_SERIES: usize = 4096;
const MESSAGE_LIMIT: usize = 1024;
/// How many bytes of an Event's name come from the name of its object.
const NAME_LIMIT: usize = 200;
/// Repeats are counted at once, but written no more often than this.
const UPDATE_PERIOD: Duration = Duration::from_secs(5);
/// After this long without a repeat, the same reason starts a new Event.
const SERIES_GAP: Duration = Duration::from_mins(10);

/// Records Events. It never waits: when the backlog is full, an Event is dropped and counted.
#[derive(Clone)]
pub struct Events(mpsc::Sender<(SeriesKey, String)>);

/// Occurrences with the same key share one Event, which holds their count and the latest message.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SeriesKey {
    object: Owner,
    /// `Normal` or `Warning`.
    event_type: &'static str,
    reason: AnyReason,
}

impl Events {
    /// Returns the recorder and its writer, which runs until `stop` and then writes what is left.
    pub(crate) fn new(
        cluster: Cluster,
        component: &'static str,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let writer = Writer {
            cluster,
            component,
            series: HashMap::new(),
        };
        (Self(sender), writer.run(receiver, stop))
    }

    /// Records an Event of type `Normal` on `object`.
    pub fn normal(&self, object: &Owner, reason: impl Into<AnyReason>, message: &str) {
        self.record(object, "Normal", reason.into(), message);
    }

    /// Records an Event of type `Warning` on `object`.
    pub fn warning(&self, object: &Owner, reason: impl Into<AnyReason>, message: &str) {
        self.record(object, "Warning", reason.into(), message);
    }

    /// Records why a reconcile failed, unless it only acted on a stale read.
    pub fn failure(&self, object: &Owner, error: &Error) {
        if error.next != Next::Requeue {
            self.warning(object, error.reason, &error.message);
        }
    }

    fn record(&self, object: &Owner, event_type: &'static str, reason: AnyReason, message: &str) {
        let key = SeriesKey {
            object: object.unpaused(),
            event_type,
            reason,
        };
        let message = truncate(message, MESSAGE_LIMIT).to_owned();
        if self.0.try_send((key, message)).is_err() {
            METRICS.dropped_events.inc();
        }
    }
}

/// The task that writes Events.
struct Writer {
    cluster: Cluster,
    component: &'static str,
    series: HashMap<SeriesKey, Series>,
}

impl Writer {
    async fn run(
        mut self,
        mut occurrences: mpsc::Receiver<(SeriesKey, String)>,
        stop: CancellationToken,
    ) {
        let mut updates = tokio::time::interval(UPDATE_PERIOD);
        updates.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = updates.tick() => self.write_repeats().await,
                Some((key, message)) = occurrences.recv() => self.add(key, message).await,
                () = stop.cancelled() => return self.write_repeats().await,
            }
        }
    }

    /// Writes a first occurrence at once, and only counts a repeat.
    async fn add(&mut self, key: SeriesKey, message: String) {
        if let Some(series) = self.series.get_mut(&key) {
            series.repeat(message);
            return;
        }
        let mut series = Series::new(&key.object.key, message);
        series.write(&self.cluster, self.component, &key).await;
        if self.series.len() < MAX_SERIES {
            self.series.insert(key, series);
        }
    }

    async fn write_repeats(&mut self) {
        for (key, series) in &mut self.series {
            if series.count != series.written_count {
                series.write(&self.cluster, self.component, key).await;
            }
        }
        self.series
            .retain(|_, series| series.last_repeated.elapsed() < SERIES_GAP);
    }
}

/// The occurrences that one Event stands for.
struct Series {
    /// The Event's own namespace and name.
    event: Key,
    message: String,
    count: i32,
    written_count: i32,
    first: Timestamp,
    last: Timestamp,
    /// `last`, by the monotonic clock.
    last_repeated: Instant,
}

impl Series {
    fn new(object: &Key, message: String) -> Self {
        let now = Timestamp::now();
        let namespace = if object.namespace.is_empty() {
            "default"
        } else {
            &object.namespace
        };
        let stem = truncate(&object.name, NAME_LIMIT).trim_end_matches(['.', '-']);
        Self {
            event: Key::new(namespace, format!("{stem}.{:x}", now.as_nanosecond())),
            message,
            count: 1,
            written_count: 0,
            first: now,
            last: now,
            last_repeated: Instant::now(),
        }
    }

    fn repeat(&mut self, message: String) {
        self.count = self.count.saturating_add(1);
        self.message = message;
        self.last = Timestamp::now();
        self.last_repeated = Instant::now();
    }

    /// Writes the Event. A write that fails is logged and counted, and is not tried again.
    async fn write(&mut self, cluster: &Cluster, component: &str, key: &SeriesKey) {
        let event = Box::new(self.to_event(component, key));
        if let Err(error) = self.try_write(cluster, &event).await {
            METRICS.dropped_events.inc();
            tracing::warn!("{error}");
        }
        self.written_count = self.count;
    }

    async fn try_write(&self, cluster: &Cluster, event: &Event) -> Result<()> {
        if self.written_count > 0 {
            match cluster
                .merge(EVENT, &self.event, &json::encode(event)?)
                .await
            {
                Ok(_) => return Ok(()),
                // The Event has expired, as it does after an hour, and is created again.
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        cluster
            .create::<IgnoredAny>(EVENT, &self.event, event)
            .await?;
        Ok(())
    }

    fn to_event(&self, component: &str, key: &SeriesKey) -> Event {
        let object = &key.object;
        Event {
            metadata: ObjectMeta {
                name: Some(self.event.name.clone()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(object.kind.api_version.into()),
                kind: Some(object.kind.name.into()),
                namespace: Some(object.key.namespace.clone()),
                name: Some(object.key.name.clone()),
                uid: Some(object.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(key.event_type.into()),
            reason: Some(key.reason.to_string()),
            message: Some(self.message.clone()),
            count: Some(self.count),
            first_timestamp: Some(Time(self.first)),
            last_timestamp: Some(Time(self.last)),
            source: Some(EventSource {
                component: Some(component.into()),
                host: None,
            }),
            reporting_component: Some(component.into()),
            ..Event::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{meta::Meta, outcome::CommonReason};

    #[test]
    fn a_full_backlog_drops_and_counts_instead_of_waiting() {
        let (sender, _stuck_writer) = mpsc::channel(2);
        let object = Meta::default().owner(EVENT);
        for _ in 0..5 {
            Events(sender.clone()).normal(&object, CommonReason::NothingToDo, "");
        }
        assert_eq!(METRICS.dropped_events.get(), 3);
    }
}

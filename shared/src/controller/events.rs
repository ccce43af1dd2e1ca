//! Kubernetes Events, aggregated and written apart from the passes that raise them.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    client::Cluster,
    meta::{Key, Owner, kinds::EVENT},
    outcome::{Error, Result, truncate},
    telemetry::metrics::METRICS,
};

const BACKLOG: usize = 1024;
const MAX_SERIES: usize = 4096;
const MESSAGE_LIMIT: usize = 1024;
/// Repeats are counted at once, but written no more often than this.
const UPDATE_PERIOD: Duration = Duration::from_secs(5);
/// After this much silence, a reason starts a new Event.
const SERIES_GAP: Duration = Duration::from_mins(10);

/// Records Events. It never waits: when the backlog is full, an Event is dropped and counted.
#[derive(Clone)]
pub struct Events(mpsc::Sender<(Topic, String)>);

/// Notes with one topic share one Event, which holds their count and the latest message.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Topic {
    about: Owner,
    severity: &'static str,
    reason: &'static str,
}

impl Events {
    /// The writer runs until `stop`, and then writes what is left.
    pub(crate) fn new(
        cluster: Cluster,
        component: &'static str,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (
            Self(sender),
            Writer {
                cluster,
                component,
                series: HashMap::new(),
            }
            .run(receiver, stop),
        )
    }

    pub fn normal(&self, about: &Owner, reason: &'static str, message: &str) {
        self.record(about, "Normal", reason, message);
    }

    pub fn warning(&self, about: &Owner, reason: &'static str, message: &str) {
        self.record(about, "Warning", reason, message);
    }

    /// Reports why a pass failed, unless it merely read something old.
    pub fn failure(&self, about: &Owner, error: &Error) {
        if error.next != crate::outcome::Next::Requeue {
            self.warning(about, error.reason, &error.message);
        }
    }

    fn record(&self, about: &Owner, severity: &'static str, reason: &'static str, message: &str) {
        let topic = Topic {
            about: about.unpaused(),
            severity,
            reason,
        };
        if self
            .0
            .try_send((topic, truncate(message, MESSAGE_LIMIT).into()))
            .is_err()
        {
            METRICS.dropped_events.inc();
        }
    }
}

struct Series {
    event: Key,
    message: String,
    count: i32,
    written_count: i32,
    first: Timestamp,
    last: Timestamp,
    heard: Instant,
}

struct Writer {
    cluster: Cluster,
    component: &'static str,
    series: HashMap<Topic, Series>,
}

impl Writer {
    async fn run(mut self, mut notes: mpsc::Receiver<(Topic, String)>, stop: CancellationToken) {
        let mut updates = tokio::time::interval(UPDATE_PERIOD);
        updates.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = updates.tick() => self.write_repeats().await,
                Some((topic, message)) = notes.recv() => self.note(topic, message).await,
                () = stop.cancelled() => return self.write_repeats().await,
            }
        }
    }

    async fn note(&mut self, topic: Topic, message: String) {
        let (now, heard) = (Timestamp::now(), Instant::now());
        if let Some(series) = self.series.get_mut(&topic) {
            series.count = series.count.saturating_add(1);
            series.message = message;
            series.last = now;
            series.heard = heard;
            return;
        }
        let about = &topic.about.key;
        let event = Key::new(
            if about.namespace.is_empty() {
                "default"
            } else {
                &about.namespace
            },
            format!(
                "{}.{:x}",
                truncate(&about.name, 200).trim_end_matches(['.', '-']),
                now.as_nanosecond()
            ),
        );
        let mut series = Series {
            event,
            message,
            count: 1,
            written_count: 0,
            first: now,
            last: now,
            heard,
        };
        series.write(&self.cluster, self.component, &topic).await;
        if self.series.len() < MAX_SERIES {
            self.series.insert(topic, series);
        }
    }

    async fn write_repeats(&mut self) {
        for (topic, series) in self
            .series
            .iter_mut()
            .filter(|(_, series)| series.count != series.written_count)
        {
            series.write(&self.cluster, self.component, topic).await;
        }
        self.series
            .retain(|_, series| series.heard.elapsed() < SERIES_GAP);
    }
}

impl Series {
    async fn write(&mut self, cluster: &Cluster, component: &str, topic: &Topic) {
        if let Err(error) = self.try_write(cluster, component, topic).await {
            METRICS.dropped_events.inc();
            tracing::warn!("{error}");
        }
        self.written_count = self.count;
    }

    async fn try_write(&self, cluster: &Cluster, component: &str, topic: &Topic) -> Result<()> {
        let Owner { kind, key, uid, .. } = &topic.about;
        let event = json!({
            "metadata": {"name": self.event.name},
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.name,
                "namespace": key.namespace, "name": key.name, "uid": uid,
            },
            "type": topic.severity, "reason": topic.reason, "message": self.message,
            "count": self.count, "firstTimestamp": Time(self.first), "lastTimestamp": Time(self.last),
            "source": {"component": component}, "reportingComponent": component,
        });
        if self.written_count > 0 {
            match cluster.merge(EVENT, &self.event, &event).await {
                // Events expire after an hour.
                Err(error) if error.is_not_found() => {}
                result => return result.map(drop),
            }
        }
        cluster
            .create(EVENT, &self.event, &event)
            .await
            .map(|IgnoredAny| ())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_drops_and_counts_instead_of_waiting() {
        let (sender, _stuck_writer) = mpsc::channel(2);
        let about = crate::meta::Meta::default().owner(EVENT);
        for _ in 0..5 {
            Events(sender.clone()).normal(&about, "Test", "");
        }
        assert_eq!(METRICS.dropped_events.get(), 3);
    }
}

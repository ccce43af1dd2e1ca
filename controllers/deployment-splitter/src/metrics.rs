//! The metrics of splits and members. They are read from the cached statuses at each scrape, so they
//! take no memory between scrapes, and every replica of the controller reports the same.

use prometheus_client::metrics::gauge::ConstGauge;
use quintet::{
    cache::{Cache, Projection},
    controller::conditions::{self, Condition},
    meta::Key,
    outcome::ReasonEnum,
    telemetry::{LabelSet, register_computed},
};

use crate::api::{
    Reason,
    split::{self, CachedSplit, Placement},
    target::{self, CREDENTIAL_VALID, CachedTarget, DRAINED, PERMITTED},
};

/// Adds the metrics of `splits` to `/metrics`.
pub fn register_splits(splits: &Cache<CachedSplit>) {
    let gauge = |name, help, value: fn(&split::Status) -> Option<i64>| {
        register(name, help, splits, move |key, split| {
            Vec::from_iter(value(&split.status).map(|value| (split_labels(key), value)))
        });
    };
    gauge(
        "quintet_split_ready",
        "1 while the split is Ready",
        |status| truth(&status.conditions, "Ready"),
    );
    gauge(
        "quintet_split_stalled",
        "1 while the split is Stalled",
        |status| Some(truth(&status.conditions, "Stalled").unwrap_or(0)),
    );
    gauge(
        "quintet_split_blocked",
        "1 while the split is neither Ready, progressing nor Stalled",
        |status| {
            let reconciling = conditions::find(&status.conditions, "Reconciling");
            Some(
                reconciling
                    .is_some_and(|found| found.reason != Reason::Progressing.name())
                    .into(),
            )
        },
    );
    gauge(
        "quintet_split_desired_replicas",
        "The sum of the members' shares",
        |status| status.desired_replicas.map(Into::into),
    );
    gauge(
        "quintet_split_available_replicas",
        "The available pods in all members",
        |status| status.available_replicas.map(Into::into),
    );
    gauge(
        "quintet_split_missing_metrics",
        "1 while spec.autoscaling lacks metrics",
        |status| {
            let autoscaling = status.autoscaling.as_ref();
            let missing = autoscaling.and_then(|state| state.missing_metrics.as_ref());
            Some(missing.is_some().into())
        },
    );

    let by_member = |name, help, value: fn(&Placement) -> i32| {
        register(name, help, splits, move |key, split| {
            let series = split.status.placements.iter().map(|placement| {
                let mut labels = split_labels(key);
                labels.push(("member", placement.target.clone()));
                (labels, value(placement).into())
            });
            series.collect()
        });
    };
    by_member(
        "quintet_split_member_share",
        "The member's share of the split",
        |placement| placement.share.unwrap_or(placement.replicas),
    );
    by_member(
        "quintet_split_member_ready_replicas",
        "The split's ready pods in the member",
        |placement| placement.ready_replicas,
    );
}

/// Adds the metrics of the members, which are `targets`, to `/metrics`.
pub fn register_members(targets: &Cache<CachedTarget>) {
    let gauge = |name, help, value: fn(&target::Status) -> Option<i64>| {
        register(name, help, targets, move |key, target| {
            let labels = vec![("member", key.name.clone())];
            Vec::from_iter(value(&target.status).map(|value| (labels, value)))
        });
    };
    gauge(
        "quintet_member_ready",
        "1 while the SyncTarget is Ready",
        |status| truth(&status.conditions, "Ready"),
    );
    gauge(
        "quintet_member_permitted",
        "0 while rights are missing in the member",
        |status| truth(&status.conditions, PERMITTED),
    );
    gauge(
        "quintet_member_drained",
        "0 during a drain, and 1 after it",
        |status| truth(&status.conditions, DRAINED),
    );
    gauge(
        "quintet_member_credential_valid",
        "0 if the credential is about to end",
        |status| truth(&status.conditions, CREDENTIAL_VALID),
    );
    gauge(
        "quintet_member_credential_expiry_timestamp_seconds",
        "When the credential ends",
        |status| Some(status.credential_expiry.as_ref()?.0.as_second()),
    );
}

fn split_labels(key: &Key) -> LabelSet {
    vec![
        ("namespace", key.namespace.clone()),
        ("split", key.name.clone()),
    ]
}

/// 1 or 0 for the condition `name`, or `None` if it is absent or unknown.
fn truth(conditions: &[Condition], name: &str) -> Option<i64> {
    match conditions::find(conditions, name)?.status.as_str() {
        "True" => Some(1),
        "False" => Some(0),
        _ => None,
    }
}

fn register<T: Projection>(
    name: &str,
    help: &str,
    cache: &Cache<T>,
    series_of: impl Fn(&Key, &T) -> Vec<(LabelSet, i64)> + Send + Sync + 'static,
) {
    let cache = cache.clone();
    register_computed(name, help, move || {
        let objects = cache.list(None).unwrap_or_default();
        objects
            .iter()
            .flat_map(|(key, object)| series_of(key, object))
            .map(|(labels, value)| (labels, ConstGauge::new(value)))
            .collect()
    });
}

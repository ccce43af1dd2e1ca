//! What the pool's status says, and whether the pool takes writes. Both follow OpenEBS's sidecar.
//!
//! OpenEBS's provisioners put no new replica on a pool that is offline or read-only.

use jiff::Timestamp;
use quintet::outcome::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Phase, PoolApi, Status},
    model::{Inventory, PoolObject, PoolState, parse_size},
};

/// The `roThresholdLimit` of an instance that gives none, and of any pool whose value is invalid.
pub const DEFAULT_THRESHOLD: u64 = 85;
/// The threshold at which a pool never turns read-only.
const NEVER: u64 = 100;

/// How many percent full the pool is when it turns read-only.
pub fn threshold(api: PoolApi, given: &Value) -> Result<u64> {
    match (api, given.as_u64()) {
        (PoolApi::Instance, None) if given.is_null() => Ok(DEFAULT_THRESHOLD),
        (PoolApi::Legacy, None) if given.is_null() => Ok(NEVER),
        (PoolApi::Legacy, Some(0)) => Ok(NEVER),
        (_, Some(percent @ 0..=100)) => Ok(percent),
        _ => Err(Error::invalid_spec(format!(
            "roThresholdLimit must be from 0 to 100; using {DEFAULT_THRESHOLD}"
        ))),
    }
}

/// Whether the pool is to be read-only. A pool whose size is unknown stays as it is.
pub fn is_too_full(api: PoolApi, threshold: u64, pool: &PoolState) -> bool {
    let (used, total) = match api {
        PoolApi::Instance => (pool.used, pool.used.saturating_add(pool.available)),
        PoolApi::Legacy => (
            parse_size(&pool.allocated).unwrap_or(0),
            parse_size(&pool.size).unwrap_or(0),
        ),
    };
    match (u128::from(used) * 100).checked_div(total.into()) {
        Some(percent) => threshold != NEVER && percent >= threshold.into(),
        None => pool.is_read_only,
    }
}

/// The status of a pool that is imported.
pub fn serving(
    api: PoolApi,
    object: &PoolObject,
    pool: &PoolState,
    volumes: &Inventory,
    now: Timestamp,
) -> Value {
    let mut status = status_of(object);
    status["readOnly"] = pool.is_read_only.into();
    match api {
        PoolApi::Instance => {
            let volumes = volumes.values().filter(|volume| volume.size.is_some());
            let activities = volumes
                .clone()
                .filter_map(|volume| volume.activity.as_ref());
            status["phase"] = pool.health.as_str().into();
            status["provisionedReplicas"] = volumes.count().into();
            status["healthyReplicas"] = activities
                .filter(|activity| activity.status == "Healthy")
                .count()
                .into();
            status["capacity"] = json!({
                "used": quantity(pool.used),
                "free": quantity(pool.available),
                "total": quantity(pool.used.saturating_add(pool.available)),
                "zfs": {"logicalUsed": quantity(pool.logical_used)},
            });
        }
        PoolApi::Legacy => {
            let phase = match pool.health.as_str() {
                "ONLINE" => Phase::Healthy,
                "DEGRADED" | "REMOVED" => Phase::Degraded,
                "OFFLINE" | "FAULTED" => Phase::Offline,
                _ => Phase::Error,
            };
            enter_legacy_phase(&mut status, phase, now);
            status["capacity"] =
                json!({"total": pool.size, "free": pool.free, "used": pool.allocated});
        }
    }
    status
}

/// The status of a pool that nobody can use, with its last known capacity. A pool that is yet to be
/// created keeps the phase that says so.
pub fn offline(api: PoolApi, object: &PoolObject, now: Timestamp) -> Value {
    let mut status = status_of(object);
    if object.was_never_created() {
        return object.status.clone();
    }
    match api {
        PoolApi::Instance => {
            status["phase"] = "OFFLINE".into();
            status["healthyReplicas"] = 0.into();
        }
        PoolApi::Legacy => enter_legacy_phase(&mut status, Phase::Offline, now),
    }
    status
}

fn status_of(object: &PoolObject) -> Value {
    object
        .status
        .as_object()
        .cloned()
        .unwrap_or_default()
        .into()
}

/// Sets a legacy pool's phase, which has the same timestamps as a replica's.
fn enter_legacy_phase(status: &mut Value, phase: Phase, now: Timestamp) {
    let mut stamped = Status::deserialize(&*status).unwrap_or_default();
    stamped.enter(phase, now);
    let stamped = json!(stamped);
    for field in ["phase", "lastUpdateTime", "lastTransitionTime"] {
        if !stamped[field].is_null() {
            status[field] = stamped[field].clone();
        }
    }
}

/// `bytes` as a quantity, rounded by up to a percent so that not every write changes the status. It
/// has the largest unit that fits, as it would after OpenEBS's operator has written the object back.
fn quantity(bytes: u64) -> String {
    let mut number = bytes;
    let mut unit = "";
    for larger in ["Ki", "Mi", "Gi", "Ti", "Pi"] {
        let is_exact = number > 0 && number.is_multiple_of(1024);
        if number < 100 * 1024 && !is_exact {
            break;
        }
        number /= 1024;
        unit = larger;
    }
    format!("{number}{unit}")
}

#[cfg(test)]
mod tests {
    use super::{PoolApi::*, *};
    use crate::model::{Activity, Dataset};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn object(status: &Value) -> PoolObject {
        PoolObject::deserialize(json!({"metadata": {}, "status": status})).unwrap()
    }

    fn pool(percent: u64) -> PoolState {
        PoolState {
            health: "ONLINE".into(),
            is_read_only: false,
            used: percent << 30,
            available: (100 - percent) << 30,
            logical_used: 512,
            compression: "lz4".into(),
            size: "100G".into(),
            allocated: format!("{percent}G"),
            free: format!("{}G", 100 - percent),
        }
    }

    #[test]
    fn each_api_has_its_own_default_and_its_own_meaning_of_zero() {
        for (api, given, percent, expected) in [
            (Instance, json!(null), 84, false),
            (Instance, json!(null), 85, true),
            (Instance, json!(0), 0, true),
            (Instance, json!(100), 100, false),
            (Legacy, json!(null), 99, false),
            (Legacy, json!(0), 99, false),
            (Legacy, json!(60), 59, false),
            (Legacy, json!(60), 60, true),
        ] {
            let threshold = threshold(api, &given).unwrap();
            assert_eq!(
                is_too_full(api, threshold, &pool(percent)),
                expected,
                "{api:?} {given} {percent}"
            );
        }
        for junk in [json!(-1), json!(101), json!("most")] {
            assert!(threshold(Legacy, &junk).is_err(), "{junk}");
        }
        assert!(is_too_full(
            Legacy,
            85,
            &PoolState {
                size: "-".into(),
                is_read_only: true,
                ..pool(0)
            }
        ));
    }

    #[test]
    fn an_instance_counts_its_volumes_and_keeps_its_conditions() {
        let volume = |status: &str| {
            let activity = Some(Activity {
                status: status.into(),
                ..Activity::default()
            });
            (
                status.to_owned(),
                Dataset {
                    size: Some(1),
                    activity,
                    ..Dataset::default()
                },
            )
        };
        let volumes = [
            volume("Healthy"),
            volume("Degraded"),
            ("file system".into(), Dataset::default()),
        ]
        .into();
        let before =
            object(&json!({"phase": "OFFLINE", "conditions": [{"type": "PoolExpansion"}]}));
        let mut expected = json!({
            "phase": "ONLINE", "readOnly": false, "provisionedReplicas": 2, "healthyReplicas": 1,
            "capacity": {"used": "10Gi", "free": "90Gi", "total": "100Gi", "zfs": {"logicalUsed": "512"}},
            "conditions": [{"type": "PoolExpansion"}],
        });
        assert_eq!(
            serving(Instance, &before, &pool(10), &volumes, NOW),
            expected
        );

        let stopped = offline(Instance, &object(&expected), NOW);
        expected["phase"] = "OFFLINE".into();
        expected["healthyReplicas"] = 0.into();
        assert_eq!(stopped, expected);
    }

    #[test]
    fn a_legacy_pool_has_its_own_names_for_health() {
        for (health, phase) in [
            ("ONLINE", "Healthy"),
            ("REMOVED", "Degraded"),
            ("FAULTED", "Offline"),
            ("UNAVAIL", "Error"),
        ] {
            let pool = PoolState {
                health: health.into(),
                ..pool(10)
            };
            let status = serving(
                Legacy,
                &object(&json!("junk")),
                &pool,
                &Inventory::new(),
                NOW,
            );
            assert_eq!(status["phase"], phase);
            assert_eq!(
                status["capacity"],
                json!({"total": "100G", "free": "90G", "used": "10G"})
            );
            assert_eq!(status["lastTransitionTime"], "1970-01-01T00:00:00Z");
        }
    }

    #[test]
    fn a_pool_that_was_never_created_is_not_marked_offline() {
        for status in [
            json!(null),
            json!({"phase": ""}),
            json!({"phase": "Pending"}),
            json!({"phase": "Init"}),
        ] {
            for api in [Instance, Legacy] {
                assert_eq!(offline(api, &object(&status), NOW), status);
            }
        }
    }
}

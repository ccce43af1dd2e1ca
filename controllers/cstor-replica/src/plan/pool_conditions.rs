//! The conditions of a CStorPoolInstance. All but `Stalled` are OpenEBS's, with its reasons.

use jiff::Timestamp;
use quintet::outcome::Error;
use serde_json::{Value, json};

use super::disks::{DiskChange, DiskReview, names};

/// Why the spec is not carried out. It is absent while nothing stands in the way.
const STALLED: &str = "Stalled";

/// A condition that turns true while something is going on, and false afterwards.
struct Episode {
    name: &'static str,
    reason: &'static str,
    reason_afterwards: &'static str,
}

const EXPANSION: Episode = Episode {
    name: "PoolExpansion",
    reason: "PoolExpansionInProgress",
    reason_afterwards: "PoolExpansionSuccessful",
};
const REPLACEMENT: Episode = Episode {
    name: "DiskReplacement",
    reason: "BlockDeviceReplacementInprogress",
    // The spelling is OpenEBS's.
    reason_afterwards: "BlockDeviceReplacementSucceess",
};
const DISK_UNAVAILABLE: Episode = Episode {
    name: "DiskUnavailable",
    reason: "DisksAreUnavailable",
    reason_afterwards: "DisksAreAvailable",
};
const POOL_LOST: Episode = Episode {
    name: "PoolLost",
    reason: "PoolLost",
    reason_afterwards: "PoolImported",
};

/// The conditions of an instance, while they are being changed.
pub struct Conditions {
    list: Vec<Value>,
    now: String,
}

impl Conditions {
    pub fn of(status: &Value, now: Timestamp) -> Self {
        Self {
            list: status["conditions"].as_array().cloned().unwrap_or_default(),
            now: format!("{now:.0}"),
        }
    }

    /// Whether the conditions already tell of `change`. A change waits for that, so that it is
    /// reported as ended even if the controller stops right after it.
    pub fn announce(&self, change: &DiskChange) -> bool {
        self.is_true(match change {
            DiskChange::Add(_) => &EXPANSION,
            DiskChange::Replace { .. } | DiskChange::EndReplacement(_) => &REPLACEMENT,
        })
    }

    pub fn report_disks(&mut self, review: &DiskReview) {
        self.report(
            &DISK_UNAVAILABLE,
            "the pool cannot use",
            &review.unavailable,
        );
        let Ok(change) = &review.change else {
            // An expansion that waited is no longer asked for, and has not succeeded.
            if self.is_true(&EXPANSION) {
                self.remove(EXPANSION.name);
            }
            return;
        };
        let mut incoming = review.resilvering.clone();
        match change {
            Some(DiskChange::Add(group)) => {
                self.report(&EXPANSION, "adding", &names(&group.members));
            }
            Some(DiskChange::Replace { new, .. } | DiskChange::EndReplacement(new)) => {
                incoming.push(new.name.clone());
            }
            None => self.report(&EXPANSION, "", &[]),
        }
        self.report(&REPLACEMENT, "replacing a disk with", &incoming);
    }

    /// `failure` is why the pool cannot be imported, or `None` if it is imported.
    pub fn report_import(&mut self, failure: Option<&Error>) {
        let causes = Vec::from_iter(failure.map(|error| error.message.clone()));
        self.report(&POOL_LOST, "the pool cannot be imported:", &causes);
    }

    pub fn report_obstacle(&mut self, obstacle: Option<&Error>) {
        match obstacle {
            Some(error) => self.set(STALLED, true, error.reason.name(), &error.message),
            None => self.remove(STALLED),
        }
    }

    /// Stores the conditions in `status`, with the fields that OpenEBS's schema requires of any status.
    pub fn store_in(self, status: &mut Value) {
        if !status.is_object() {
            *status = json!({});
        }
        for (field, zero) in [
            ("readOnly", json!(false)),
            ("provisionedReplicas", json!(0)),
            ("healthyReplicas", json!(0)),
        ] {
            if status[field].is_null() {
                status[field] = zero;
            }
        }
        if !self.list.is_empty() {
            status["conditions"] = self.list.into();
        } else if let Some(fields) = status.as_object_mut() {
            fields.remove("conditions");
        }
    }

    /// Makes `episode` true while there are `subjects`, and false afterwards.
    fn report(&mut self, episode: &Episode, verb: &str, subjects: &[String]) {
        if !subjects.is_empty() {
            self.set(
                episode.name,
                true,
                episode.reason,
                &format!("{verb} {}", subjects.join(", ")),
            );
        } else if self.is_true(episode) {
            self.set(episode.name, false, episode.reason_afterwards, "");
        }
    }

    fn is_true(&self, episode: &Episode) -> bool {
        self.list
            .iter()
            .any(|condition| condition["type"] == episode.name && condition["status"] == "True")
    }

    fn remove(&mut self, name: &str) {
        self.list.retain(|condition| condition["type"] != name);
    }

    fn set(&mut self, name: &str, is_true: bool, reason: &str, message: &str) {
        let mut new = json!({
            "type": name, "status": if is_true { "True" } else { "False" }, "reason": reason,
            "lastUpdateTime": self.now, "lastTransitionTime": self.now,
        });
        // OpenEBS's operator writes the object back without empty fields.
        if !message.is_empty() {
            new["message"] = message.into();
        }
        let Some(old) = self.list.iter_mut().find(|old| old["type"] == name) else {
            return self.list.push(new);
        };
        if old["status"] == new["status"] {
            new["lastTransitionTime"] = old["lastTransitionTime"].clone();
        }
        if ["status", "reason", "message"]
            .iter()
            .any(|field| old[field] != new[field])
        {
            *old = new;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(status: &Value, second: i64, unavailable: &[&str]) -> Value {
        let mut conditions = Conditions::of(status, Timestamp::from_second(second).unwrap());
        conditions.report_disks(&DiskReview {
            change: Ok(None),
            resilvering: Vec::new(),
            unavailable: unavailable.iter().map(|name| (*name).into()).collect(),
        });
        let mut status = status.clone();
        conditions.store_in(&mut status);
        status
    }

    #[test]
    fn a_condition_appears_with_its_cause_and_changes_only_with_it() {
        let sound = after(&Value::Null, 0, &[]);
        assert_eq!(
            sound,
            json!({"readOnly": false, "provisionedReplicas": 0, "healthyReplicas": 0})
        );
        let one = after(&sound, 1, &["a"]);
        assert_eq!(after(&one, 2, &["a"]), one);
        let two = &after(&one, 3, &["a", "b"])["conditions"][0];
        assert_eq!(
            [
                &two["message"],
                &two["lastTransitionTime"],
                &two["lastUpdateTime"]
            ],
            [
                "the pool cannot use a, b",
                "1970-01-01T00:00:01Z",
                "1970-01-01T00:00:03Z"
            ]
        );
        let mended = &after(&one, 4, &[])["conditions"][0];
        assert_eq!(
            [&mended["status"], &mended["reason"]],
            ["False", "DisksAreAvailable"]
        );
    }
}

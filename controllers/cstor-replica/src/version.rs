//! `versionDetails`, which OpenEBS's upgrade jobs set and then wait on.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Api;

/// Major and minor.
type Release = (u32, u32);

/// Replicas have had ids since this release.
const FIRST_WITH_IDS: Release = (1, 3);

/// Each is stored before the next is planned.
#[derive(Debug, PartialEq)]
pub enum Upgrade {
    /// A merge patch for `versionDetails`.
    Record(Value),
    /// The patch, once the replica has an id in its spec and on disk.
    RecordWithId(Value),
    Refuse(String),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VersionDetails {
    desired: Option<String>,
    status: Option<VersionStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct VersionStatus {
    current: Option<String>,
    state: Option<String>,
    reason: Option<String>,
}

impl VersionDetails {
    /// `label` is the replica's `openebs.io/version`.
    pub fn next(&self, api: &Api, label: Option<&str>, now: &str) -> Option<Upgrade> {
        let VersionStatus {
            current,
            state,
            reason,
        } = self.status.clone().unwrap_or_default();
        let current = current.unwrap_or_default();
        let desired = self.desired.as_deref().unwrap_or_default();
        if current.is_empty() && desired.is_empty() {
            let old = label.filter(|label| {
                known(api, label).is_some_and(|release| release < FIRST_WITH_IDS)
            })?;
            return Some(Upgrade::Record(
                json!({"desired": old, "status": {"current": old}}),
            ));
        }
        if current == desired {
            return None;
        }
        let status = |mut status: Value| {
            status["lastUpdateTime"] = now.into();
            json!({"status": status})
        };
        let (from, to) = match span(api, &current, desired) {
            Ok(span) => span,
            Err(why) if reason.as_ref() == Some(&why) => return Some(Upgrade::Refuse(why)),
            Err(why) => {
                let failure = json!({"message": "Failed to reconcile the version", "reason": why});
                return Some(Upgrade::Record(status(failure)));
            }
        };
        let done = status(
            json!({"state": "Reconciled", "current": desired, "message": null, "reason": null}),
        );
        Some(match state.as_deref() {
            Some("ReconcileInProgress") if from < FIRST_WITH_IDS && to >= FIRST_WITH_IDS => {
                Upgrade::RecordWithId(done)
            }
            Some("ReconcileInProgress") => Upgrade::Record(done),
            _ => Upgrade::Record(status(json!({"state": "ReconcileInProgress"}))),
        })
    }

    pub fn refusal(&self, api: &Api) -> Option<String> {
        let current = self
            .status
            .as_ref()
            .and_then(|status| status.current.as_deref())
            .unwrap_or_default();
        let desired = self.desired.as_deref().unwrap_or_default();
        span(api, current, desired)
            .err()
            .filter(|_| current != desired)
    }
}

/// Where an upgrade begins and ends, or why it is none that we know.
fn span(api: &Api, current: &str, desired: &str) -> Result<(Release, Release), String> {
    let (a, b) = api.releases.start();
    let (c, d) = api.releases.end();
    known(api, current).zip(known(api, desired)).filter(|(from, to)| from <= to).ok_or_else(|| {
        format!(
            "cannot go from version {current:.40?} to {desired:.40?}: only upgrades within {a}.{b} to {c}.{d} are known"
        )
    })
}

fn known(api: &Api, version: &str) -> Option<Release> {
    release(version).filter(|release| api.releases.contains(release))
}

/// Reads `1.2.3` or `1.2.3-suffix`.
fn release(version: &str) -> Option<Release> {
    let numbers: Option<Vec<u32>> = version
        .split('-')
        .next()?
        .split('.')
        .map(|number| number.parse().ok())
        .collect();
    if let [major, minor, _] = numbers?[..] {
        Some((major, minor))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{V1, V1ALPHA1};

    fn next(api: &Api, current: &str, desired: &str, state: &str) -> Option<Upgrade> {
        let details = json!({"desired": desired, "status": {"current": current, "state": state}});
        VersionDetails::deserialize(details)
            .unwrap()
            .next(api, Some("1.2.0"), "now")
    }

    #[test]
    fn an_upgrade_is_begun_and_then_finished() {
        assert_eq!(
            [next(&V1, "9.0.0", "9.0.0", ""), next(&V1, "", "", "")],
            [None, None]
        );
        let recorded = |upgrade| {
            if let Some(Upgrade::Record(patch)) = upgrade {
                patch
            } else {
                Value::Null
            }
        };
        assert_eq!(
            recorded(next(&V1, "1.10.0", "3.6.0-RC1", ""))["status"]["state"],
            "ReconcileInProgress"
        );
        assert_eq!(
            recorded(next(&V1, "1.10.0", "3.6.0-RC1", "ReconcileInProgress"))["status"]["current"],
            "3.6.0-RC1"
        );
        assert_eq!(recorded(next(&V1ALPHA1, "", "", ""))["desired"], "1.2.0");
        assert!(matches!(
            next(&V1ALPHA1, "1.2.0", "2.12.2", "ReconcileInProgress"),
            Some(Upgrade::RecordWithId(_))
        ));
        for (current, desired) in [
            ("1.9.0", "3.6.0"),
            ("3.6.0", "3.7.0"),
            ("3.6.0", "3.5.0"),
            ("3.6.0", "latest"),
        ] {
            assert!(
                recorded(next(&V1, current, desired, ""))["status"]["reason"].is_string(),
                "{current} {desired}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn any_two_versions_are_an_upgrade_or_refused(pair in ["([0-9]{0,11}[.é-]){0,2}[0-9]{0,2}"; 2]) {
            assert_eq!(next(&V1, &pair[0], &pair[1], "").is_none(), pair[0] == pair[1]);
        }
    }
}

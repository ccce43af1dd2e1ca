//! The steps that take an object's `versionDetails.status` to its `versionDetails.desired`.

use jiff::Timestamp;
use quintet::outcome::{Error, Result};
use serde_json::{Value, json};

use super::step::PlanInput;
use crate::{
    api::{Reason, ReplicaApi, VersionDetails, VersionStatus, names::VERSION_LABEL},
    model::{Dataset, Name},
};

/// The major and minor number of a release of OpenEBS.
type Release = (u32, u32);

/// The first release whose replicas have ids.
const FIRST_WITH_IDS: Release = (1, 3);
const IN_PROGRESS: &str = "ReconcileInProgress";

/// One change. Each is stored before the next is planned.
#[derive(Debug, PartialEq)]
pub enum UpgradeStep {
    /// Sends a merge patch for `versionDetails`.
    Record(Value),
    /// Writes `spec.replicaid`.
    StoreId(String),
    /// Writes the id to the volume.
    SetId(Name),
}

/// The next step, if there is one. Fails once a refusal has been recorded.
pub fn next_step(
    replica: &PlanInput,
    details: &VersionDetails,
    dataset: Option<&Dataset>,
    now: Timestamp,
) -> Result<Option<UpgradeStep>> {
    let (current, desired) = versions(details);
    if current.is_empty() && desired.is_empty() {
        return Ok(record_old_version(replica));
    }
    let introduces_ids = span(replica.api, current, desired)
        .is_ok_and(|(from, to)| from < FIRST_WITH_IDS && to >= FIRST_WITH_IDS);
    if introduces_ids
        && is_in_progress(details)
        && dataset.is_some_and(|dataset| dataset.replica_id.is_empty())
    {
        return give_id(replica);
    }
    Ok(next_record(replica.api, details, now)?.map(UpgradeStep::Record))
}

/// The next merge patch for `versionDetails`, if there is one. It is all that an instance's upgrade
/// takes. Fails once a refusal has been recorded.
pub fn next_record(
    api: &ReplicaApi,
    details: &VersionDetails,
    now: Timestamp,
) -> Result<Option<Value>> {
    let (current, desired) = versions(details);
    if current == desired {
        return Ok(None);
    }
    let VersionStatus { reason, .. } = details.status.clone().unwrap_or_default();
    let mut status = match span(api, current, desired) {
        Err(why) if reason.as_ref() == Some(&why) => {
            return Err(Error::stall(Reason::FailedUpgrade, why));
        }
        Err(why) => json!({"message": "Failed to reconcile the version", "reason": why}),
        Ok(_) if !is_in_progress(details) => json!({"state": IN_PROGRESS}),
        Ok(_) => {
            json!({"state": "Reconciled", "current": desired, "message": null, "reason": null})
        }
    };
    status["lastUpdateTime"] = format!("{now:.0}").into();
    Ok(Some(json!({"status": status})))
}

fn is_in_progress(details: &VersionDetails) -> bool {
    details
        .status
        .as_ref()
        .is_some_and(|status| status.state.as_deref() == Some(IN_PROGRESS))
}

/// Why the upgrade that `details` asks for cannot be made, if it cannot.
pub fn refusal(api: &ReplicaApi, details: &VersionDetails) -> Option<String> {
    let (current, desired) = versions(details);
    if current == desired {
        return None;
    }
    span(api, current, desired).err()
}

/// A replica from before `versionDetails` has its version only in a label.
fn record_old_version(replica: &PlanInput) -> Option<UpgradeStep> {
    let version = replica.meta.label(VERSION_LABEL)?;
    if known_release(replica.api, version)? >= FIRST_WITH_IDS {
        return None;
    }
    Some(UpgradeStep::Record(
        json!({"desired": version, "status": {"current": version}}),
    ))
}

/// Gives an id to a replica whose volume has none: first in the spec, and then on the volume.
fn give_id(replica: &PlanInput) -> Result<Option<UpgradeStep>> {
    if replica.meta.is_paused() {
        return Ok(None);
    }
    if replica.spec.replicaid.is_empty() {
        return Ok(Some(UpgradeStep::StoreId(
            replica.api.replica_id(&replica.meta.uid),
        )));
    }
    match Name::new(&replica.spec.replicaid) {
        Ok(id) => Ok(Some(UpgradeStep::SetId(id))),
        Err(why) => Err(Error::stall(
            Reason::FailedUpgrade,
            format!("spec.replicaid: {why}"),
        )),
    }
}

/// The current version and the desired one. Either may be empty.
fn versions(details: &VersionDetails) -> (&str, &str) {
    let current = details
        .status
        .as_ref()
        .and_then(|status| status.current.as_deref());
    (
        current.unwrap_or_default(),
        details.desired.as_deref().unwrap_or_default(),
    )
}

/// The releases at which an upgrade begins and ends, or why the upgrade is not a known one.
fn span(api: &ReplicaApi, current: &str, desired: &str) -> Result<(Release, Release), String> {
    if let Some(from) = known_release(api, current)
        && let Some(to) = known_release(api, desired)
        && from <= to
    {
        return Ok((from, to));
    }
    let [first, last] =
        [api.releases.start(), api.releases.end()].map(|(major, minor)| format!("{major}.{minor}"));
    Err(format!(
        "cannot go from version {current:.40?} to {desired:.40?}: only upgrades within {first} to {last} are known"
    ))
}

/// Reads `1.2.3` or `1.2.3-suffix`, if that release of OpenEBS has `api`.
fn known_release(api: &ReplicaApi, version: &str) -> Option<Release> {
    let numbers: Vec<u32> = version
        .split('-')
        .next()?
        .split('.')
        .map(|number| number.parse().ok())
        .collect::<Option<_>>()?;
    match numbers[..] {
        [major, minor, _] if api.releases.contains(&(major, minor)) => Some((major, minor)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Phase, V1, V1ALPHA1},
        plan::fixtures::{replica_with, volume},
    };

    /// The step for a replica with the version label 1.2.0, and these ids in its spec and on disk.
    fn next_with_ids(
        api: &ReplicaApi,
        [current, desired, state]: [&str; 3],
        id: &str,
        on_disk: &str,
    ) -> Option<UpgradeStep> {
        let details = serde_json::from_value(
            json!({"desired": desired, "status": {"current": current, "state": state}}),
        )
        .unwrap();
        let replica = replica_with(
            "a",
            "v",
            id,
            &json!({"labels": {VERSION_LABEL: "1.2.0"}}),
            "Healthy",
        );
        let input = PlanInput {
            api,
            meta: &replica.meta,
            spec: replica.spec.as_ref().unwrap(),
            phase: Phase::Healthy,
            volume: Name::new("v").unwrap(),
        };
        next_step(
            &input,
            &details,
            Some(&volume(on_disk)),
            Timestamp::UNIX_EPOCH,
        )
        .unwrap()
    }

    fn next(api: &ReplicaApi, current: &str, desired: &str, state: &str) -> Option<UpgradeStep> {
        next_with_ids(api, [current, desired, state], "", "")
    }

    fn recorded(step: Option<UpgradeStep>) -> Value {
        let Some(UpgradeStep::Record(patch)) = step else {
            panic!("{step:?}")
        };
        patch
    }

    #[test]
    fn an_upgrade_is_begun_and_then_finished() {
        assert_eq!(
            [next(&V1, "9.0.0", "9.0.0", ""), next(&V1, "", "", "")],
            [None, None]
        );
        assert_eq!(
            recorded(next(&V1, "1.10.0", "3.6.0-RC1", ""))["status"]["state"],
            IN_PROGRESS
        );
        assert_eq!(
            recorded(next(&V1, "1.10.0", "3.6.0-RC1", IN_PROGRESS))["status"]["current"],
            "3.6.0-RC1"
        );
        assert_eq!(recorded(next(&V1ALPHA1, "", "", ""))["desired"], "1.2.0");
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

    #[test]
    fn an_upgrade_to_a_release_with_ids_ends_once_the_volume_has_one() {
        let step =
            |id, on_disk| next_with_ids(&V1ALPHA1, ["1.2.0", "2.12.2", IN_PROGRESS], id, on_disk);
        assert_eq!(
            step("", ""),
            Some(UpgradeStep::StoreId(V1ALPHA1.replica_id("a")))
        );
        assert_eq!(
            step("ID", ""),
            Some(UpgradeStep::SetId(Name::new("ID").unwrap()))
        );
        assert_eq!(recorded(step("ID", "ID"))["status"]["state"], "Reconciled");
    }

    proptest::proptest! {
        #[test]
        fn any_two_versions_are_an_upgrade_or_refused(pair in ["([0-9]{0,11}[.é-]){0,2}[0-9]{0,2}"; 2]) {
            assert_eq!(next(&V1, &pair[0], &pair[1], "").is_none(), pair[0] == pair[1]);
        }
    }
}

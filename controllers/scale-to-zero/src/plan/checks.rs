//! Whether an ElastiService may manage its Service, and how far it may go.

use jiff::Timestamp;
use quintet::{
    meta::{Key, Meta},
    outcome::{Error, Result},
};

use super::{inputs::Intent, scale_conflict::ScaleConflict};
use crate::{
    api::{
        Reason, Spec,
        annotations::{IGNORE_TRAFFIC, SleepAfter, check_placement, check_spelling},
    },
    model::{objects::Objects, probe_rules::ProbeRules, service::Service, warning::Warning},
};

/// An ElastiService that names a certain Service.
pub struct Claimant<'a> {
    pub key: &'a Key,
    pub created: Timestamp,
}

/// Fails if `service` belongs to an ElastiService other than `own`. The `holder`, which owns the
/// private Service, keeps the Service. With no holder among the `claimants`, the oldest gets it.
pub fn check_claim(
    own: &Key,
    service: &str,
    holder: Option<&Key>,
    claimants: &[Claimant],
) -> Result<()> {
    let holder = claimants
        .iter()
        .find(|claimant| Some(claimant.key) == holder);
    let oldest = claimants.iter().min_by_key(|claimant| claimant.created);
    match holder.or(oldest) {
        Some(winner) if winner.key != own => {
            let message = format!(
                "ElastiService {} already has Service {service}; delete one of the two",
                winner.key.name
            );
            Err(Error::wait(Reason::ServiceClaimed, message))
        }
        _ => Ok(()),
    }
}

/// Fails unless the resolver can stand in for the Service.
pub fn check_service(spec: &Spec, objects: &Objects) -> Result<()> {
    let Some(service) = &objects.service else {
        return Err(Error::wait(
            Reason::ServiceNotFound,
            format!("Service {} does not exist", spec.service),
        ));
    };
    if let Some(why) = &objects.frontend_obstacle {
        return Err(service.unsuitable(why));
    }
    service.check(objects.measurement)?;
    let replicas = objects
        .replicas()
        .unwrap_or_default()
        .max(spec.awake_replicas());
    if service.is_headless() && replicas > 1 {
        return Err(service.unsuitable(&format!(
            "is headless, so its clients tell the {replicas} pods apart by their addresses, and a resolver can stand in \
             for only one. If it has no such clients, list it in the annotation {IGNORE_TRAFFIC} of the other Services"
        )));
    }
    Ok(())
}

/// Fails if an annotation of the ElastiService or of its Service cannot be read.
pub fn check_annotations(meta: &Meta, objects: &Objects) -> Result<()> {
    objects.annotations.check()?;
    if let Some(service) = &objects.service {
        SleepAfter::of(&service.metadata.meta)?;
    }
    check_spelling(meta)?;
    check_placement(meta)
}

/// Fails if the workload does not exist, or a sleep would destroy its data.
pub fn check_workload(objects: &Objects) -> Result<()> {
    if !objects.require_workload()?.deletes_claims_when_scaled() {
        return Ok(());
    }
    let message = format!(
        "no sleep starts: Kubernetes would delete the volumes of {}. Set its \
         persistentVolumeClaimRetentionPolicy.whenScaled to Retain",
        objects.binding.workload
    );
    Err(Error::wait(Reason::UnsuitableWorkload, message))
}

/// The problems of the spec and of the Service that stop nothing.
pub fn warnings(spec: &Spec, objects: &Objects) -> Vec<Warning> {
    let (_, bad_rules) = ProbeRules::compile(spec.probe_response.as_deref().unwrap_or_default());
    let of_rules = bad_rules.into_iter().map(|message| Warning {
        reason: Reason::InvalidProbeRule,
        message,
    });
    of_rules
        .chain(objects.service.as_ref().and_then(Service::warning))
        .collect()
}

/// What keeps the workload from sleeping.
pub enum Obstacle {
    /// No sleep may start, but a workload that sleeps already can still be woken by a request.
    ToFallingAsleep(Error),
    /// Some clients could not wake the workload, so a sleep must also end.
    ToStayingAsleep(Error),
}

impl Obstacle {
    pub fn into_error(self) -> Error {
        match self {
            Self::ToFallingAsleep(error) | Self::ToStayingAsleep(error) => error,
        }
    }
}

/// How far the controller may go. A workload that someone else has scaled to zero is left there.
pub fn intent(obstacle: Option<&Obstacle>, is_paused: bool, scaling: &ScaleConflict) -> Intent {
    match obstacle {
        None if !is_paused => Intent::Manage,
        Some(Obstacle::ToStayingAsleep(_)) if !is_paused && !scaling.is_zeroed_by_others() => {
            Intent::StayAwake
        }
        _ => Intent::WakeOnly,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::tests::spec,
        model::objects::tests::{objects, service, workload},
    };

    #[test]
    fn the_holder_keeps_a_service_and_otherwise_the_oldest_gets_it() {
        let young = Key::new("shop", "young");
        let old = Key::new("shop", "old");
        let gone = Key::new("shop", "gone");
        let claimants = [(&young, 2), (&old, 1)].map(|(key, second)| Claimant {
            key,
            created: Timestamp::from_second(second).unwrap(),
        });
        for (holder, winner, loser) in [
            (None, &old, &young),
            (Some(&gone), &old, &young),
            (Some(&young), &young, &old),
        ] {
            assert_eq!(check_claim(winner, "web", holder, &claimants), Ok(()));
            let error = check_claim(loser, "web", holder, &claimants).unwrap_err();
            assert_eq!(error.reason, Reason::ServiceClaimed);
            assert!(error.message.contains(&winner.name), "{error}");
        }
    }

    #[test]
    fn a_service_must_exist_and_its_frontends_must_reach_the_resolver() {
        let check = |objects| check_service(&spec(json!({})), &objects);
        assert_eq!(check(objects()), Ok(()));
        assert_eq!(
            check(Objects {
                service: None,
                ..objects()
            })
            .unwrap_err()
            .reason,
            Reason::ServiceNotFound
        );
        let behind_alb = Objects {
            frontend_obstacle: Some("is behind an ALB".into()),
            ..objects()
        };
        assert_eq!(
            check(behind_alb).unwrap_err().reason,
            Reason::UnsuitableService
        );
    }

    #[test]
    fn a_headless_service_may_have_only_one_pod() {
        let check = |replicas| {
            let headless = Objects {
                service: Some(service(
                    json!({"clusterIP": "None", "selector": {"app": "web"}}),
                )),
                workload: Some(workload(replicas, &json!({}))),
                ..objects()
            };
            check_service(&spec(json!({})), &headless)
        };
        assert_eq!([check(0), check(1)], [Ok(()), Ok(())]);
        assert!(check(2).unwrap_err().message.contains("the 2 pods"));
    }

    #[test]
    fn a_stateful_set_whose_claims_go_with_its_pods_never_sleeps() {
        let check = |when_scaled| {
            let policy = json!({"whenScaled": when_scaled});
            let spec = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": policy});
            check_workload(&Objects {
                workload: Some(serde_json::from_value(json!({"spec": spec})).unwrap()),
                ..objects()
            })
        };
        assert_eq!(check("Retain"), Ok(()));
        assert_eq!(
            check("Delete").unwrap_err().reason,
            Reason::UnsuitableWorkload
        );
    }

    #[test]
    fn a_sleep_starts_only_with_no_obstacle_and_no_pause() {
        let calm = ScaleConflict::default();
        let mut zeroed = ScaleConflict::default();
        zeroed.observe(1, "helm", false);
        zeroed.observe(0, "kubectl", false);
        let falling = Obstacle::ToFallingAsleep(Error::invalid_spec(""));
        let staying = Obstacle::ToStayingAsleep(Error::invalid_spec(""));
        assert_eq!(intent(None, false, &calm), Intent::Manage);
        assert_eq!(intent(None, true, &calm), Intent::WakeOnly);
        assert_eq!(intent(Some(&falling), false, &calm), Intent::WakeOnly);
        assert_eq!(intent(Some(&staying), false, &calm), Intent::StayAwake);
        assert_eq!(intent(Some(&staying), true, &calm), Intent::WakeOnly);
        assert_eq!(intent(Some(&staying), false, &zeroed), Intent::WakeOnly);
    }
}

//! Which Services of a namespace get an ElastiService of the controller's own, and with what spec.
//!
//! A workload sleeps as a whole, and each of its Services must be able to wake it. So what one of
//! them asks for holds for the others too.

mod request;
mod safety;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use quintet::{
    cache::Listing,
    children::Ownership,
    meta::{Labels, Meta},
    outcome::{Error, Result},
};

pub use self::request::Request;
use crate::{
    api::{
        Autoscaler, AutoscalerType, CachedElastiService, Reason, ScaleTarget, Spec, Trigger,
        TriggerType,
        annotations::{Annotations, WAKE_WITH},
        names::NAME,
    },
    model::{scaled_object::ScaledObject, service::Service, workload::Workload},
};

/// The objects of one namespace.
pub struct NamespaceObjects {
    pub namespace: Meta,
    pub services: Vec<Service>,
    pub workloads: Vec<(ScaleTarget, Workload)>,
    pub elasti_services: Listing<CachedElastiService>,
    pub scaled_objects: Listing<ScaledObject>,
}

/// What becomes of one Service.
#[derive(Debug, PartialEq)]
pub enum Adoption {
    /// The Service is to have an ElastiService with this spec and these annotations.
    Wanted(Box<Spec>, Labels),
    /// It is to have none of the controller's, and nothing needs saying.
    Unwanted,
    /// It is to have none, since it could not sleep safely.
    LeftAlone(Error),
    /// Any ElastiService that it has stays as it is, until this has been put right.
    Undecided(Error),
}

/// Decides for each of the users' Services.
pub fn plan(objects: &NamespaceObjects) -> Vec<(&Meta, Adoption)> {
    let candidates: Vec<Candidate> = objects
        .services
        .iter()
        .filter(|service| !is_own(&service.metadata.meta))
        .map(|service| Candidate::new(service, &objects.workloads))
        .collect();
    let mut by_workload: HashMap<String, Vec<&Candidate>> = HashMap::new();
    for candidate in &candidates {
        if let [(target, _)] = candidate.workloads[..] {
            by_workload
                .entry(target.to_string())
                .or_default()
                .push(candidate);
        }
    }
    let planner = Planner {
        objects,
        by_workload,
    };
    let decide = |candidate| {
        planner
            .decide(candidate)
            .unwrap_or_else(Adoption::Undecided)
    };
    let adoptions: Vec<_> = candidates.iter().map(decide).collect();
    candidates
        .iter()
        .map(|candidate| candidate.meta)
        .zip(adoptions)
        .collect()
}

/// Whether the controller has written the object.
pub fn is_own(object: &Meta) -> bool {
    Ownership::by_owner_reference(NAME).has_marked(object)
}

/// A user's Service, and the workloads whose pods it picks.
struct Candidate<'a> {
    service: &'a Service,
    meta: &'a Meta,
    workloads: Vec<&'a (ScaleTarget, Workload)>,
}

impl<'a> Candidate<'a> {
    fn new(service: &'a Service, workloads: &'a [(ScaleTarget, Workload)]) -> Self {
        let selector = || {
            service
                .selector()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.as_str(), value.as_str()))
        };
        Self {
            service,
            meta: &service.metadata.meta,
            workloads: workloads
                .iter()
                .filter(|(_, workload)| workload.is_picked_by(selector()))
                .collect(),
        }
    }
}

struct Planner<'a> {
    objects: &'a NamespaceObjects,
    /// The Services that pick one workload and no other.
    by_workload: HashMap<String, Vec<&'a Candidate<'a>>>,
}

impl Planner<'_> {
    fn decide(&self, candidate: &Candidate) -> Result<Adoption> {
        let name = &candidate.meta.name;
        let own = Request::of(candidate.meta)?;
        if own.is_never
            || candidate.meta.is_deleting()
            || self
                .written_by_hand()
                .any(|(_, spec)| spec.service == *name)
        {
            return Ok(Adoption::Unwanted);
        }

        let siblings = self.siblings(candidate);
        let leader = self.leader(&siblings);
        let of_workload = Self::request_of_workload(&own, &siblings)?;
        let is_explicit = of_workload.asks() || leader.is_some();
        let request = match Request::of(&self.objects.namespace) {
            Ok(_) if leader.is_some() => of_workload,
            Ok(of_namespace) => of_workload.or(of_namespace),
            Err(_) if is_explicit => of_workload,
            Err(error) => return Err(error.context("in its Namespace")),
        };
        let annotations = self.annotations(candidate, &siblings, leader.map(|(meta, _)| meta));
        let is_passed_over =
            candidate.service.is_for_scrapes() || annotations.ignored_traffic().contains(name);
        if !(request.asks() || leader.is_some()) || (is_passed_over && !own.asks()) {
            return Ok(Adoption::Unwanted);
        }

        let (target, workload) = match candidate.workloads[..] {
            [only] => only,
            [] if candidate.service.selector().is_none() => {
                return Ok(left_alone("it has no selector"));
            }
            // The workload may be in the middle of being replaced.
            [] => {
                return Err(refusal(
                    "its selector picks the pods of no Deployment, StatefulSet or Rollout",
                ));
            }
            [(first, _), (second, _), ..] => {
                return Ok(left_alone(&format!(
                    "its selector picks the pods of both {first} and {second}"
                )));
            }
        };
        let scaled_object = self.scaled_object(target);
        let facts = safety::Facts {
            target,
            workload,
            service_ports: self.service_ports(target),
            scaled_object,
            is_explicit,
            is_managed: self
                .specs()
                .any(|(_, spec)| spec.scale_target_ref.is(target)),
        };
        if let Some(why) = safety::objection(&facts) {
            return Ok(left_alone(&why));
        }

        let spec = match leader {
            Some((_, leader)) if !request.asks() => following(leader, name),
            _ => requested(request, name, target, scaled_object),
        };
        Ok(Adoption::Wanted(Box::new(spec), annotations.into_map()))
    }

    /// The other Services of the candidate's one workload.
    fn siblings(&self, candidate: &Candidate) -> Vec<&Meta> {
        let [(target, _)] = candidate.workloads[..] else {
            return Vec::new();
        };
        let all = self
            .by_workload
            .get(&target.to_string())
            .into_iter()
            .flatten();
        all.map(|other| other.meta)
            .filter(|other| other.name != candidate.meta.name)
            .collect()
    }

    /// What the Service asks for itself, and else its siblings do.
    fn request_of_workload(own: &Request, siblings: &[&Meta]) -> Result<Request> {
        let mut request = own.clone();
        for sibling in siblings {
            match Request::of(sibling) {
                Ok(of_sibling) => request = request.or(of_sibling),
                Err(_) if own.asks() => {}
                Err(error) => {
                    return Err(error.context(format_args!("in Service {}", sibling.name)));
                }
            }
        }
        Ok(request)
    }

    /// A sibling's ElastiService that the user wrote, and that sleeps by its traffic or a schedule.
    fn leader(&self, siblings: &[&Meta]) -> Option<(&Meta, &Spec)> {
        let is_of_sibling =
            |spec: &Spec| siblings.iter().any(|sibling| sibling.name == spec.service);
        self.written_by_hand()
            .find(|(_, spec)| spec.is_unqueried() && is_of_sibling(spec))
    }

    fn annotations(
        &self,
        candidate: &Candidate,
        siblings: &[&Meta],
        leader: Option<&Meta>,
    ) -> Annotations {
        // On a Namespace, the list is one group, and not a group with each of its Services.
        let mut namespace = self.objects.namespace.clone();
        let group = Annotations::of([&namespace]).wake_with();
        if !group.is_empty() && !group.contains(&candidate.meta.name) {
            let mut annotations = namespace.annotations.to_map();
            annotations.remove(WAKE_WITH);
            namespace.annotations = annotations.into();
        }
        let nearest_first = [candidate.meta]
            .into_iter()
            .chain(leader)
            .chain(siblings.iter().copied());
        Annotations::of(nearest_first.chain([&namespace]))
    }

    fn service_ports(&self, target: &ScaleTarget) -> Vec<u16> {
        let candidates = self.by_workload.get(&target.to_string());
        let ports = candidates
            .into_iter()
            .flatten()
            .flat_map(|candidate| candidate.service.tcp_ports());
        ports.map(|port| port.number).collect()
    }

    /// The name of the ScaledObject that scales `target`.
    fn scaled_object(&self, target: &ScaleTarget) -> Option<&str> {
        let wanted = (target.kind().name.to_owned(), target.name.clone());
        let (key, _) = self
            .objects
            .scaled_objects
            .iter()
            .find(|(_, object)| object.target == wanted)?;
        Some(&key.name)
    }

    fn specs(&self) -> impl Iterator<Item = (&Meta, &Spec)> {
        let objects = self.objects.elasti_services.iter();
        objects.filter_map(|(_, object)| Some((&object.meta, object.spec.as_ref().ok()?)))
    }

    fn written_by_hand(&self) -> impl Iterator<Item = (&Meta, &Spec)> {
        self.specs().filter(|(meta, _)| !is_own(meta))
    }
}

/// The spec that annotations ask for.
fn requested(
    request: Request,
    service: &str,
    target: &ScaleTarget,
    scaled_object: Option<&str>,
) -> Spec {
    Spec {
        service: service.into(),
        scale_target_ref: target.clone(),
        min_target_replicas: None,
        cooldown_period: request
            .cooldown
            .and_then(|time| time.as_secs().try_into().ok()),
        triggers: request.cooldown.map(|_| vec![traffic_trigger()]),
        autoscaler: scaled_object.map(|name| Autoscaler {
            r#type: AutoscalerType::Keda,
            name: name.into(),
        }),
        enabled_period: None,
        awake_hours: request.awake_hours,
        probe_response: None,
    }
}

/// The spec of another Service of the workload that `leader` puts to sleep.
fn following(leader: &Spec, service: &str) -> Spec {
    Spec {
        service: service.into(),
        triggers: leader.measures_traffic().then(|| vec![traffic_trigger()]),
        ..leader.clone()
    }
}

fn traffic_trigger() -> Trigger {
    Trigger {
        r#type: TriggerType::Traffic,
        metadata: serde_json::Value::Null,
    }
}

fn refusal(why: &str) -> Error {
    Error::wait(
        Reason::LeftAlone,
        format!("the Service does not sleep: {why}"),
    )
}

fn left_alone(why: &str) -> Adoption {
    Adoption::LeftAlone(refusal(why))
}

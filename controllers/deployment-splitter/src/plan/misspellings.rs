//! The names in a spec that lead to no member or no object, and are most likely misspelt.

use quintet::outcome::{CommonReason, Error};

use crate::{
    api::{Reason, names::NAMESPACES_ANNOTATION},
    model::{
        member::{Contact, Membership, ObservedMember},
        targets::Targets,
        workload::Workload,
    },
};

/// The first member that `spec.targets` names and the workload cannot use.
pub fn unusable_target(workload: &Workload, observed: &[ObservedMember]) -> Option<Error> {
    workload.targets.names().find_map(|(field, name)| {
        let member = observed.iter().find(|member| member.name == name);
        Some(unusable(field, &why_unusable(name, member)?))
    })
}

/// The first member that an override or a wave names, and that has no SyncTarget. The member that
/// was meant must not get the template without its patch, or before its turn.
pub fn unknown_member(workload: &Workload, observed: &[ObservedMember]) -> Option<Error> {
    let of_overrides = workload
        .source
        .overrides
        .all()
        .iter()
        .map(|entry| &entry.targets);
    let of_waves = workload
        .staging
        .iter()
        .flat_map(|staging| &staging.waves.targets);
    let exists = |name: &str| {
        let mut known = observed
            .iter()
            .filter(|member| member.membership != Membership::Deleted);
        known.any(|member| member.name == name)
    };
    let mut names = of_overrides.chain(of_waves).flat_map(Targets::names);
    let (field, name) = names.find(|(_, name)| !exists(name))?;
    Some(unusable(field, &no_such_target(name)).context("no change is rolled out"))
}

/// The first object in `spec.include` that the hub lacks.
pub fn missing_include(workload: &Workload) -> Option<Error> {
    let dependencies = &workload.source.dependencies;
    let mut included = workload.included.iter();
    let name = included.find(|name| matches!(dependencies.get(name), Some(None)))?;
    let message = format!("spec.include names {}, which the hub lacks", name.term());
    Some(Error::wait(Reason::DependencyNotFound, message))
}

fn unusable(field: &str, why: &str) -> Error {
    Error::wait(Reason::UnusableTarget, format!("{field}.name: {why}"))
}

fn why_unusable(name: &str, member: Option<&ObservedMember>) -> Option<String> {
    if let Some(member) = member
        && let Contact::Denied(error) = &member.contact
        && error.reason == CommonReason::InvalidAnnotation
    {
        return Some(format!("on SyncTarget {name}, {error}"));
    }
    match member.map_or(Membership::Deleted, |member| member.membership) {
        Membership::Granted => None,
        Membership::Withdrawn => Some(format!(
            "SyncTarget {name} does not list this namespace in {NAMESPACES_ANNOTATION}"
        )),
        Membership::Deleted => Some(no_such_target(name)),
    }
}

fn no_such_target(name: &str) -> String {
    format!("there is no SyncTarget {name}; correct the name, or remove the entry")
}

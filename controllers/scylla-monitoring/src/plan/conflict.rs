//! Signs that another controller is writing a stack. Two controllers that fought over a stack would
//! restart its Grafana without end.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quintet::{
    cache::Listing,
    children::Child,
    meta::{Key, Kind, Owner},
    outcome::{Error, Result},
};

use crate::{
    api::{Group, names::STACK_LABEL},
    model::{Labelled, OperatorLease},
};

/// How long after its last renewal scylla-operator counts as running. It outlasts a restart.
const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(2);
const ADVICE: &str = "stop it, or move this resource to the API group quintet.dev";

/// Fails if the stack of `owner` is to be left alone. `objects` are those that have its label.
pub fn check(
    owner: &Owner,
    leases: &Listing<OperatorLease>,
    objects: &[(Kind, Arc<Labelled>)],
    now: Timestamp,
) -> Result<()> {
    let sign = running_operator(leases, now).or_else(|| {
        objects
            .iter()
            .find_map(|(kind, object)| sign_on(owner, *kind, object))
    });
    match sign {
        Some(sign) => Err(Error::contested(format!(
            "nothing is written, because {sign}"
        ))),
        None => Ok(()),
    }
}

fn running_operator(leases: &Listing<OperatorLease>, now: Timestamp) -> Option<String> {
    let is_recent = |renewed| now.duration_since(renewed) < QUIET_PERIOD;
    let (key, _) = leases
        .iter()
        .find(|(_, lease)| lease.renewed.is_some_and(is_recent))?;
    Some(format!(
        "scylla-operator has held its Lease {key} in the last two minutes; {ADVICE}"
    ))
}

fn sign_on(owner: &Owner, kind: Kind, object: &Labelled) -> Option<String> {
    let meta = &object.meta;
    let controller = meta
        .controller()
        .filter(|controller| controller.kind == owner.kind.name)?;
    if controller.api_version != owner.kind.api_version {
        return Some(format!(
            "{} {} belongs to the ScyllaDBMonitoring of {}; to move the stack, delete that with --cascade=orphan",
            kind.name, meta.name, controller.api_version
        ));
    }

    // scylla-operator serves only its own group.
    let is_rewritten =
        object.is_written_by_operator() && meta.annotation(Child::APPLIED_HASH).is_some();
    if !is_rewritten || owner.kind != Group::Scylla.kind() {
        return None;
    }
    let Key { namespace, name } = &owner.key;
    Some(format!(
        "scylla-operator has rewritten {} {}; {ADVICE}. Once it has stopped, run: kubectl -n {namespace} annotate \
         sa,rolebinding,svc,ing,deploy,cm,secret,prometheus,servicemonitor,prometheusrule -l {STACK_LABEL}={name} {}-",
        kind.name,
        meta.name,
        Child::APPLIED_HASH
    ))
}

#[cfg(test)]
mod tests {
    use quintet::meta::kinds::SERVICE;
    use serde_json::json;

    use super::*;
    use crate::{
        api::names::OPERATOR_HASH,
        plan::fixtures::{labelled, owner},
    };

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn the_operator_counts_as_running_for_two_minutes_after_a_renewal() {
        let is_free = |seconds| {
            let lease = OperatorLease {
                renewed: Some(NOW - SignedDuration::from_secs(seconds)),
            };
            check(&owner(), &vec![(Arc::default(), Arc::new(lease))], &[], NOW).is_ok()
        };
        assert_eq!([119, 120].map(is_free), [false, true]);
    }

    #[test]
    fn a_child_that_the_operator_has_written_again_or_another_group_owns_is_contested() {
        let check = |owner: &Owner, annotations| {
            let child = labelled("child", Some("own"), json!({"annotations": annotations}));
            check(owner, &Vec::new(), &[(SERVICE, child)], NOW).map_err(|error| error.message)
        };
        assert_eq!(check(&owner(), json!({OPERATOR_HASH: "a"})), Ok(()));
        assert_eq!(check(&owner(), json!({Child::APPLIED_HASH: "b"})), Ok(()));
        assert!(
            check(
                &owner(),
                json!({OPERATOR_HASH: "a", Child::APPLIED_HASH: "b"})
            )
            .unwrap_err()
            .contains("has rewritten Service child")
        );
        assert!(
            check(
                &Owner {
                    kind: Group::Quintet.kind(),
                    ..owner()
                },
                json!({})
            )
            .unwrap_err()
            .contains("--cascade=orphan")
        );
    }
}

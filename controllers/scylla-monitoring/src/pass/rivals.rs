//! Signs that another controller is writing a stack. Two that fight would restart Grafana without end.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use quintet::{
    app::App,
    cache::{Cache, Projection, Scope},
    children::Child,
    meta::{Key, Kind, Owner, kinds},
    outcome::{Error, Next, Result},
};
use serde::Deserialize;

use super::family::Labelled;
use crate::{api::Group, plan::NAME_LABEL};

/// Long enough to outlast a restart of scylla-operator.
const LEASE_AFTERLIFE: SignedDuration = SignedDuration::from_mins(2);
const ADVICE: &str = "stop it, or move this resource to the API group quintet.dev";

pub struct Rivals {
    /// scylla-operator's, if we serve its group. It cannot run without its monitoring controller.
    leases: Option<Cache<Renewed>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Lease")]
struct Renewed(Option<Timestamp>);

impl From<Lease> for Renewed {
    fn from(lease: Lease) -> Self {
        Self(
            lease
                .spec
                .and_then(|spec| spec.renew_time)
                .map(|time| time.0),
        )
    }
}

impl Projection for Renewed {}

impl Rivals {
    pub fn start(app: &App, group: Group) -> Self {
        let leases = app
            .watch(kinds::LEASE)
            .within(Scope::All)
            .with_fields("metadata.name=scylla-operator-lock");
        Self {
            leases: (group == Group::Scylla).then(|| Cache::start(leases)),
        }
    }

    /// Fails if the stack is to be left alone. `objects` are those that have its label.
    pub fn check(
        &self,
        owner: &Owner,
        objects: &[(Kind, Arc<Labelled>)],
        now: Timestamp,
    ) -> Result<()> {
        let sign = self.running_operator(now)?;
        let sign = sign.or_else(|| {
            objects
                .iter()
                .find_map(|(kind, object)| self.sign_on(owner, *kind, object))
        });
        sign.map_or(Ok(()), |sign| {
            Err(Error::contested(format!(
                "nothing is written, because {sign}"
            )))
        })
    }

    fn running_operator(&self, now: Timestamp) -> Result<Option<String>> {
        let leases = match self.leases.as_ref().map(|leases| leases.list(None)) {
            Some(Ok(leases)) => leases,
            Some(Err(error)) if error.next == Next::Requeue => return Err(error),
            // We may not be allowed to look. The other signs remain.
            _ => return Ok(None),
        };
        let held = leases.iter().find(|(_, lease)| {
            lease
                .0
                .is_some_and(|it| now.duration_since(it) < LEASE_AFTERLIFE)
        });
        Ok(held.map(|(key, _)| {
            format!("scylla-operator has held its Lease {key} in the last two minutes; {ADVICE}")
        }))
    }

    fn sign_on(&self, owner: &Owner, kind: Kind, object: &Labelled) -> Option<String> {
        let meta = &object.meta;
        let Key { namespace, name } = &owner.key;
        let controller = meta
            .controller()
            .filter(|controller| controller.kind == owner.kind.name)?;
        if controller.api_version != owner.kind.api_version {
            return Some(format!(
                "{} {} belongs to the ScyllaDBMonitoring of {}; to move the stack, delete that with --cascade=orphan",
                kind.name, meta.name, controller.api_version
            ));
        }
        let is_rewritten = object.was_last_written_by_scylla_operator()
            && meta.annotation(Child::APPLIED_HASH).is_some();
        (is_rewritten && self.leases.is_some()).then(|| {
            format!(
                "scylla-operator has rewritten {} {}; {ADVICE}. Once it has stopped, run: kubectl -n {namespace} annotate \
                 sa,rolebinding,svc,ing,deploy,cm,secret,prometheus,servicemonitor,prometheusrule -l {NAME_LABEL}={name} {}-",
                kind.name,
                meta.name,
                Child::APPLIED_HASH
            )
        })
    }
}

//! What a pass over a split and one over a root have in common: survey, plan, order, report.

mod dependencies;
mod queues;
mod survey;
mod withdrawals;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use quintet::{
    app::App,
    client::Cluster,
    meta::{Key, Labels, Meta, MetaOnly, Owner, kinds},
    outcome::{Error, Result},
    parse::parse_list,
};

use self::{
    dependencies::Hub,
    survey::{Sessions, Subject},
    withdrawals::Withdrawals,
};
pub use self::{
    dependencies::{Dependencies, Sort, uncopied},
    queues::{Queues, ROOT_LABEL},
};
use crate::{
    api::split::ABANDON_ANNOTATION,
    member::{Members, Order, WantedCopy},
    model::{
        progress::{Counters, Progress},
        template::Template,
    },
    plan::{
        self, Assignment, Choices, Delivery, Membership, Record, Report, Schedule, Timing, Workload,
    },
};

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Split,
    /// With the progress of its leaves, by member. They speak for the members that have no kubeconfig.
    /// `None` is a leaf that we have pushed ourselves, whose status is only our own.
    Root(&'a BTreeMap<String, Option<Progress>>),
}

impl Form<'_> {
    pub fn copy_name(self, template: &str, member: &str) -> String {
        match self {
            Self::Split => template.into(),
            Self::Root(_) => format!("{template}--{member}"),
        }
    }
}

/// What goes with a template into the members.
pub struct Payload {
    pub dependencies: Arc<Dependencies>,
    /// Given if a missing namespace is to be created.
    namespace_labels: Option<Labels>,
}

/// A schedule, with the sessions in which it is to be carried out.
pub struct Plan {
    pub schedule: Schedule,
    pub sessions: Sessions,
}

pub struct Spreader {
    cluster: Cluster,
    namespace: String,
    members: Members,
    queues: Queues,
    hub: Hub,
    withdrawals: Withdrawals,
    timing: Timing,
}

/// The members that a workload's annotation tells us to forget.
pub fn abandoned(workload: &Meta) -> Result<Vec<String>> {
    let list = workload.annotation(ABANDON_ANNOTATION).unwrap_or_default();
    parse_list(list).map_err(|why| Error::invalid_annotation(ABANDON_ANNOTATION, list, why))
}

impl Spreader {
    pub fn start(
        app: &mut App,
        members: Members,
        queues: Queues,
        timing: Timing,
        copy_secrets: bool,
    ) -> Self {
        let hub = Hub::start(app, &queues, copy_secrets);
        let withdrawals = Withdrawals::start(members.clone(), queues.clone());
        Self {
            cluster: app.cluster.clone(),
            namespace: app.namespace.clone(),
            members,
            queues,
            hub,
            withdrawals,
            timing,
        }
    }

    pub async fn gather(
        &self,
        workload: &Key,
        template: &Template,
        choices: Choices,
    ) -> Result<Payload> {
        if workload.namespace.starts_with("kube-") || workload.namespace == self.namespace {
            return Err(Error::stall(
                "NamespaceRefused",
                "nothing is copied from kube-* or the controller's namespace",
            ));
        }
        let dependencies = Arc::new(
            self.hub
                .gather(workload, template, choices.copy_secrets)
                .await?,
        );
        let namespace_labels = if choices.create_namespace {
            Some(self.pod_security(&workload.namespace).await?)
        } else {
            None
        };
        Ok(Payload {
            dependencies,
            namespace_labels,
        })
    }

    /// Fails if the workload cannot be placed.
    pub async fn plan(&self, workload: &Workload<'_>, form: Form<'_>) -> Result<Plan> {
        let Workload {
            owner,
            template,
            record,
            ..
        } = workload;
        self.withdrawals.cancel(&owner.key);
        let subject = Subject {
            owner,
            form,
            record,
            template: Some(template),
            workload: Some(workload),
        };
        let (views, sessions) = self.survey(&subject).await?;
        Ok(Plan {
            schedule: plan::schedule(workload, views, self.timing, Timestamp::now())?,
            sessions,
        })
    }

    /// Leaves an order with each member.
    pub fn carry_out(
        &self,
        workload: &Workload,
        form: Form,
        payload: &Payload,
        plan: &Plan,
    ) -> Report {
        let template = Arc::new(workload.template.clone());
        let order = |assignment @ Assignment { site, share, .. }: &Assignment| Order {
            owner: workload.owner.clone(),
            template_uid: template.meta.uid.clone(),
            copy: (share.now > 0).then(|| WantedCopy {
                name: form.copy_name(&template.meta.name, &site.view.name),
                template: template.clone(),
                replicas: share.now,
                floor: assignment.floor(),
                may_only_shrink: site.view.membership != Membership::Granted,
                dependencies: payload.dependencies.clone(),
                namespace_labels: payload.namespace_labels.clone(),
                choices: workload.choices,
            }),
            is_withdrawal: false,
        };
        let deliveries = self.deliver(workload.owner, plan, order);
        plan::report(
            Some(workload),
            &plan.schedule,
            &deliveries,
            Timestamp::now(),
        )
    }

    /// Removes the copies. The outcome is ready once none can be left.
    pub async fn withdraw(
        &self,
        owner: &Owner,
        record: &Record<'_>,
        template: Option<&Template>,
    ) -> Result<Report> {
        let subject = Subject {
            owner,
            form: Form::Split,
            record,
            template,
            workload: None,
        };
        let (views, sessions) = self.survey(&subject).await?;
        let plan = Plan {
            schedule: plan::withdrawal(record, views, self.timing, Timestamp::now()),
            sessions,
        };
        let order = || Order {
            owner: owner.clone(),
            template_uid: subject.template_uid().into(),
            copy: None,
            is_withdrawal: true,
        };
        let deliveries = self.deliver(owner, &plan, |_| order());
        let report = plan::report(None, &plan.schedule, &deliveries, Timestamp::now());
        if report.outcome.as_ref().is_ok_and(|done| done.ready) && !owner.paused {
            let emptied = plan
                .schedule
                .assignments
                .iter()
                .filter(|assignment| assignment.takes_orders());
            self.withdrawals.add(
                order(),
                emptied
                    .map(|assignment| assignment.view().name.clone())
                    .collect(),
            );
        }
        Ok(report)
    }

    fn deliver(
        &self,
        owner: &Owner,
        plan: &Plan,
        order: impl Fn(&Assignment) -> Order,
    ) -> Vec<Delivery> {
        if let Some(delay) = plan.schedule.recheck {
            self.queues.add_after(&owner.key, delay);
        }
        let deliver = |assignment: &Assignment| match plan.sessions.get(&assignment.view().name) {
            Some(session) if !assignment.takes_orders() => {
                session.forget(&owner.key);
                Delivery::Done
            }
            Some(session) if !owner.paused => {
                session.deliver(&order(assignment), assignment.view().replicas())
            }
            _ => Delivery::Done,
        };
        plan.schedule.assignments.iter().map(deliver).collect()
    }

    /// The sums over the members that can be read, for a workload that could not be planned.
    pub fn recount(&self, owner: &Owner) -> Counters {
        // By UID, since two SyncTargets may lead to one copy.
        let sessions = self.members.sessions();
        let copies: BTreeMap<String, Counters> = sessions
            .iter()
            .flat_map(|it| it.counters(owner))
            .flatten()
            .collect();
        copies.into_values().sum()
    }

    pub fn forget(&self, workload: &Key) {
        self.hub.forget(workload);
        self.members
            .sessions()
            .iter()
            .for_each(|session| session.forget(workload));
    }

    async fn pod_security(&self, namespace: &str) -> Result<Labels> {
        let found = self
            .cluster
            .get::<MetaOnly>(kinds::NAMESPACE, &Key::global(namespace))
            .await?;
        let labels = found
            .into_iter()
            .flat_map(|namespace| namespace.metadata.labels.to_map());
        Ok(labels
            .filter(|(name, _)| name.starts_with("pod-security.kubernetes.io/"))
            .collect())
    }
}

//! The DeploymentSplit controller.

use std::sync::Arc;

use quintet::{
    app::App,
    cache::MetadataWatch,
    client::Cluster,
    controller::{Controller, Events, Releasing},
    meta::{Key, Meta, json, kinds},
    outcome::{Done, Error, Next, Outcome, Result},
};
use serde_json::json;

use crate::{
    FINALIZER,
    api::split::{DEPLOYMENT_SPLIT, DeletionPolicy, Spec, Status},
    model::{
        progress::{Counters, count},
        template::Template,
    },
    plan::{Choices, Record, Report, Targets, Total, Workload},
    workload::{Form, Queues, Spreader, abandoned, uncopied},
};

/// On a split: the `replicas` that we filled in. While the two are equal, the user has chosen no total.
const DEFAULTED_REPLICAS: &str = "quintet.dev/defaulted-replicas";

pub fn manage(app: &mut App, queues: &Queues, spreader: Arc<Spreader>) {
    let (queue, objects) = &queues.splits;
    let templates = app.metadata_watch(app.watch(kinds::DEPLOYMENT));
    templates.enqueue_referrers(queue, objects);
    let splitter = Splitter {
        hub: app.cluster.clone(),
        events: app.events.clone(),
        releasing: app.releasing.clone(),
        templates,
        spreader,
    };
    app.add_controller(queue, objects, splitter);
}

struct Splitter {
    hub: Cluster,
    events: Events,
    releasing: Releasing,
    templates: MetadataWatch,
    spreader: Arc<Spreader>,
}

impl Controller for Splitter {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn reconcile(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            match self.spread(meta, spec, status).await {
                Ok(report) => self.record(meta, report, status),
                Err(error) => {
                    // Nothing is moved, but the counters must not go on describing the past.
                    if error.next != Next::Requeue {
                        set_counters(status, self.spreader.recount(&meta.owner(DEPLOYMENT_SPLIT)));
                    }
                    Err(error)
                }
            }
        }
        .await;
        Ok(outcome?.into())
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            if spec.is_some_and(|spec| spec.deletion_policy == Some(DeletionPolicy::Orphan))
                && meta.is_deleting()
            {
                return Ok(Done::nothing());
            }
            if self.releasing.covers(&meta.namespace)
                || self
                    .hub
                    .is_deleting_or_gone(
                        quintet::meta::kinds::CRD,
                        &quintet::meta::Key::global(DEPLOYMENT_SPLIT.resource()),
                    )
                    .await?
            {
                self.spreader.forget(&meta.key());
                return Releaser.finalize(meta, spec, status).await?.outcome;
            }
            let template = match spec {
                Some(spec) => self.fetch_template(meta, spec).await?,
                None => None,
            };
            let owner = meta.owner(DEPLOYMENT_SPLIT);
            let report = self
                .spreader
                .withdraw(&owner, &record(meta, status)?, template.as_ref())
                .await?;
            let done = self.record(meta, report, status)?;
            Ok(if done.ready {
                Done::nothing()
            } else {
                Done::pending("Removing", done.message)
            })
        }
        .await;
        Ok(outcome?.into())
    }

    fn forget(&self, key: &Key) {
        self.spreader.forget(key);
    }
}

impl Splitter {
    /// Fails before it orders anything if the split cannot be placed.
    async fn spread(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        let owner = meta.owner(DEPLOYMENT_SPLIT);
        let template = self.template(meta, spec).await?;
        let targets = Targets::new(spec.targets.as_deref().unwrap_or_default())?;
        let choices = choices(spec);
        let payload = self.spreader.gather(&owner.key, &template, choices).await?;
        let workload = Workload {
            owner: &owner,
            template: &template,
            total: total(meta, spec),
            targets,
            choices,
            uncopied: uncopied(&template, &payload.dependencies),
            record: record(meta, status)?,
        };
        let plan = self.spreader.plan(&workload, Form::Split).await?;
        if spec.replicas.map(count) != Some(plan.schedule.total) && !owner.paused {
            self.fill_in_replicas(meta, plan.schedule.total).await?;
            return Err(Error::requeue(
                "Defaulted",
                "spec.replicas has been filled in",
            ));
        }
        let report = self
            .spreader
            .carry_out(&workload, Form::Split, &payload, &plan);
        status.basis = plan.schedule.basis;
        status.selector = template.selector();
        status.template_generation = Some(template.meta.generation);
        Ok(report)
    }

    fn record(&self, meta: &Meta, report: Report, status: &mut Status) -> Outcome {
        for (reason, message) in &report.warnings {
            self.events
                .warning(&meta.owner(DEPLOYMENT_SPLIT), *reason, message);
        }
        set_counters(status, report.counters);
        let running = report
            .placements
            .iter()
            .filter(|at| at.replicas > 0 || at.reason.is_some());
        status.summary = Some(
            running
                .map(|at| format!("{}={}", at.target, at.replicas))
                .collect::<Vec<_>>()
                .join(" "),
        );
        status.placements = report.placements;
        report.outcome
    }

    /// The schema has no default, which would hide that the user gave none. But `/scale` needs a value.
    async fn fill_in_replicas(&self, meta: &Meta, replicas: u32) -> Result<()> {
        let annotations = json!({DEFAULTED_REPLICAS: replicas.to_string()});
        let patch =
            json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
        self.hub
            .merge(
                DEPLOYMENT_SPLIT,
                &meta.key(),
                &json::on_version(&meta.resource_version, patch),
            )
            .await
            .map(drop)
    }

    async fn template(&self, split: &Meta, spec: &Spec) -> Result<Template> {
        let name = &spec.template_ref.name;
        match self.fetch_template(split, spec).await? {
            None => Err(Error::wait(
                "TemplateNotFound",
                format!("Deployment {name} does not exist"),
            )),
            Some(template) if template.replicas > 0 => Err(Error::wait(
                "TemplateHasReplicas",
                format!("Deployment {name} must have replicas: 0"),
            )),
            Some(template) => Ok(template),
        }
    }

    async fn fetch_template(&self, split: &Meta, spec: &Spec) -> Result<Option<Template>> {
        self.templates
            .fetch(&split.key().sibling(&spec.template_ref.name))
            .await
    }
}

fn choices(spec: &Spec) -> Choices {
    Choices {
        failback: spec.failback.unwrap_or(true),
        member_autoscaling: spec.member_autoscaling.unwrap_or(false),
        copy_secrets: spec.copy_secrets.unwrap_or(false),
        create_namespace: spec.create_namespace.unwrap_or(false),
        adopt: spec.adopt.unwrap_or(false),
    }
}

fn total(meta: &Meta, spec: &Spec) -> Total {
    match spec.replicas.map(count) {
        None => Total::Omitted,
        Some(total) if meta.annotation(DEFAULTED_REPLICAS) == Some(&total.to_string()) => {
            Total::Defaulted(total)
        }
        Some(total) => Total::Given(total),
    }
}

fn record<'a>(meta: &Meta, status: &'a Status) -> Result<Record<'a>> {
    Ok(Record {
        placements: &status.placements,
        basis: status.basis.as_deref(),
        abandoned: abandoned(meta)?,
    })
}

fn set_counters(status: &mut Status, counters: Counters) {
    status.replicas = Some(counters.replicas);
    status.updated_replicas = Some(counters.updated_replicas);
    status.ready_replicas = Some(counters.ready_replicas);
    status.available_replicas = Some(counters.available_replicas);
}

/// Lets go of every split, and touches no member.
pub struct Releaser;

impl Controller for Releaser {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    async fn reconcile(
        &self,
        _: &Meta,
        _: &Spec,
        _: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async { Ok(Done::nothing()) }.await;
        Ok(outcome?.into())
    }

    async fn finalize(
        &self,
        _: &Meta,
        _: Option<&Spec>,
        _: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            Ok(Done::ready(
                "Released",
                "no controller manages it; its copies keep running",
            ))
        }
        .await;
        Ok(outcome?.into())
    }
}

//! kcp's form: a root Deployment on a hub that runs no Deployment controller, and a leaf beside it
//! for each member.

mod leaf;
mod status;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DeploymentStatus;
use quintet::{
    app::{App, once_synced},
    cache::Cache,
    children::{Child, Children, Ownership},
    client::Cluster,
    controller::{Events, Reconciler, Releasing},
    meta::{Key, ManagedFields, Meta, MetaOnly, Owner, json, kinds},
    outcome::{Done, Error, Next, Outcome, Result},
    parse::parse_bool,
};
use serde::Deserialize;
use serde_json::{Value, json};

use self::leaf::Record;
use crate::{
    FINALIZER, NAME,
    model::{
        progress::{Progress, count},
        template::Template,
    },
    plan::{self, Choices, Membership, Report, Targets, Total, Workload},
    workload::{Form, Queues, ROOT_LABEL, Spreader, abandoned, uncopied},
};

const LABEL_LIMIT: usize = 63;
const RELEASE_ATTEMPTS: u32 = 5;

pub fn manage(app: &mut App, queues: &Queues, spreader: Arc<Spreader>) {
    let Some((queue, roots)) = &queues.roots else {
        return;
    };
    roots.enqueue_changed(queue);
    app.check_rbac(&app.watch(kinds::DEPLOYMENT), &["patch/status"]);
    let leaves = app.children(
        app.watch(kinds::DEPLOYMENT),
        Ownership::by_instance_label(NAME, format!("{}-leaves", app.instance)),
        queue,
    );
    let all = roots.clone();
    let releasing = app.releasing.clone();
    app.release_until(move || {
        Some(unreleased(&all, &releasing).unwrap_or_else(|error| vec![error.message]))
    });
    let releasing = app.releasing.clone();
    app.add_reconciler(
        queue,
        roots,
        Roots {
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            leaves,
            spreader,
            releasing,
        },
    );
}

/// Names the roots that are being released and still have our finalizer.
fn unreleased(roots: &Cache<MetaOnly>, releasing: &Releasing) -> Result<Vec<String>> {
    let mut roots = roots.list(None)?;
    roots.retain(|(key, root)| {
        releasing.covers(&key.namespace) && root.metadata.has_finalizer(FINALIZER)
    });
    Ok(roots
        .iter()
        .map(|(key, _)| format!("Deployment {key} is not released"))
        .collect())
}

/// Drops our finalizer from every root.
pub async fn release(hub: &Cluster, queues: &Queues) -> Result<()> {
    let Some((_, roots)) = &queues.roots else {
        return Ok(());
    };
    for (key, _) in once_synced(|| roots.list(None)).await? {
        let release = async || match hub.get::<MetaOnly>(kinds::DEPLOYMENT, &key).await? {
            Some(root) => {
                hub.set_finalizer(kinds::DEPLOYMENT, &root.metadata, FINALIZER, false)
                    .await
            }
            None => Ok(false),
        };
        // The hook runs once, so a root that has just changed is read again.
        let mut attempts = 1..RELEASE_ATTEMPTS;
        while let Err(error) = release().await {
            if error.next != Next::Requeue || attempts.next().is_none() {
                return Err(error);
            }
        }
    }
    Ok(())
}

struct Roots {
    cluster: Cluster,
    events: Events,
    leaves: Children,
    spreader: Arc<Spreader>,
    releasing: Releasing,
}

impl Reconciler for Roots {
    /// Reads from the server: a root that has left the cache may only have lost its label, and
    /// then still has our finalizer.
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Some(object) = self.cluster.get::<Value>(kinds::DEPLOYMENT, key).await? else {
            self.forget(key);
            return Ok(Done::nothing());
        };
        let root = Template::deserialize(&object)
            .map_err(|error| Error::invalid_spec(error.to_string()))?;
        let outcome = match root.meta.label(ROOT_LABEL).map(parse_bool) {
            _ if self.releasing.covers(&key.namespace) => self.release(&root.meta).await,
            _ if root.meta.is_deleting() => self.leave(&root.meta).await,
            None | Some(Ok(false)) => self.leave(&root.meta).await,
            Some(Ok(true)) => self.split(&root, &object).await,
            Some(Err(why)) => Err(Error::invalid_spec(format!("the label {ROOT_LABEL} {why}"))),
        };
        outcome.inspect_err(|error| {
            self.events
                .failure(&root.meta.owner(kinds::DEPLOYMENT), error)
        })
    }

    fn forget(&self, key: &Key) {
        self.spreader.forget(&Queues::key_of_root(key));
    }
}

impl Roots {
    async fn split(&self, root: &Template, object: &Value) -> Outcome {
        let managed_fields =
            ManagedFields::deserialize(&object["metadata"]["managedFields"]).unwrap_or_default();
        if managed_fields.manager_of(&["status", "observedGeneration"])
            == Some("kube-controller-manager")
        {
            return Err(Error::stall(
                "HubRunsDeployments",
                "this hub runs Deployments itself; use a DeploymentSplit",
            ));
        }
        if self
            .cluster
            .set_finalizer(kinds::DEPLOYMENT, &root.meta, FINALIZER, true)
            .await?
        {
            return Ok(Done::nothing());
        }
        let spread = self.spread(root).await;
        if spread
            .as_ref()
            .is_err_and(|error| error.next == Next::Requeue)
        {
            return spread.and(Ok(Done::nothing()));
        }
        let old = DeploymentStatus::deserialize(&object["status"]).unwrap_or_default();
        let new = status::of_root(&old, root, spread.as_ref(), Timestamp::now());
        self.write_status(&root.meta, &json!(old), &json!(new))
            .await?;
        spread?.outcome
    }

    async fn spread(&self, root: &Template) -> Result<Report> {
        if root.meta.name.len() > LABEL_LIMIT {
            return Err(Error::invalid_spec(
                "the name of a root must fit in a label, which holds 63 characters",
            ));
        }
        let owner = root.meta.owner(kinds::DEPLOYMENT);
        let leaves = self.leaves_of(&owner)?;
        let is_pushed = |leaf: &Child| Record::of(leaf).is_some_and(|record| record.pushed);
        let progress = leaves.iter().map(|(member, leaf)| {
            Ok((
                member.clone(),
                Some(Progress::of(leaf)?).filter(|_| !is_pushed(leaf)),
            ))
        });
        let progress = progress.collect::<Result<_>>()?;
        let records: Vec<Record> = leaves
            .values()
            .filter_map(|leaf| Record::of(leaf))
            .collect();
        let placements: Vec<_> = records
            .iter()
            .filter_map(|record| record.placement.clone())
            .collect();
        let mut template = root.clone();
        let mut labels = root.meta.labels.to_map();
        labels.remove(ROOT_LABEL);
        template.meta.labels = labels.into();
        let in_members = in_members(&owner);
        let choices = Choices {
            failback: true,
            ..Choices::default()
        };
        let payload = self
            .spreader
            .gather(&in_members.key, &template, choices)
            .await?;
        let basis = records.first().map(|record| record.basis.as_str());
        let workload = Workload {
            owner: &in_members,
            template: &template,
            total: Total::Given(count(root.replicas)),
            targets: Targets::all(),
            choices,
            uncopied: uncopied(&template, &payload.dependencies),
            record: plan::Record {
                placements: &placements,
                basis,
                abandoned: abandoned(&root.meta)?,
            },
        };
        let form = Form::Root(&progress);
        let plan = self.spreader.plan(&workload, form).await?;
        let mut report = self.spreader.carry_out(&workload, form, &payload, &plan);
        self.warn(&owner, &report);
        let mut names = Vec::new();
        for view in plan.schedule.assignments.iter().map(plan::Assignment::view) {
            let placement = report.placements.iter().find(|at| at.target == view.name);
            if view.membership != Membership::Granted && placement.is_none() {
                continue;
            }
            let copy = plan
                .sessions
                .contains_key(&view.name)
                .then(|| view.copy.clone().unwrap_or_default());
            let pushed =
                copy.is_some() || leaves.get(&view.name).is_some_and(|leaf| is_pushed(leaf));
            let record = Record::new(placement, plan.schedule.basis.as_deref(), pushed);
            let key = owner
                .key
                .sibling(form.copy_name(&root.meta.name, &view.name));
            names.push(key.name.clone());
            // One bad leaf must not keep the others from being written.
            let wanted = leaf::manifest(&template, &view.name, &record);
            if let Err(error) = self.write_leaf(&owner, key, wanted, copy.as_ref()).await {
                report.outcome = Err(error);
            }
        }
        self.leaves
            .retain(&owner, |leaf| names.contains(&leaf.name))
            .await?;
        report.outcome = root.meta.check_pause().and(report.outcome);
        Ok(report)
    }

    fn warn(&self, root: &Owner, report: &Report) {
        for (reason, message) in &report.warnings {
            self.events.warning(root, *reason, message);
        }
    }

    async fn write_leaf(
        &self,
        owner: &Owner,
        key: Key,
        wanted: Value,
        copy: Option<&Progress>,
    ) -> Result<()> {
        if self.leaves.cache().get(&key)?.is_none() {
            let is_kcps = |leaf: &Meta| {
                leaf.owner_references
                    .iter()
                    .any(|root| root.uid == owner.uid)
            };
            self.leaves.adopt(owner, &key, is_kcps).await?;
        }
        self.leaves.apply(owner, key.clone(), wanted).await?;
        let Some((copy, leaf)) = copy.zip(self.leaves.cache().get(&key)?) else {
            return Ok(());
        };
        let old = leaf.decode::<Value>()?["status"].take();
        self.write_status(&leaf.meta, &old, &json!(status::of_leaf(&leaf, copy)?))
            .await
    }

    /// Lets go of a root, and touches no member.
    async fn release(&self, root: &Meta) -> Outcome {
        self.forget(&root.key());
        self.cluster
            .set_finalizer(kinds::DEPLOYMENT, root, FINALIZER, false)
            .await?;
        Ok(Done::nothing())
    }

    async fn leave(&self, root: &Meta) -> Outcome {
        if !root.has_finalizer(FINALIZER) {
            return Ok(Done::nothing());
        }
        let owner = root.owner(kinds::DEPLOYMENT).unpaused();
        let leaves = self.leaves_of(&owner)?;
        let records = leaves.values().filter_map(|leaf| Record::of(leaf));
        let ours: Vec<_> = records
            .filter(|record| record.pushed)
            .filter_map(|record| record.placement)
            .collect();
        // An empty basis says that the placements are all that there is to know.
        let record = plan::Record {
            placements: &ours,
            basis: Some(""),
            abandoned: abandoned(root)?,
        };
        let report = self
            .spreader
            .withdraw(&in_members(&owner), &record, None)
            .await?;
        self.warn(&owner, &report);
        let done = report.outcome?;
        if done.ready {
            self.leaves.prune(&owner, &[]).await?;
            self.cluster
                .set_finalizer(kinds::DEPLOYMENT, root, FINALIZER, false)
                .await?;
            self.spreader.forget(&in_members(&owner).key);
        }
        Ok(done)
    }

    /// By member.
    fn leaves_of(&self, root: &Owner) -> Result<BTreeMap<String, Arc<Child>>> {
        let prefix = format!("{}--", root.key.name);
        let leaves = self.leaves.of(root)?.into_iter();
        Ok(leaves
            .filter_map(|leaf| Some((leaf.meta.name.strip_prefix(&prefix)?.to_owned(), leaf)))
            .collect())
    }

    async fn write_status(&self, of: &Meta, old: &Value, new: &Value) -> Result<()> {
        let Some(status) = json::merge_patch(old, new) else {
            return Ok(());
        };
        self.cluster
            .patch_subresource::<serde::de::IgnoredAny>(
                kinds::DEPLOYMENT,
                &of.version(),
                quintet::client::Subresource::Status,
                json!({"status": status}),
            )
            .await
            .map(drop)
    }
}

fn in_members(root: &Owner) -> Owner {
    Owner {
        key: Queues::key_of_root(&root.key),
        ..root.clone()
    }
}

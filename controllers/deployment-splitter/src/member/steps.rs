//! The steps that bring a member in line with an order.

use std::{collections::BTreeSet, sync::Arc};

use quintet::{
    children::{Child, Children, Ownership, Scaler},
    meta::{Key, Labels, Meta, Owner, json, kinds},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::Session;
use crate::{
    model::{
        progress::{
            ORDERED_REPLICAS, Progress, TARGET, TEMPLATE_HASH, count, is_newly_adopted, signed,
        },
        template::Template,
    },
    plan::Choices,
    workload::{Dependencies, Sort},
};

/// On a copy: the dependencies that its pods may use. One that no copy lists is deleted.
const USES: &str = "quintet.dev/uses";
/// On a copy whose `replicas` we have let go of.
const AUTOSCALED: &str = "quintet.dev/member-autoscaling";
const KEEPER: &str = "*";

/// What one member should run of one workload.
pub struct Order {
    pub owner: Owner,
    /// If the member is the hub itself, the template has the copy's name. It must never be taken for one.
    pub template_uid: String,
    pub copy: Option<WantedCopy>,
    /// The workload is being deleted.
    pub is_withdrawal: bool,
}

#[derive(Clone)]
pub struct WantedCopy {
    pub name: String,
    pub template: Arc<Template>,
    pub replicas: u32,
    /// What an autoscaled copy must run at least, to take over from another.
    pub floor: u32,
    /// The member no longer grants the namespace, so nothing new may run there.
    pub may_only_shrink: bool,
    pub dependencies: Arc<Dependencies>,
    /// Given if a missing namespace is to be created.
    pub namespace_labels: Option<Labels>,
    pub choices: Choices,
}

/// `of` is `None` for a Deployment. A `version` is that of the object which the step is to change.
#[derive(Clone, PartialEq)]
pub enum Step {
    CreateNamespace(Labels),
    /// Fails if the Deployment of this name has this UID, which is the template's.
    CheckNotTemplate(String, String),
    /// Takes our marks off a Deployment that is not to be a copy.
    Disown(Box<Meta>),
    /// A dependency that cannot even be tried.
    Fail(Error),
    /// Makes a dependency ours that another hub made and no longer uses.
    TakeOver(Sort, Box<Meta>),
    /// Deletes a Secret whose type, which cannot be changed, is no longer the hub's.
    Discard(Box<Meta>),
    /// Marks the member's own Deployment as ours, so that the plan can start from what it runs.
    Adopt(String),
    Apply {
        of: Option<Sort>,
        name: String,
        wanted: Value,
        version: Option<String>,
        adopt: bool,
    },
    /// Removes what was added to an object, which an apply would keep.
    Restore(Option<Sort>, Arc<Child>, Value),
    /// Sets `replicas` alone, under a second field manager. A later apply can then leave it out without
    /// resetting it to 1.
    Scale(Box<Meta>, i32),
    /// The same, but only if an earlier step has kept the copy from being applied.
    ScaleIfBlocked(Box<Meta>, i32),
    /// The same, unless a HorizontalPodAutoscaler still targets the copy.
    ScaleIfNotAutoscaled(Box<Meta>, i32),
    Delete {
        of: Option<Sort>,
        name: String,
        version: Option<String>,
    },
}

impl WantedCopy {
    pub fn uses(&self) -> impl Iterator<Item = String> {
        self.dependencies.keys().map(|(sort, name)| sort.term(name))
    }

    /// The same, but large enough to take over from the autoscaled copies of `earlier` templates.
    fn taking_over_from(&self, earlier: &[Arc<Child>]) -> Result<Self> {
        let running = earlier
            .iter()
            .map(|copy| Ok(count(Progress::of(copy)?.wanted)))
            .sum::<Result<u32>>()?;
        Ok(Self {
            floor: self.floor.max(running),
            ..self.clone()
        })
    }

    /// Annotations stay behind: they hold the hub's revision number and GitOps tracking.
    fn manifest(&self, target: &str, live: Option<(&Child, &Progress)>) -> Value {
        let Template {
            meta, spec, hash, ..
        } = &*self.template;
        // Until the rollout is over, old pods may need what only the old template refers to.
        let rolling = live.filter(|(_, progress)| !progress.has_rolled_out(hash));
        let uses: BTreeSet<String> = self
            .uses()
            .chain(rolling.into_iter().flat_map(|(live, _)| listed_uses(live)))
            .collect();
        let autoscaled = self.choices.member_autoscaling && live.is_some();
        let annotations = json!({
            TEMPLATE_HASH: hash,
            TARGET: target,
            ORDERED_REPLICAS: (!autoscaled).then(|| self.replicas.to_string()),
            USES: Some(Vec::from_iter(uses).join(",")).filter(|list| !list.is_empty()),
            AUTOSCALED: autoscaled.then_some("true"),
        });
        let mut manifest =
            json!({"metadata": {"labels": meta.labels, "annotations": annotations}, "spec": spec});
        if !autoscaled
            && !live.is_some_and(|(live, progress)| is_held_by_autoscaler(live, progress))
        {
            manifest["spec"]["replicas"] = self.replicas.max(self.floor).into();
        }
        manifest
    }
}

/// Whether an autoscaler has scaled a copy that we never handed over. To undo that would only start and stop pods.
fn is_held_by_autoscaler(copy: &Child, progress: &Progress) -> bool {
    progress.scaler == Some(Scaler::Autoscaler) && copy.meta.annotation(AUTOSCALED).is_none()
}

pub(super) fn listed_uses(copy: &Child) -> impl Iterator<Item = String> {
    copy.meta
        .annotation(USES)
        .into_iter()
        .flat_map(|list| list.split(','))
        .map(Into::into)
}

/// The patch that removes what `live` has beyond `wanted`, where that changes what pods get. Pod
/// annotations are spared: they hold a restart that was made in the member.
fn additions(of: Option<Sort>, wanted: &Value, live: &Value) -> Option<Value> {
    let part = |object: &Value| {
        let mut spec = object["spec"].clone();
        if of.is_some() || !spec.is_object() {
            return json!({"data": object["data"], "binaryData": object["binaryData"]});
        }
        spec["template"]["metadata"] = json!({"labels": spec["template"]["metadata"]["labels"]});
        spec["replicas"] = Value::Null;
        json!({"spec": spec})
    };
    let wanted = part(wanted);
    let live = part(live);
    json::merge_patch(&live, &wanted).filter(|_| !json::is_subset(&live, &wanted))
}

/// Dependencies belong to the namespace, since several workloads may share one.
fn keeper(owner: &Owner) -> Owner {
    Owner::named(kinds::NAMESPACE, owner.key.sibling(KEEPER))
}

/// What was there before us may have users that we know nothing of.
pub(super) fn is_ours_to_delete(dependency: &Child, manager: &Ownership) -> bool {
    let meta = &dependency.meta;
    dependency.owner_key() == Some(Key::new(&meta.namespace, KEEPER))
        && meta.controller().is_none()
        && !dependency.is_adopted()
        && !meta.is_deleting()
        && !manager.is_from_another_cluster(meta)
}

fn shrink(copy: &WantedCopy, live: Option<(&Child, &Progress)>) -> Vec<Step> {
    let replicas = signed(copy.replicas);
    let too_large = live.filter(|(_, progress)| progress.wanted > replicas);
    too_large
        .map(|(live, _)| Step::Scale(Box::new(live.meta.clone()), replicas))
        .into_iter()
        .collect()
}

impl Session {
    /// Reads caches only. `spare` are the dependencies to delete, and `unseen` names a copy that we
    /// may have made and that the cache may not show yet.
    pub(super) fn steps(
        &self,
        order: &Order,
        spare: &[Key],
        unseen: Option<&str>,
    ) -> Result<Vec<Step>> {
        let owner = &order.owner;
        let mut ours = self.copies.of(owner)?;
        // An adoption that never got as far as a write is undone, so that the user can back out of it.
        let is_spared = |it: &Child| {
            it.meta.uid == order.template_uid || (order.is_withdrawal && is_newly_adopted(it))
        };
        if let Some(spared) = ours.iter().find(|copy| is_spared(copy)) {
            return Ok(vec![Step::Disown(Box::new(spared.meta.clone()))]);
        }
        let mut steps = Vec::new();
        if let Some(copy) = &order.copy {
            let live = ours
                .iter()
                .find(|live| live.meta.name == copy.name)
                .cloned();
            let progress = live.as_deref().map(Progress::of).transpose()?;
            let live = live.as_deref().zip(progress.as_ref());
            steps = match live {
                _ if copy.may_only_shrink => shrink(copy, live),
                None if copy.choices.member_autoscaling => {
                    self.write(order, &copy.taking_over_from(&ours)?, None)?
                }
                _ => self.write(order, copy, live)?,
            };
            // The copy of an earlier template runs until this one can take over.
            let has_taken_over =
                progress.is_some_and(|progress| progress.has_rolled_out(&copy.template.hash));
            ours.retain(|other| other.meta.name != copy.name && has_taken_over);
        } else if let Some(name) = unseen.filter(|_| ours.is_empty()) {
            steps.push(Step::Delete {
                of: None,
                name: name.into(),
                version: None,
            });
        }
        let delete = |of, meta: &Meta| Step::Delete {
            of,
            name: meta.name.clone(),
            version: Some(meta.resource_version.clone()),
        };
        steps.extend(
            ours.iter()
                .filter(|old| !old.meta.is_deleting())
                .map(|old| delete(None, &old.meta)),
        );

        for (&sort, children) in &self.dependencies {
            for name in spare
                .iter()
                .filter_map(|term| term.name.strip_prefix(&sort.term("")))
            {
                let live = children
                    .cache()
                    .get(&owner.key.sibling(name))
                    .ok()
                    .flatten();
                let unused = live.filter(|it| is_ours_to_delete(it, &self.link.manager));
                steps.extend(unused.map(|unused| delete(Some(sort), &unused.meta)));
            }
        }
        Ok(steps)
    }

    /// The steps that write a copy, and before that what it needs.
    fn write(
        &self,
        order: &Order,
        copy: &WantedCopy,
        live: Option<(&Child, &Progress)>,
    ) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        if live.is_none() {
            steps.push(Step::CheckNotTemplate(
                copy.name.clone(),
                order.template_uid.clone(),
            ));
            steps.extend(copy.namespace_labels.clone().map(Step::CreateNamespace));
        }
        for ((sort, name), wanted) in copy.dependencies.iter() {
            if let Some(wanted) = wanted {
                let written = self.write_dependency(&order.owner, *sort, name, wanted, copy);
                steps.extend(written.unwrap_or_else(|error| vec![Step::Fail(error)]));
            }
        }
        let apply = self.apply(
            &order.owner,
            None,
            &copy.name,
            &copy.manifest(&self.link.target, live),
            copy,
        )?;
        let Some((live, progress)) = live else {
            return Ok(steps.into_iter().chain(apply).collect());
        };
        let meta = Box::new(live.meta.clone());
        let replicas = signed(copy.replicas);
        if copy.choices.member_autoscaling {
            let floor = signed(copy.floor);
            // First, since it holds even if a dependency is refused.
            if live.meta.annotation(AUTOSCALED).is_none() || progress.wanted < floor {
                steps.insert(0, Step::Scale(meta, progress.wanted.max(floor)));
            }
            steps.extend(apply);
        } else if progress.wanted == replicas {
            steps.extend(apply);
        } else if is_held_by_autoscaler(live, progress) {
            steps.push(apply.unwrap_or(Step::ScaleIfNotAutoscaled(meta, replicas)));
        } else if let Some(apply) = apply {
            steps.extend([apply, Step::ScaleIfBlocked(meta, replicas)]);
        }
        Ok(steps)
    }

    fn write_dependency(
        &self,
        owner: &Owner,
        sort: Sort,
        name: &str,
        wanted: &Value,
        copy: &WantedCopy,
    ) -> Result<Vec<Step>> {
        let (children, _) = self.place(owner, Some(sort))?;
        let mut steps = Vec::new();
        if let Some(live) = children.cache().get(&owner.key.sibling(name))? {
            let meta = Box::new(live.meta.clone());
            if self.link.manager.is_from_another_cluster(&meta) {
                let is_in_use = self
                    .courier
                    .ledger
                    .lock()
                    .has_a_stranger(&owner.key.sibling(sort.term(name)));
                steps.extend((!is_in_use).then_some(Step::TakeOver(sort, meta)));
            } else if sort == Sort::Secret
                && !live.is_adopted()
                && live.decode::<Value>()?["type"] != wanted["type"]
            {
                steps.push(Step::Discard(meta));
            }
        }
        steps.extend(self.apply(owner, Some(sort), name, wanted, copy)?);
        Ok(steps)
    }

    fn apply(
        &self,
        owner: &Owner,
        of: Option<Sort>,
        name: &str,
        wanted: &Value,
        copy: &WantedCopy,
    ) -> Result<Option<Step>> {
        let ((children, owner), key) = (self.place(owner, of)?, owner.key.sibling(name));
        Ok(match children.cache().get(&key)? {
            Some(live) if children.is_applied(&owner, &key, wanted)? => {
                // The member's own keys in what was there before us may have users too.
                if of.is_some() && live.is_adopted() {
                    return Ok(None);
                }
                let patch = additions(of, &live.expected(wanted)?, &live.decode()?);
                patch.map(|patch| Step::Restore(of, live, patch))
            }
            live => {
                let version = live.map(|live| live.meta.resource_version.clone());
                let adopt = copy.choices.adopt;
                Some(Step::Apply {
                    of,
                    name: name.into(),
                    wanted: wanted.clone(),
                    version,
                    adopt,
                })
            }
        })
    }

    pub(super) fn place(&self, owner: &Owner, of: Option<Sort>) -> Result<(&Children, Owner)> {
        let Some(sort) = of else {
            return Ok((&self.copies, owner.clone()));
        };
        let children = self
            .dependencies
            .get(&sort)
            .ok_or_else(|| Error::invalid_spec("Secrets are not copied"))?;
        Ok((children, keeper(owner)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_to_the_pods_are_drift_but_a_restart_in_the_member_is_not() {
        let wanted = json!({"spec": {"template": {"spec": {"containers": [{"name": "web"}]}}}});
        let mut live = wanted.clone();
        live["spec"]["replicas"] = 3.into();
        live["spec"]["template"]["metadata"] = json!({"annotations": {"restartedAt": "now"}});
        assert_eq!(additions(None, &wanted, &live), None);
        live["spec"]["minReadySeconds"] = 500.into();
        live["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A"}]);
        let patch =
            json!({"spec": {"minReadySeconds": null, "template": wanted["spec"]["template"]}});
        assert_eq!(additions(None, &wanted, &live), Some(patch));

        let wanted = json!({"data": {"a": "1"}});
        let live = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(
            additions(Some(Sort::ConfigMap), &wanted, &live),
            Some(json!({"data": {"b": null}}))
        );
    }
}

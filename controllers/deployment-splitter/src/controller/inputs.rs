//! Reads from the hub what a workload's copies are made from, and what else a split's plan needs.

use std::sync::Arc;

use quintet::{
    cache::Listing,
    client::Cluster,
    meta::{Key, Labels, Meta, Owner, kinds},
    outcome::Result,
};

use super::context::Context;
use crate::{
    api::split::{CachedSplit, Spec, Status, group_term},
    model::{
        group::Group,
        source::{CopySource, revision_of},
        split::ValidSpec,
        staging::Staging,
        template::Template,
        workload::{Record, Total, Workload},
    },
    plan::{adjust, admission},
    watches::Fetched,
};

/// What is read from the hub for one split.
pub struct SplitInputs<'a> {
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub owner: Owner,
    pub valid: ValidSpec,
    /// The status as the last reconcile left it.
    pub last: Status,
    pub source: CopySource,
    pub last_good: Option<CopySource>,
    /// The splits of its group, with itself.
    pub group: Listing<CachedSplit>,
}

impl SplitInputs<'_> {
    /// The split in the form that the plan takes.
    pub fn workload(&self) -> Result<Workload<'_>> {
        let Self {
            meta, spec, last, ..
        } = self;
        let record = Record {
            revision: last.revision.as_deref(),
            ..Record::new(meta, &last.placements, last.basis.as_deref())?
        };
        let total = Total::of(meta, spec, last);
        let mut workload = Workload::new(&self.owner, &self.valid, &self.source, total, record);
        let others = self
            .group
            .iter()
            .filter(|(key, split)| key.name != meta.name && !split.meta.is_deleting())
            .map(|(key, split)| (key.name.as_str(), &split.status));
        workload.group = spec.group().map(|name| Group::new(name, last, others));
        if let Some(waves) = &self.valid.waves {
            workload.staging = Some(Staging {
                waves,
                last: last.rollout.as_deref(),
                last_good: self.last_good.as_ref(),
                unstaged_revision: self.source.unstaged_revision()?,
            });
        }
        Ok(workload)
    }
}

/// The splits in the group of `split`.
pub fn group(context: &Context, split: &Meta, spec: &Spec) -> Result<Listing<CachedSplit>> {
    match spec.group() {
        Some(group) => context
            .workloads
            .splits
            .cache
            .find(&group_term(&split.namespace, group)),
        None => Ok(Listing::new()),
    }
}

/// The present revision of `workload`.
pub async fn copy_source(
    context: &Context,
    workload: &Key,
    template: Template,
    spec: &ValidSpec,
) -> Result<CopySource> {
    admission::check_namespace(workload, &context.namespace)?;
    let targets = context.members.targets.cache.list(None)?;
    let members = targets
        .iter()
        .map(|(key, target)| (key.name.as_str(), target.meta.labels.to_map()));
    let mut named = adjust::named_in_members(&template, &spec.overrides, members);
    for name in &spec.included {
        named.anywhere.insert(name.clone());
        named.optional.remove(name);
    }
    let watches = &context.dependencies;
    let Fetched {
        dependencies,
        versions,
    } = watches
        .fetch(workload, &template, named.anywhere, spec.choices.opt_ins)
        .await?;
    let mut source = CopySource {
        lingering: watches.lingering(workload, &dependencies),
        dependencies: Arc::new(dependencies),
        versions,
        overrides: spec.overrides.clone(),
        optional: named.optional,
        ..CopySource::of(template)
    };
    source.revision = match spec.waves {
        Some(_) => revision_of(&source.to_text()?),
        None => source.unstaged_revision()?,
    };
    if spec.choices.create_namespace {
        source.namespace_labels =
            Some(pod_security_labels(&context.hub, &workload.namespace).await?);
    }
    Ok(source)
}

/// The Pod Security labels that `namespace` has on the `hub`.
pub async fn pod_security_labels(hub: &Cluster, namespace: &str) -> Result<Labels> {
    let namespace = hub
        .get_meta(kinds::NAMESPACE, &Key::global(namespace))
        .await?;
    let mut labels = namespace.unwrap_or_default().labels.to_map();
    labels.retain(|name, _| name.starts_with("pod-security.kubernetes.io/"));
    Ok(labels)
}

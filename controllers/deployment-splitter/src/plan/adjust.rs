//! Adjusts a revision for one member: by the overrides that pick the member, and by its share.

use std::{collections::BTreeSet, sync::Arc};

use quintet::{meta::Labels, outcome::Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::names::ADJUSTED_ANNOTATION,
    model::{
        dependencies::{Dependencies, DependencyKind, DependencyName, named_by_pod},
        member::ObservedMember,
        overrides::{Override, Overrides},
        source::CopySource,
        template::Template,
    },
};

/// `source` with the overrides of `member`. Fails if any of them does not apply.
pub fn with_overrides(source: &CopySource, member: &ObservedMember) -> Result<CopySource> {
    if source.overrides.all().is_empty() {
        return Ok(source.clone());
    }
    let overrides = source.overrides.of(&member.name, &member.labels);
    let template = patched_template(&source.template, &overrides)?;
    let named = named_by_pod(template.pod_spec());
    let mut dependencies = Dependencies::clone(&source.dependencies);
    for entry in overrides.iter().filter(|entry| entry.kind.is_some()) {
        override_dependencies(entry, &mut dependencies)?;
    }
    dependencies.retain(|name, _| named.contains(name) || !source.optional.contains(name));
    Ok(CopySource {
        template: Arc::new(template),
        dependencies: Arc::new(dependencies),
        ..source.clone()
    })
}

/// The dependencies that the pods name in any of the `members`, which are given by name and labels,
/// and those that they name in all of them.
pub fn named_in_members<'a>(
    template: &Template,
    overrides: &Overrides,
    members: impl IntoIterator<Item = (&'a str, Labels)>,
) -> PodDependencies {
    let mut anywhere = named_by_pod(template.pod_spec());
    let mut everywhere = anywhere.clone();
    for (name, labels) in members {
        let picking = overrides.of(name, &labels);
        // A patch that does not apply is reported for its member, which then gets nothing.
        if !picking.is_empty()
            && let Ok(patched) = patched_template(template, &picking)
        {
            let named = named_by_pod(patched.pod_spec());
            everywhere.retain(|name| named.contains(name));
            anywhere.extend(named);
        }
    }
    PodDependencies {
        optional: &anywhere - &everywhere,
        anywhere,
    }
}

/// The result of [`named_in_members`].
pub struct PodDependencies {
    pub anywhere: BTreeSet<DependencyName>,
    /// Those that the pods of some member do not name.
    pub optional: BTreeSet<DependencyName>,
}

fn patched_template(template: &Template, overrides: &[&Override]) -> Result<Template> {
    let metadata = json!({"labels": template.meta.labels, "annotations": {}});
    let mut manifest = json!({"metadata": metadata, "spec": template.spec});
    for entry in overrides.iter().filter(|entry| entry.kind.is_none()) {
        if entry
            .name
            .as_ref()
            .is_some_and(|name| *name != template.meta.name)
        {
            return Err(entry.failure("the Deployment that it names is not the template"));
        }
        entry.apply("the Deployment", &mut manifest)?;
    }
    let map = |name: &str| Labels::deserialize(&manifest["metadata"][name]).unwrap_or_default();
    let mut patched = template.clone();
    patched.meta.labels = map("labels").into();
    patched.meta.annotations = map("annotations").into();
    patched.spec = manifest["spec"].take();
    Ok(patched)
}

fn override_dependencies(entry: &Override, dependencies: &mut Dependencies) -> Result<()> {
    if entry.patch.is_none() {
        dependencies.retain(|name, _| !entry.is_for(name));
        return Ok(());
    }
    if !dependencies.keys().any(|name| entry.is_for(name)) {
        return Err(entry.failure("no such object follows the template"));
    }
    for (name, manifest) in dependencies {
        if entry.is_for(name)
            && let Some(manifest) = manifest
        {
            entry.apply(&name.term(), manifest)?;
            mark_adjusted(manifest);
        }
    }
    Ok(())
}

/// Lowers each disruption budget's `minAvailable`, which counts the pods of all members, to the part
/// of a member that has this `share` of the `total`. Left whole, it could block every node drain.
pub fn divide_budgets(source: &mut CopySource, share: u32, total: u32) {
    let is_budget = |name: &DependencyName| name.kind == DependencyKind::DisruptionBudget;
    if share >= total || !source.dependencies.keys().any(is_budget) {
        return;
    }
    for (name, manifest) in Arc::make_mut(&mut source.dependencies) {
        if is_budget(name)
            && let Some(budget) = manifest
            && !is_adjusted(budget)
            && let Some(whole) = budget["spec"]["minAvailable"].as_u64()
        {
            budget["spec"]["minAvailable"] = (whole * u64::from(share) / u64::from(total)).into();
            mark_adjusted(budget);
        }
    }
}

fn mark_adjusted(manifest: &mut Value) {
    manifest["metadata"]["annotations"][ADJUSTED_ANNOTATION] = "true".into();
}

/// Whether `manifest` differs from the hub's object.
pub fn is_adjusted(manifest: &Value) -> bool {
    !manifest["metadata"]["annotations"][ADJUSTED_ANNOTATION].is_null()
}

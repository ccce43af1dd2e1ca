//! What the copies of a workload are made from, and the form in which that is stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use quintet::{
    meta::{Labels, PackedLabels, json, sha256},
    outcome::Result,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    dependencies::{Dependencies, DependencyName},
    overrides::Overrides,
    template::Template,
};
use crate::api::overrides::Override;

/// One revision of a workload: its template, with its dependencies and overrides.
#[derive(Clone)]
pub struct CopySource {
    /// The hash that a copy of this revision carries.
    pub revision: String,
    pub template: Arc<Template>,
    pub dependencies: Arc<Dependencies>,
    /// The resource version that each staged dependency has on the hub, by its term.
    pub versions: BTreeMap<String, String>,
    pub overrides: Arc<Overrides>,
    /// The dependencies that the pods name in some members and, through overrides, not in others.
    pub optional: BTreeSet<DependencyName>,
    /// The attachments that have only just left the hub, and that the members keep for now.
    pub lingering: Vec<DependencyName>,
    /// The labels of the namespace, if a member that lacks the namespace is to get it.
    pub namespace_labels: Option<Labels>,
}

/// A [`CopySource`] as it is stored on the hub for a staged rollout. Secrets are in it by name only.
#[derive(Deserialize, Serialize)]
struct Stored {
    name: String,
    labels: Labels,
    spec: Value,
    dependencies: Dependencies,
    overrides: Vec<Override>,
    optional: BTreeSet<DependencyName>,
}

impl CopySource {
    /// The source of a workload that has no dependencies and no overrides. The template's annotations
    /// stay on the hub: they hold the hub's revision number and GitOps tracking.
    pub fn of(mut template: Template) -> Self {
        template.meta.annotations = PackedLabels::default();
        Self {
            revision: template.hash.clone(),
            template: Arc::new(template),
            dependencies: Arc::default(),
            versions: BTreeMap::new(),
            overrides: Arc::default(),
            optional: BTreeSet::new(),
            lingering: Vec::new(),
            namespace_labels: None,
        }
    }

    /// The revision without `spec.rollout`. It leaves the dependencies out, so that a change to one
    /// of them causes no write to the copies.
    pub fn unstaged_revision(&self) -> Result<String> {
        if self.overrides.spec.is_empty() {
            return Ok(self.template.hash.clone());
        }
        let overrides = json::encode(&self.overrides.spec)?;
        Ok(revision_of(&format!("{}{overrides}", self.template.hash)))
    }

    /// The text to store. With `spec.rollout`, the revision is [`revision_of`] this text.
    pub fn to_text(&self) -> Result<String> {
        let mut dependencies = Dependencies::clone(&self.dependencies);
        for (name, manifest) in &mut dependencies {
            if !name.kind.is_staged() {
                *manifest = None;
            }
        }
        let stored = Stored {
            name: self.template.meta.name.clone(),
            labels: self.template.meta.labels.to_map(),
            spec: self.template.spec.clone(),
            dependencies,
            overrides: self.overrides.spec.clone(),
            optional: self.optional.clone(),
        };
        Ok(json::encode(&stored)?.to_string())
    }

    /// The earlier `revision` of this source, from its stored `text`. `None` if the text is not what
    /// the controller stored: the members get nothing that someone has slipped in there.
    pub fn earlier(&self, revision: &str, text: &str) -> Option<Self> {
        if revision_of(text) != revision {
            return None;
        }
        let stored: Stored = json::decode(text).ok()?;
        let mut template = Template::clone(&self.template);
        template.meta.name = stored.name;
        template.meta.labels = stored.labels.into();
        template.spec = stored.spec;
        Some(Self {
            revision: revision.into(),
            template: Arc::new(template),
            dependencies: Arc::new(stored.dependencies),
            overrides: Arc::new(Overrides::new(stored.overrides).ok()?),
            optional: stored.optional,
            ..self.clone()
        })
    }
}

/// The revision whose content is `text`.
pub fn revision_of(text: &str) -> String {
    sha256(text)[..16].into()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::model::dependencies::DependencyKind;

    fn source(setting: &str) -> CopySource {
        let template = json!({"metadata": {"name": "web"}, "spec": {"paused": false}});
        let data = || Some(json!({"data": {"key": setting}}));
        let dependencies = [
            (DependencyKind::ConfigMap.named("settings"), data()),
            (DependencyKind::Secret.named("password"), data()),
        ];
        CopySource {
            dependencies: Arc::new(dependencies.into()),
            ..CopySource::of(from_value(template).unwrap())
        }
    }

    #[test]
    fn a_stored_revision_has_its_config_maps_and_no_secret_and_is_refused_once_edited() {
        let text = source("old").to_text().unwrap();
        assert_eq!(text.matches("old").count(), 1, "{text}");
        let revision = revision_of(&text);
        let earlier = source("new").earlier(&revision, &text).unwrap();
        assert_eq!(earlier.to_text().unwrap(), text);
        let edited = text.replace("old", "bad");
        assert!(source("new").earlier(&revision, &edited).is_none());
    }
}

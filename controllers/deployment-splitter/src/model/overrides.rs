//! `spec.overrides`, validated, and what one of them does to a manifest.

use quintet::{
    meta::{Labels, json, kinds},
    outcome::{Error, Result},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    dependencies::{DependencyKind, DependencyName},
    targets::Targets,
};
use crate::api::{Reason, overrides as api};

/// The top-level fields that a patch may reach into, beside the labels and the annotations. A
/// Role's rules and a binding's subjects are not among them: to write a split takes fewer rights.
const PATCHABLE: [&str; 5] = [
    "spec",
    "data",
    "binaryData",
    "imagePullSecrets",
    "automountServiceAccountToken",
];

/// The overrides of a split, in order.
#[derive(Default)]
pub struct Overrides {
    /// As the user wrote them.
    pub spec: Vec<api::Override>,
    entries: Vec<Override>,
}

/// One entry of `spec.overrides`.
pub struct Override {
    /// Such as `spec.overrides[2]`.
    field: String,
    pub targets: Targets,
    /// `None` is the copy.
    pub kind: Option<DependencyKind>,
    pub name: Option<String>,
    /// `None` omits the dependency.
    pub patch: Option<json_patch::Patch>,
}

impl Overrides {
    /// Validates `spec`.
    pub fn new(spec: Vec<api::Override>) -> Result<Self> {
        let entries = spec.iter().enumerate();
        let entries = entries
            .map(|(index, entry)| Override::new(format!("spec.overrides[{index}]"), entry))
            .collect::<Result<_>>()?;
        Ok(Self { spec, entries })
    }

    /// Every override.
    pub fn all(&self) -> &[Override] {
        &self.entries
    }

    /// The overrides that pick one member.
    pub fn of(&self, name: &str, labels: &Labels) -> Vec<&Override> {
        let picks = |entry: &&Override| entry.targets.find(name, labels).is_some();
        self.entries.iter().filter(picks).collect()
    }
}

impl Override {
    fn new(field: String, spec: &api::Override) -> Result<Self> {
        let invalid = |why: &str| Error::invalid_spec(format!("{field}: {why}"));
        let kind = match spec.kind.as_deref() {
            Some(kind) if !kind.eq_ignore_ascii_case(kinds::DEPLOYMENT.name) => {
                let unknown = |why| invalid(&format!("the kind {why}, or Deployment"));
                Some(DependencyKind::parse(kind).map_err(unknown)?)
            }
            _ => None,
        };
        let patch = match (&spec.patch, spec.omit.unwrap_or(false)) {
            (Some(operations), false) => {
                Some(parse_patch(operations, kind).map_err(|why| invalid(&why))?)
            }
            (None, true) if kind.is_some() => None,
            (None, true) => return Err(invalid("omit needs the kind of a dependency")),
            _ => return Err(invalid("give either patch or omit")),
        };
        let targets = spec.targets.as_deref().unwrap_or_default();
        Ok(Self {
            targets: Targets::picking(&format!("{field}.targets"), targets)?,
            field,
            kind,
            name: spec.name.clone(),
            patch,
        })
    }

    /// Whether this is for `dependency`.
    pub fn is_for(&self, dependency: &DependencyName) -> bool {
        self.kind == Some(dependency.kind)
            && self
                .name
                .as_ref()
                .is_none_or(|name| *name == dependency.name)
    }

    /// Patches `manifest`, which `object` names in an error.
    pub fn apply(&self, object: &str, manifest: &mut Value) -> Result<()> {
        let Some(patch) = &self.patch else {
            return Ok(());
        };
        // A patch that adds a label or a key must not depend on whether there is one already.
        for map in ["/metadata/labels", "/metadata/annotations", "/data"] {
            if let Some(empty @ Value::Null) = manifest.pointer_mut(map) {
                *empty = json!({});
            }
        }
        let failed = |why: String| self.failure(&format!("it does not apply to {object}: {why}"));
        json_patch::patch(manifest, patch).map_err(|error| failed(error.to_string()))?;
        for map in ["labels", "annotations"] {
            if Option::<Labels>::deserialize(&manifest["metadata"][map]).is_err() {
                return Err(failed(format!("the {map} must be strings")));
            }
        }
        Ok(())
    }

    /// The error that says `why` this cannot be applied.
    pub fn failure(&self, why: &str) -> Error {
        Error::wait(Reason::OverrideFailed, format!("{}: {why}", self.field))
    }
}

fn parse_patch(
    operations: &[api::Operation],
    kind: Option<DependencyKind>,
) -> Result<json_patch::Patch, String> {
    let patch = json::encode(&operations).map_err(|error| error.message)?;
    let patch = json::decode(&patch.to_string()).map_err(|why| format!("patch{why}"))?;
    for operation in operations {
        for path in [&operation.path].into_iter().chain(&operation.from) {
            check_path(path, kind)?;
        }
    }
    Ok(patch)
}

fn check_path(path: &str, kind: Option<DependencyKind>) -> Result<(), String> {
    let steps: Vec<&str> = path.split('/').skip(1).collect();
    match steps.as_slice() {
        ["spec", "replicas"] if kind.is_none() => {
            Err("a member's replicas are set by spec.targets, and not by a patch".into())
        }
        ["spec"] => Err("a patch must name a field within /spec".into()),
        ["metadata", "labels" | "annotations", ..] => Ok(()),
        [first, ..] if PATCHABLE.contains(first) => Ok(()),
        _ => Err(format!(
            "a patch cannot change {path:?}, but only labels, annotations, and {}",
            PATCHABLE.join(", ")
        )),
    }
}

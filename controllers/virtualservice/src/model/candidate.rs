//! What Services and workloads have in common as callers, and what a Namespace says for them.

use quintet::{
    cache::Projection,
    meta::{Key, Labels, Meta, Owner, PackedLabels, PartialObject},
};
use serde::Deserialize;

use crate::api::{
    caller_key,
    names::{DEPENDENCIES, DEPENDENCY_SELECTOR, LAZY_XDS},
};

/// The annotation `lazy-xds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Restrict,
    Observe,
    Off,
    /// Some other value. Nothing is guessed from it, and nothing learned is lost over it.
    Invalid,
}

impl Mode {
    pub fn of(meta: &Meta) -> Option<Self> {
        meta.annotation(LAZY_XDS)
            .map(|value| match quintet::parse::parse_bool(value) {
                Ok(true) => Self::Restrict,
                Ok(false) => Self::Off,
                Err(_) if value.trim().eq_ignore_ascii_case("observe") => Self::Observe,
                Err(_) => Self::Invalid,
            })
    }

    /// Whether a Service or a workload with this `mode` is a caller.
    pub fn makes_a_caller(mode: Option<Self>) -> bool {
        mode.is_some_and(|mode| mode != Self::Off)
    }
}

/// The annotations that declare dependencies, as written.
#[derive(Debug, PartialEq)]
pub struct Declarations {
    pub list: Box<str>,
    pub selectors: Box<str>,
}

impl Declarations {
    fn of(meta: &Meta) -> Option<Box<Self>> {
        let [list, selectors] =
            [DEPENDENCIES, DEPENDENCY_SELECTOR].map(|name| meta.annotation(name));
        list.or(selectors)?;
        Some(Box::new(Self {
            list: list.unwrap_or_default().into(),
            selectors: selectors.unwrap_or_default().into(),
        }))
    }
}

/// A Service or a workload, as one that may be a caller.
#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub uid: Box<str>,
    pub paused: bool,
    /// Why `quintet.dev/paused` cannot be read.
    pub unreadable_pause: Option<Box<str>>,
    /// The object's own `lazy-xds`.
    pub mode: Option<Mode>,
    pub declarations: Option<Box<Declarations>>,
    /// The labels that pick its pods. Empty if it has no pods.
    pub selector: PackedLabels,
}

impl Candidate {
    pub fn new(meta: &Meta, selector: PackedLabels) -> Self {
        Self {
            uid: meta.uid.as_str().into(),
            paused: meta.is_paused(),
            unreadable_pause: meta.check_pause().err().map(|error| error.message.into()),
            mode: Mode::of(meta),
            declarations: Declarations::of(meta),
            selector,
        }
    }

    /// The mode in force: the candidate's own, or else that of its `namespace`. With no selector
    /// there is none, since a Sidecar would then cover the whole namespace.
    pub fn mode_in(&self, namespace: Option<&Namespace>) -> Option<Mode> {
        let inherited = namespace.and_then(|namespace| namespace.mode);
        let inherited = inherited.filter(|&mode| mode != Mode::Off);
        self.mode
            .or(inherited)
            .filter(|_| !self.selector.is_empty())
    }

    /// The object behind the key `caller`, as the owner of children and the subject of Events.
    pub fn owner(&self, caller: &Key) -> Owner {
        let (kind, key) = caller_key::object_of(caller);
        Owner {
            kind,
            key,
            uid: self.uid.to_string(),
            paused: self.paused,
        }
    }
}

/// A Namespace's labels, and the annotations that its callers inherit.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject")]
pub struct Namespace {
    pub mode: Option<Mode>,
    pub declarations: Option<Box<Declarations>>,
    pub labels: Labels,
}

impl From<PartialObject> for Namespace {
    fn from(PartialObject { metadata, .. }: PartialObject) -> Self {
        Self {
            mode: Mode::of(&metadata),
            declarations: Declarations::of(&metadata),
            labels: metadata.labels.to_map(),
        }
    }
}

impl Projection for Namespace {}

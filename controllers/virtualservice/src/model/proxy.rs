//! Projections of what configures a caller's own proxy: Sidecars, Telemetries and EnvoyFilters.

use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Meta, MetaWithManagedFields, PackedLabels, PartialObject},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{extension::Mentions, own_hosts, ownership::is_managed};
use crate::{
    api::{
        caller_key,
        names::{LAZYXDS, RECOMMENDED, REVISION, caller_of},
    },
    model::host::Import,
};

/// An object with the labels and field managers that tell who wrote it.
#[derive(Deserialize)]
struct WithManagedFields {
    metadata: MetaWithManagedFields,
    #[serde(default)]
    spec: Value,
}

fn is_lazyxds(
    MetaWithManagedFields {
        managed_fields,
        meta,
    }: &MetaWithManagedFields,
) -> bool {
    let marked = meta.label("app.kubernetes.io/managed-by") == Some(LAZYXDS);
    (marked || managed_fields.has_manager(LAZYXDS)) && caller_of(&meta.key()).is_some()
}

/// A Sidecar, by who wrote it: this controller, lazyxds or a user.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WithManagedFields")]
pub enum Sidecar {
    Managed { own_hosts: Box<[Box<str>]> },
    Lazyxds { uid: String, hosts: Vec<String> },
    Users(Box<UsersSidecar>),
}

/// A Sidecar that a user wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct UsersSidecar {
    pub created: Timestamp,
    /// The pods that the object selects. Empty if it is for the whole namespace.
    pub selector: PackedLabels,
    /// The only revision of istiod that reads the object, if its label names one.
    pub revision: Option<Box<str>>,
    pub spec: Value,
    /// Whether the object came from `recommend`.
    pub is_recommended: bool,
    own_hosts: Box<[Box<str>]>,
}

impl Sidecar {
    /// The hosts of the controller's ServiceEntries that the Sidecar names.
    pub fn own_hosts(&self) -> &[Box<str>] {
        match self {
            Self::Managed { own_hosts } => own_hosts,
            Self::Users(sidecar) => &sidecar.own_hosts,
            Self::Lazyxds { .. } => &[],
        }
    }
}

impl From<WithManagedFields> for Sidecar {
    fn from(WithManagedFields { metadata, spec }: WithManagedFields) -> Self {
        let meta = &metadata.meta;
        let owner = meta.controller().map(|owner| &owner.name);
        let caller = caller_of(&meta.key()).map(|caller| caller_key::object_of(&caller).1.name);
        if is_managed(meta) || (owner.is_some() && owner == caller.as_ref()) {
            Self::Managed {
                own_hosts: own_hosts_in(&spec),
            }
        } else if is_lazyxds(&metadata) {
            Self::Lazyxds {
                hosts: hosts_in(&spec).map(Into::into).collect(),
                uid: metadata.meta.uid,
            }
        } else {
            Self::Users(Box::new(UsersSidecar::new(meta, spec)))
        }
    }
}

/// The entries of every egress listener in a Sidecar's `spec`.
fn hosts_in(spec: &Value) -> impl Iterator<Item = &str> {
    let listeners = spec["egress"].as_array().into_iter().flatten();
    let hosts = listeners.filter_map(|listener| listener["hosts"].as_array());
    hosts.flatten().filter_map(Value::as_str)
}

fn own_hosts_in(spec: &Value) -> Box<[Box<str>]> {
    let own = hosts_in(spec).filter(|entry| entry.ends_with(own_hosts::DOMAIN));
    own.filter_map(|entry| Some(entry.split_once('/')?.1.into()))
        .collect()
}

impl UsersSidecar {
    pub fn new(meta: &Meta, spec: Value) -> Self {
        Self {
            created: meta.creation_timestamp,
            selector: PackedLabels::deserialize(&spec["workloadSelector"]["labels"])
                .unwrap_or_default(),
            revision: meta.label(REVISION).map(Into::into),
            is_recommended: meta.annotation(RECOMMENDED).is_some(),
            own_hosts: own_hosts_in(&spec),
            spec,
        }
    }

    pub fn ported_listeners(&self) -> impl Iterator<Item = &Value> {
        self.listeners()
            .filter(|listener| !listener["port"].is_null())
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.listeners()
            .filter_map(|listener| listener["port"]["number"].as_u64()?.try_into().ok())
    }

    /// What the Sidecar imports on the ports that have no listener of their own, for the sidecars
    /// of the namespace `here`.
    pub fn catch_all(&self, here: &str) -> Vec<Import> {
        if self.listeners().next().is_none() {
            return vec![Import::all_of("*")];
        }
        let hosts = self.portless_listener()["hosts"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        // Alone, `~/*` is the way to import nothing. Among other hosts it would cancel them.
        let imports = hosts
            .filter(|host| *host != "~/*")
            .filter_map(|host| Import::parse(host, here));
        let everything = Import::all_of("*");
        let mut imports = imports.collect::<Vec<_>>();
        if imports.contains(&everything) {
            imports.retain(Import::is_exclusion);
            imports.push(everything);
        }
        imports
    }

    /// The Sidecar's `outboundTrafficPolicy`, which replaces the mesh's.
    pub fn outbound_policy(&self) -> Option<&Value> {
        self.spec
            .get("outboundTrafficPolicy")
            .filter(|policy| !policy.is_null())
    }

    /// Whether a call to a host that is not imported goes anywhere but to the dialled address.
    pub fn diverts_misses(&self) -> bool {
        let listener = self.portless_listener();
        !self.spec["outboundTrafficPolicy"]["egressProxy"].is_null()
            || listener["captureMode"] == "NONE"
            || listener["bind"]
                .as_str()
                .is_some_and(|address| !address.is_empty())
    }

    fn portless_listener(&self) -> &Value {
        self.listeners()
            .find(|listener| listener["port"].is_null())
            .unwrap_or(&Value::Null)
    }

    fn listeners(&self) -> impl Iterator<Item = &Value> {
        self.spec["egress"].as_array().into_iter().flatten()
    }
}

impl Projection for Sidecar {}

/// A Telemetry, as far as it bears on a caller's logging.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<TelemetrySpec>")]
pub enum Telemetry {
    /// A Telemetry that the controller wrote, or that is meant for gateways.
    Irrelevant,
    Users {
        created: Timestamp,
        /// The pods that the object selects. Empty if it is for the whole namespace.
        selector: PackedLabels,
        logging: Vec<Logging>,
        /// The only revision of istiod that reads the object, if its label names one.
        revision: Option<Box<str>>,
    },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TelemetrySpec {
    selector: WorkloadSelector,
    target_ref: Option<IgnoredAny>,
    target_refs: Vec<IgnoredAny>,
    access_logging: Vec<Logging>,
}

/// The selector of a Telemetry.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WorkloadSelector {
    match_labels: PackedLabels,
}

/// One rule of a Telemetry's `accessLogging`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Logging {
    #[serde(rename = "match")]
    sides: Sides,
    pub providers: Vec<Named>,
    pub disabled: Option<bool>,
    pub filter: Value,
}

impl Logging {
    /// Whether the rule applies to `side`, which is CLIENT or SERVER.
    pub fn applies_to(&self, side: &str) -> bool {
        self.sides
            .mode
            .as_deref()
            .is_none_or(|mode| mode == side || mode == "CLIENT_AND_SERVER")
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.providers.iter().map(|provider| &*provider.name)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct Sides {
    mode: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Named {
    pub name: String,
}

impl From<PartialObject<TelemetrySpec>> for Telemetry {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<TelemetrySpec>) -> Self {
        if is_managed(&metadata) || spec.target_ref.is_some() || !spec.target_refs.is_empty() {
            return Self::Irrelevant;
        }
        let selector = spec.selector.match_labels;
        let logging = spec.access_logging;
        let revision = metadata.label(REVISION).map(Into::into);
        Self::Users {
            created: metadata.creation_timestamp,
            selector,
            logging,
            revision,
        }
    }
}

impl Projection for Telemetry {}

/// An EnvoyFilter, by who wrote it.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WithManagedFields")]
pub enum EnvoyFilter {
    Lazyxds {
        uid: String,
    },
    /// A user's EnvoyFilter, with the hosts that it calls, such as a rate limiter's, or whose
    /// clusters and routes it patches.
    Users {
        mentions: Mentions,
        /// Whether the filter patches the route of calls to unknown hosts, which first calls replace.
        patches_passthrough: bool,
    },
    /// The EnvoyFilter of an installation of this controller.
    Managed,
}

impl From<WithManagedFields> for EnvoyFilter {
    fn from(WithManagedFields { metadata, spec }: WithManagedFields) -> Self {
        if is_managed(&metadata.meta) {
            return Self::Managed;
        }
        // lazyxds' gateway logs through an EnvoyFilter that has the same marks, but belongs to no
        // caller.
        if is_lazyxds(&metadata) && metadata.meta.name != "lazyxds-egress-als" {
            return Self::Lazyxds {
                uid: metadata.meta.uid,
            };
        }
        let mut mentions = Mentions::default();
        mentions.search_text(
            metadata
                .meta
                .annotation("envoyfilter.istio.io/referenced-services")
                .unwrap_or_default(),
        );
        let patches = spec["configPatches"].as_array().into_iter().flatten();
        let mut patches_passthrough = false;
        for patch in patches.filter(|patch| patch["match"]["context"] != "GATEWAY") {
            mentions.search(patch);
            let target = &patch["match"]["routeConfiguration"]["vhost"];
            patches_passthrough |= target["name"] == "allow_any" || target["domainName"] == "*";
        }
        Self::Users {
            mentions,
            patches_passthrough,
        }
    }
}

impl Projection for EnvoyFilter {}

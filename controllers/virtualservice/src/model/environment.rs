//! The host names in a pod's arguments and plain environment values.

use std::hash::BuildHasher;

use fnv::FnvBuildHasher;
use serde::{Deserialize, de::IgnoredAny};

/// The containers and volumes that Istio and Kubernetes add start with one of these.
const INJECTED: [&str; 2] = ["istio", "kube-api-access-"];

/// What a pod's spec shows of the hosts that the pod may call.
#[derive(Debug, Default, PartialEq)]
pub struct Environment {
    pub words: Box<[Word]>,
    /// Whether the pod also has settings from ConfigMaps or Secrets, which are not read.
    pub has_unread_settings: bool,
}

/// The hash of a word that may be a host. The words themselves are not kept: they are many, and one
/// may be a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(u64);

impl Word {
    /// Hashes `host`. Every long form of a Service's name counts as `name.namespace`.
    pub fn new(host: &str) -> Self {
        let host = host.trim_matches(['.', '-']).to_ascii_lowercase();
        let qualified = host.split_once(".svc.").map(|(short, _)| short);
        let short = qualified.or(host.strip_suffix(".svc")).unwrap_or(&host);
        Self(FnvBuildHasher::default().hash_one(short))
    }
}

/// The parts of a pod's spec that the controller reads.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<Variable>,
    env_from: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Variable {
    value: String,
    value_from: Source,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Source {
    config_map_key_ref: Option<IgnoredAny>,
    secret_key_ref: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Volume {
    name: String,
    config_map: Option<IgnoredAny>,
    secret: Option<IgnoredAny>,
    projected: Option<IgnoredAny>,
    csi: Option<IgnoredAny>,
}

impl PodSpec {
    pub fn environment(&self) -> Environment {
        let is_own = |name: &str| !INJECTED.iter().any(|prefix| name.starts_with(prefix));
        let containers = self.containers.iter().chain(&self.init_containers);
        let mut containers = containers.filter(|container| is_own(&container.name));
        let mut volumes = self.volumes.iter().filter(|volume| is_own(&volume.name));

        let texts = containers.clone().flat_map(Container::texts);
        let mut words: Vec<Word> = texts.flat_map(hosts_in).map(Word::new).collect();
        words.sort_unstable();
        words.dedup();
        Environment {
            words: words.into(),
            has_unread_settings: containers.any(Container::has_unread_settings)
                || volumes.any(Volume::may_hold_settings),
        }
    }
}

impl Container {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let values = self.env.iter().map(|variable| &variable.value);
        self.command
            .iter()
            .chain(&self.args)
            .chain(values)
            .map(String::as_str)
    }

    fn has_unread_settings(&self) -> bool {
        let mut sources = self.env.iter().map(|variable| &variable.value_from);
        !self.env_from.is_empty()
            || sources.any(|source| {
                source
                    .config_map_key_ref
                    .or(source.secret_key_ref)
                    .is_some()
            })
    }
}

impl Volume {
    fn may_hold_settings(&self) -> bool {
        self.config_map
            .or(self.secret)
            .or(self.projected)
            .or(self.csi)
            .is_some()
    }
}

/// The words of `text` that could be a host name or an IPv4 address. The name of a flag is not.
fn hosts_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))
        .filter(|word| !word.starts_with("--") && !word.chars().all(|c| c.is_ascii_digit()))
}

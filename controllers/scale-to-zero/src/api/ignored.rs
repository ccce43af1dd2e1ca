//! The ports and the clients whose traffic neither wakes a workload nor keeps it awake.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quintet::parse::{parse_list, parse_name};
use serde::{Deserialize, Serialize};

/// The value of `quintet.dev/ignore-ports`.
#[derive(Clone, Debug, PartialEq)]
pub struct IgnoredPorts {
    /// Names and numbers, of the Service's ports or of the containers'.
    pub listed: Vec<IntOrString>,
    /// Ports for metrics are ignored too.
    pub metrics: bool,
}

impl Default for IgnoredPorts {
    fn default() -> Self {
        Self {
            listed: Vec::new(),
            metrics: true,
        }
    }
}

impl IgnoredPorts {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut ports = Self::default();
        for word in parse_list(&text.to_ascii_lowercase())? {
            if word == "none" {
                ports.metrics = false;
            } else {
                ports.listed.push(parse_port(&word).ok_or_else(|| {
                    format!("it must list names or numbers of ports, and {word:?} is neither")
                })?);
            }
        }
        Ok(ports)
    }
}

fn parse_port(word: &str) -> Option<IntOrString> {
    if word.contains(|c: char| c.is_ascii_alphabetic()) {
        return parse_name(word).ok().map(IntOrString::String);
    }
    let number: u16 = word.parse().ok()?;
    (number > 0).then_some(IntOrString::Int(number.into()))
}

/// One item of `quintet.dev/ignore-sources`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    Network(IpNet),
    /// The pods of a namespace. `name` is that of a pod or of its workload, or a prefix and a `*`.
    Pods {
        namespace: String,
        name: String,
    },
}

impl Source {
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        parse_list(text)?.into_iter().map(Self::try_from).collect()
    }

    /// The namespace whose pods the source names.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Network(_) => None,
            Self::Pods { namespace, .. } => Some(namespace),
        }
    }

    /// Whether the source covers `address`. `pods_at` gives the names of a namespace's pods that
    /// have that address.
    pub fn covers(&self, address: IpAddr, pods_at: impl Fn(&str) -> Vec<String>) -> bool {
        match self {
            Self::Network(network) => network.contains(&address),
            Self::Pods { namespace, name } => {
                let is_named = |pod: &String| match name.strip_suffix('*') {
                    Some(prefix) => pod.starts_with(prefix),
                    None => pod == name || pod.starts_with(&format!("{name}-")),
                };
                pods_at(namespace).iter().any(is_named)
            }
        }
    }

    fn parse_pods(word: &str) -> Option<Self> {
        let (namespace, name) = word.split_once('/')?;
        let stem = name.strip_suffix('*').unwrap_or(name);
        let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if name.is_empty() || !stem.chars().all(is_name) {
            return None;
        }
        Some(Self::Pods {
            namespace: parse_name(namespace).ok()?,
            name: name.into(),
        })
    }
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let network = word.parse().or(word.parse::<IpAddr>().map(IpNet::from));
        let source = network.ok().map(Self::Network);
        source.or(Self::parse_pods(&word)).ok_or_else(|| {
            format!(
                "{word:?} must be an address, a range such as 10.0.0.0/8, or pods such as \
                 monitoring/prometheus or monitoring/*"
            )
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => network.fmt(f),
            Self::Pods { namespace, name } => write!(f, "{namespace}/{name}"),
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_names_or_numbers_and_none_ends_the_default() {
        let ports = IgnoredPorts::parse("Admin, 9187").unwrap();
        let listed = [IntOrString::String("admin".into()), IntOrString::Int(9187)];
        assert_eq!((&ports.listed[..], ports.metrics), (&listed[..], true));
        assert!(!IgnoredPorts::parse("none").unwrap().metrics);
        for text in ["0", "65536", "80-90", "80/TCP"] {
            assert!(IgnoredPorts::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_source_covers_addresses_or_the_pods_of_a_workload() {
        let pods_at = |namespace: &str| match namespace {
            "monitoring" => vec!["prometheus-k8s-0".to_owned()],
            _ => Vec::new(),
        };
        for (text, covers) in [
            ("10.1.2.3", true),
            ("10.1.0.0/16", true),
            ("10.2.0.0/16", false),
            ("fd00::/8", false),
            ("monitoring/*", true),
            ("monitoring/prom*", true),
            ("monitoring/prometheus", true),
            ("monitoring/prometheus-k8s-0", true),
            ("monitoring/prom", false),
            ("shop/*", false),
        ] {
            let source = Source::try_from(text.to_owned()).unwrap();
            assert_eq!(
                source.covers([10, 1, 2, 3].into(), pods_at),
                covers,
                "{text}"
            );
            assert_eq!(Source::try_from(source.to_string()), Ok(source));
        }
        for text in ["monitoring", "10.1.2.0/33", "10.1.2", "a/", "a/b/c", "*/x"] {
            assert!(Source::parse_list(text).is_err(), "{text}");
        }
    }
}

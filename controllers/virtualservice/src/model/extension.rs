//! The projection of what makes a proxy call for itself. No access log shows those calls.

use std::collections::BTreeSet;

use quintet::{cache::Projection, meta::PartialObject};
use serde::Deserialize;
use serde_json::Value;

use crate::model::host;

/// A WasmPlugin, a TrafficExtension or a RequestAuthentication.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
pub struct Extension(pub Mentions);

impl From<PartialObject<Value>> for Extension {
    fn from(PartialObject { spec, .. }: PartialObject<Value>) -> Self {
        let mut mentions = Mentions::default();
        mentions.search(&spec);
        Self(mentions)
    }
}

impl Projection for Extension {}

/// The hosts in free-form configuration or code.
#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// The hosts in the names of Envoy clusters.
    pub clusters: BTreeSet<String>,
    /// Every other word with a dot. Most are no hosts.
    pub words: BTreeSet<String>,
}

impl Mentions {
    /// Adds what any string or key in `value` mentions.
    pub fn search(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.search_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.search(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    self.search_text(name);
                    self.search(member);
                }
            }
            _ => {}
        }
    }

    pub fn search_text(&mut self, text: &str) {
        for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !"|.-*".contains(c)) {
            if let Some(host) = host::of_cluster(word) {
                self.clusters.insert(host.into());
            } else if word.contains('.') {
                // Code may build the start of a cluster's name, and spell out only its end.
                self.words.extend(
                    word.trim_end_matches('.')
                        .rsplit('|')
                        .next()
                        .map(Into::into),
                );
            }
        }
    }
}

//! Labels and annotations.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize, Serializer};

/// Labels or annotations, by name.
pub type Labels = BTreeMap<String, String>;

/// [`Labels`] as caches keep them: in one string, where a map takes half a kilobyte and more.
/// Each name and each value follows its length, as in `3:app3:web`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Labels")]
pub struct PackedLabels(Box<str>);

impl From<Labels> for PackedLabels {
    fn from(labels: Labels) -> Self {
        let mut parts = Vec::new();
        for (name, value) in labels {
            parts.extend([
                format!("{}:", name.len()),
                name,
                format!("{}:", value.len()),
                value,
            ]);
        }
        // `concat` allocates the exact size, so making the box copies nothing.
        Self(parts.concat().into())
    }
}

impl PackedLabels {
    /// Whether there is no label.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names and values, in the order of the names.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let name = take_part(&mut rest)?;
            let value = take_part(&mut rest)?;
            Some((name, value))
        })
    }

    /// The value of the label `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs()
            .find(|(found, _)| *found == name)
            .map(|(_, value)| value)
    }

    /// Whether these labels, as a Service's selector, select `labels`. An empty one selects nothing.
    pub fn selects(&self, labels: &Self) -> bool {
        !self.is_empty()
            && self
                .pairs()
                .all(|(name, value)| labels.get(name) == Some(value))
    }

    /// The labels as a map.
    pub fn to_map(&self) -> Labels {
        self.pairs()
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}

/// Takes one name or value, with its length, off the front of `packed`.
fn take_part<'a>(packed: &mut &'a str) -> Option<&'a str> {
    let digits = packed.bytes().position(|byte| byte == b':')?;
    let length = packed[..digits].parse().ok()?;
    let (part, rest) = packed[digits + 1..].split_at_checked(length)?;
    *packed = rest;
    Some(part)
}

impl Serialize for PackedLabels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.pairs())
    }
}

impl fmt::Debug for PackedLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.pairs()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use serde_json::json;

    use super::*;

    proptest::proptest! {
        #[test]
        fn packing_loses_nothing(labels in btree_map("[a1:é]{0,3}", "[a1:,=é\\x00]{0,12}", 0..5), name in "[a1:é]{0,2}") {
            let packed = PackedLabels::from(labels.clone());
            assert_eq!(packed.get(&name), labels.get(&name).map(String::as_str));
            assert_eq!(json!(packed), json!(labels));
            assert_eq!(packed.to_map(), labels);
        }
    }
}

//! Labels and annotations.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize, Serializer};

pub type Labels = BTreeMap<String, String>;

/// [`Labels`] as caches keep them: in one string, where a map takes half a kilobyte and more.
/// Each name and value follows its length, as in `3:app3:web`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Labels")]
pub struct PackedLabels(Box<str>);

impl From<Labels> for PackedLabels {
    fn from(labels: Labels) -> Self {
        let parts = labels.into_iter().flat_map(<[String; 2]>::from);
        Self(
            parts
                .flat_map(|part| [format!("{}:", part.len()), part])
                .collect::<Vec<_>>()
                .concat()
                .into(),
        )
    }
}

impl PackedLabels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of their names.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        fn take<'a>(rest: &mut &'a str) -> Option<&'a str> {
            let digits = rest.bytes().position(|byte| byte == b':')?;
            let part;
            (part, *rest) = rest[digits + 1..].split_at_checked(rest[..digits].parse().ok()?)?;
            Some(part)
        }
        let mut rest = &*self.0;
        std::iter::from_fn(move || take(&mut rest).zip(take(&mut rest)))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs()
            .find(|(found, _)| *found == name)
            .map(|(_, value)| value)
    }

    /// As a Service's selector does: an empty one selects nothing.
    pub fn selects(&self, labels: &Self) -> bool {
        !self.is_empty()
            && self
                .pairs()
                .all(|(name, value)| labels.get(name) == Some(value))
    }

    pub fn to_map(&self) -> Labels {
        self.pairs()
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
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

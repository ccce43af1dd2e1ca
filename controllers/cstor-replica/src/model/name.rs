//! Names that are safe to give to `zfs`.

use std::fmt;

/// The suffix of the clone to which the engine sends a degraded volume's writes.
pub const REBUILD_CLONE: &str = "_rebuild_clone";
/// The longest name. It leaves room in zfs's 255 bytes for the pool, and for the engine's suffixes.
const NAME_LIMIT: usize = 100;

/// One component of a dataset's name. It cannot be taken for an option, or lead out of its pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self, String> {
        let is_safe = text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && text.len() <= NAME_LIMIT
            && !text.ends_with(REBUILD_CLONE);
        if !is_safe {
            return Err(format!("{text:.120?} is not a valid name"));
        }
        Ok(Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_become_an_option_or_another_dataset() {
        assert!(Name::new("pvc-3f86.a_b").is_ok());
        for text in [
            "",
            "-R",
            "..",
            "a/b",
            "a@snap",
            "a%b",
            "a b",
            "a,b=c",
            "é",
            "a_rebuild_clone",
            &"a".repeat(101),
        ] {
            assert!(Name::new(text).is_err(), "{text}");
        }
    }
}

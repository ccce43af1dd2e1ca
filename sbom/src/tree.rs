//! Finds the crates that are linked into a binary, in the output of `cargo tree --prefix depth`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

/// A crate's name and version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crate<'a> {
    pub name: &'a str,
    pub version: &'a str,
}

/// Each crate, with its direct dependencies.
pub type Graph<'a> = BTreeMap<Crate<'a>, BTreeSet<Crate<'a>>>;

/// The crate `root` and all that it depends on, in a tree that may have other roots too.
pub fn linked_into<'a>(root: &str, tree: &'a str) -> Result<Graph<'a>> {
    let mut unvisited = parse(tree)?;
    let root = unvisited
        .keys()
        .find(|candidate| candidate.name == root)
        .with_context(|| format!("{root} is not in the build"))?;
    let mut queue = vec![*root];
    let mut linked = Graph::new();
    while let Some(next) = queue.pop() {
        if let Some(dependencies) = unvisited.remove(&next) {
            queue.extend(&dependencies);
            linked.insert(next, dependencies);
        }
    }
    Ok(linked)
}

/// Cargo lists a crate's dependencies only under the first line that names the crate.
fn parse(tree: &str) -> Result<Graph<'_>> {
    let mut graph = Graph::new();
    let mut ancestors = Vec::new();
    for line in tree.lines().filter(|line| !line.is_empty()) {
        let (depth, current) =
            parse_line(line).with_context(|| format!("cargo tree printed {line:?}"))?;
        ancestors.truncate(depth);
        if let Some(&parent) = ancestors.last() {
            graph.entry(parent).or_default().insert(current);
        }
        graph.entry(current).or_default();
        ancestors.push(current);
    }
    Ok(graph)
}

/// Reads a line such as `2 bytes v1.12.2 (*)`.
fn parse_line(line: &str) -> Option<(usize, Crate<'_>)> {
    let mut words = line.split(' ');
    let depth = words.next()?.parse().ok()?;
    let name = words.next()?;
    let version = words.next()?.strip_prefix('v')?;
    Some((depth, Crate { name, version }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "\
0 first v0.1.0 (/source/first)
1 hyper v1.0.0
2 bytes v1.2.0
1 rand v0.8.0

0 second v0.1.0 (/source/second)
1 hyper v1.0.0 (*)
1 rand v0.9.0
";

    #[test]
    fn a_binary_has_what_its_dependencies_link_and_nothing_of_its_siblings() -> Result<()> {
        let linked: Vec<_> = linked_into("second", TREE)?
            .iter()
            .map(|(found, dependencies)| (found.name, found.version, dependencies.len()))
            .collect();
        let expected = [
            ("bytes", "1.2.0", 0),
            ("hyper", "1.0.0", 1),
            ("rand", "0.9.0", 0),
            ("second", "0.1.0", 2),
        ];
        assert_eq!(linked, expected);
        Ok(())
    }

    #[test]
    fn an_unknown_root_or_format_is_an_error() {
        assert!(linked_into("third", TREE).is_err());
        assert!(linked_into("first", "first v0.1.0").is_err());
    }
}

//! The rules that imports must follow.

use std::collections::{BTreeMap, BTreeSet};

use crate::modules::{Crate, File, ItemPath};

/// A crate's top-level modules, lowest first. A module may import only from its own layer and from
/// those before it. `*` stands for every module that is not named.
pub type Layers = &'static [&'static [&'static str]];

pub const COMMON_LAYERS: Layers = &[
    &["parse"],
    &["outcome"],
    &["meta"],
    &["net"],
    &["telemetry"],
    &["client"],
    &["queue"],
    &["cache"],
    &["children"],
    &["controller"],
    &["app"],
    &["*"],
];

pub const CONTROLLER_LAYERS: Layers = &[
    &["api"],
    &["model"],
    &["plan"],
    &["watches", "metrics"],
    &["*"],
    &["controller"],
    &["commands"],
];

/// The modules that only compute.
const PURE_MODULES: [&str; 3] = ["api", "model", "plan"];
/// The types through which code reaches a cluster or shares state.
const IMPURE_TYPES: [&str; 9] = [
    "Cache",
    "Children",
    "Cluster",
    "Events",
    "MetadataWatch",
    "Mutex",
    "PerKey",
    "Queue",
    "RwLock",
];

type Graph = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

/// One line for each place at which `source` breaks a rule.
pub fn violations(source: &Crate, layers: Layers) -> Vec<String> {
    let imports: Graph = source
        .files
        .keys()
        .map(|module| (module.clone(), source.imports_of(module)))
        .collect();
    let name = |module: &ItemPath| source.files[module].location.display().to_string();
    let mut violations = Vec::new();

    for (module, imported) in &imports {
        for higher in imported
            .iter()
            .filter(|other| layer(layers, other) > layer(layers, module))
        {
            violations.push(format!(
                "{} imports {}, which is in a higher layer",
                name(module),
                name(higher)
            ));
        }
        if module
            .first()
            .is_some_and(|top| PURE_MODULES.contains(&top.as_str()))
            && let Some(impurity) = impurity(&source.files[module])
        {
            violations.push(format!(
                "{} must only compute, but uses {impurity}",
                name(module)
            ));
        }
    }
    if let Some(cycle) = find_cycle(&imports).or_else(|| find_cycle(&top_level(&imports))) {
        let names: Vec<String> = cycle.iter().map(name).collect();
        violations.push(format!("import cycle: {}", names.join(" -> ")));
    }
    violations
}

/// The index of a module's layer. The crate's root is above all layers.
fn layer(layers: Layers, module: &ItemPath) -> usize {
    let position = |name: &str| layers.iter().position(|layer| layer.contains(&name));
    let index = module
        .first()
        .and_then(|top| position(top).or_else(|| position("*")));
    index.unwrap_or(layers.len())
}

/// Something in `file` that waits, reads a clock, or reaches outside a function's arguments.
fn impurity(file: &File) -> Option<String> {
    if file.is_async {
        return Some("`async`".into());
    }
    let is_impure = |path: &&ItemPath| match path.as_slice() {
        // `Scope::Cluster` is a variant, and `client::Cluster` the type.
        [.., parent, _] if parent.starts_with(char::is_uppercase) => {
            path.ends_with(&["now".into()])
        }
        [_, .., name] => IMPURE_TYPES.contains(&name.as_str()),
        _ => false,
    };
    file.paths
        .iter()
        .find(is_impure)
        .map(|path| format!("`{}`", path.join("::")))
}

/// The imports between top-level modules.
fn top_level(imports: &Graph) -> Graph {
    let top = |module: &ItemPath| module.iter().take(1).cloned().collect::<ItemPath>();
    let mut graph = Graph::new();
    for (module, imported) in imports {
        let others = imported
            .iter()
            .map(top)
            .filter(|other| *other != top(module));
        graph.entry(top(module)).or_default().extend(others);
    }
    graph
}

/// A cycle in `graph`, which ends with the module that it starts with.
fn find_cycle(graph: &Graph) -> Option<Vec<ItemPath>> {
    // Drop the modules that import nothing that is left. Each of the rest then leads into a cycle.
    let mut left: BTreeSet<&ItemPath> = graph.keys().collect();
    let next = |left: &BTreeSet<&ItemPath>, module| {
        graph[module].iter().find(|other| left.contains(other))
    };
    while let Some(leaf) = left
        .iter()
        .copied()
        .find(|module| next(&left, *module).is_none())
    {
        left.remove(leaf);
    }

    let mut walk = vec![*left.first()?];
    loop {
        let module = next(&left, *walk.last()?)?;
        if let Some(start) = walk.iter().position(|visited| *visited == module) {
            walk.push(module);
            return Some(walk.drain(start..).cloned().collect());
        }
        walk.push(module);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn check(files: &[(&str, &str)]) -> Vec<String> {
        let read = |path: &Path| {
            files
                .iter()
                .find(|(name, _)| Path::new(name) == path)
                .map(|(_, text)| (*text).to_owned())
        };
        violations(
            &Crate::read(Path::new("main.rs"), &read).unwrap(),
            CONTROLLER_LAYERS,
        )
    }

    fn check_plan(text: &str) -> Vec<String> {
        check(&[
            ("main.rs", "mod api; mod plan; mod engine;"),
            ("api.rs", ""),
            ("engine.rs", ""),
            ("plan.rs", text),
        ])
    }

    #[test]
    fn an_import_may_point_only_to_a_lower_layer() {
        assert!(check_plan("use crate::api::Spec;").is_empty());
        for text in [
            "use crate::engine::Engine;",
            "use super::{api::Spec, engine::*};",
            "fn f() { crate::engine::run(); }",
            "use crate::engine as e; struct S(e::Engine);",
        ] {
            assert_eq!(
                check_plan(text),
                ["plan.rs imports engine.rs, which is in a higher layer"],
                "{text}"
            );
        }
    }

    #[test]
    fn tests_may_import_anything() {
        assert!(
            check_plan("#[cfg(test)] mod tests { use crate::engine::Engine; async fn f() {} }")
                .is_empty()
        );
    }

    #[test]
    fn a_plan_only_computes() {
        for (text, used) in [
            ("async fn f() {}", "async"),
            ("use quintet::cache::Cache;", "quintet::cache::Cache"),
            ("fn f() { Timestamp::now(); }", "Timestamp::now"),
        ] {
            assert_eq!(
                check_plan(text),
                [format!("plan.rs must only compute, but uses `{used}`")]
            );
        }
        assert!(check_plan("fn f(now: Timestamp) { g(now, Scope::Cluster); }").is_empty());
    }

    #[test]
    fn a_re_export_hides_no_cycle_and_makes_none() {
        let with_b = |text| {
            check(&[
                ("main.rs", "mod plan;"),
                ("plan/mod.rs", "mod a; mod b; pub use a::A; pub use b::B;"),
                ("plan/a.rs", "use super::B;"),
                ("plan/b.rs", text),
            ])
        };
        assert!(with_b("").is_empty());
        assert_eq!(
            with_b("use crate::plan::A;"),
            ["import cycle: plan/a.rs -> plan/b.rs -> plan/a.rs"]
        );
    }

    #[test]
    fn two_folders_of_one_layer_may_not_import_each_other() {
        let files = [
            ("main.rs", "mod x; mod y;"),
            ("x/mod.rs", "pub mod a; use crate::y::Y;"),
            ("x/a.rs", ""),
            ("y.rs", "use crate::x::a::A;"),
        ];
        assert_eq!(
            check(&files),
            ["import cycle: x/mod.rs -> y.rs -> x/mod.rs"]
        );
    }
}

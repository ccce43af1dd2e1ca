//! The files of a crate, and which of them each file imports.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Context;
use syn::{Attribute, Item, UseTree, Visibility, visit::Visit};

/// A path such as `crate::plan::Plan`, in segments.
pub type ItemPath = Vec<String>;

/// A crate's files, by their module paths. The root's path is empty.
#[derive(Default)]
pub struct Crate {
    pub files: BTreeMap<ItemPath, File>,
}

/// What one file declares and uses, outside its tests.
#[derive(Default)]
pub struct File {
    pub location: PathBuf,
    /// Every path that the file imports or spells out. A re-export alone is not a use.
    pub paths: Vec<ItemPath>,
    /// Whether the file has an `async` function or block.
    pub is_async: bool,
    /// The names that `use` declarations bind, and what each stands for.
    bindings: BTreeMap<String, ItemPath>,
    submodules: Vec<String>,
}

impl Crate {
    /// Reads the crate whose root file is `root`. `read` returns a file's text, if the file exists.
    pub fn read(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> anyhow::Result<Self> {
        let mut source = Self::default();
        let mut pending = vec![(ItemPath::new(), vec![root.to_owned()])];
        while let Some((module, candidates)) = pending.pop() {
            let (location, text) = candidates
                .into_iter()
                .find_map(|path| read(&path).map(|text| (path, text)))
                .with_context(|| {
                    format!("{}: no file for `{}`", root.display(), module.join("::"))
                })?;
            let syntax = syn::parse_file(&text).with_context(|| location.display().to_string())?;
            let mut file = File {
                location,
                ..File::default()
            };
            file.visit_file(&syntax);

            for name in &file.submodules {
                let submodule = [module.as_slice(), std::slice::from_ref(name)].concat();
                let stem = root.with_file_name(submodule.join("/"));
                pending.push((
                    submodule,
                    vec![stem.with_extension("rs"), stem.join("mod.rs")],
                ));
            }
            source.files.insert(module, file);
        }
        Ok(source)
    }

    /// The other modules that define what `module` uses.
    pub fn imports_of(&self, module: &ItemPath) -> BTreeSet<ItemPath> {
        let paths = self.files[module].paths.iter();
        paths
            .filter_map(|path| self.definer(module, path))
            .filter(|definer| definer != module)
            .collect()
    }

    /// The module that defines the item at `path`, as seen from `start` and through any re-exports.
    /// `None` if the path names a module.
    fn definer(&self, start: &ItemPath, path: &[String]) -> Option<ItemPath> {
        let (first, rest) = path.split_first()?;
        let file = self.files.get(start)?;
        let mut module = start.clone();
        match first.as_str() {
            "self" => {}
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            _ if file.submodules.contains(first) => module.push(first.clone()),
            _ => {
                return match file.bindings.get(first) {
                    // A binding such as `use json::json` must not be followed for ever.
                    Some(bound) if bound[0] != *first => {
                        self.definer(start, &[bound, rest].concat())
                    }
                    _ => Some(module),
                };
            }
        }
        self.definer(&module, rest)
    }
}

impl File {
    fn add_use(&mut self, mut prefix: ItemPath, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_use(prefix, &path.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), Some(rename.rename.to_string())),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        if name != "self" {
            prefix.push(name);
        }
        if !is_reexport {
            self.paths.push(prefix.clone());
        }
        if let Some(bound) = alias.or_else(|| prefix.last().cloned()) {
            self.bindings.insert(bound, prefix);
        }
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_test_only(&module.attrs) => {}
            Item::Use(import) if is_test_only(&import.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.submodules.push(module.ident.to_string());
            }
            Item::Use(import) => self.add_use(
                ItemPath::new(),
                &import.tree,
                !matches!(import.vis, Visibility::Inherited),
            ),
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(
            path.segments
                .iter()
                .map(|segment| segment.ident.to_string())
                .collect(),
        );
        syn::visit::visit_path(self, path);
    }

    // The path in `pub(in path)` is no use of anything.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.is_async |= signature.asyncness.is_some();
        syn::visit::visit_signature(self, signature);
    }

    fn visit_expr_async(&mut self, block: &syn::ExprAsync) {
        self.is_async = true;
        syn::visit::visit_expr_async(self, block);
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute
                .parse_args::<syn::Ident>()
                .is_ok_and(|name| name == "test")
    })
}

//! The annotations that declare dependencies.

use std::collections::BTreeMap;

use kube::core::SelectorExt;
use quintet::{
    meta::Key,
    parse::{parse_list, parse_name},
};

use super::view::View;
use crate::{
    api::names::{DEPENDENCIES, DEPENDENCY_SELECTOR},
    model::{
        candidate::Declarations,
        host::{self, Import},
        label_selector,
    },
};

/// What some annotations ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    /// Each import, with where it is declared.
    pub imports: BTreeMap<Import, String>,
    /// What is wrong with the first item that cannot be read. The other items count all the same.
    pub fault: Option<String>,
}

impl Declared {
    /// Adds what is declared on `place`, an object in or above the namespace `here`.
    pub fn add(&mut self, view: &View, here: &str, place: &str, declarations: &Declarations) {
        let mut refuse = |annotation: &str, item: &str, expected: &str| {
            let message =
                format!("{annotation} on {place} has {item:.80?}, which is not {expected}");
            self.fault.get_or_insert(message);
        };
        for item in parse(&declarations.list, here, &view.settings.domain) {
            match item {
                Ok(import) => drop(self.imports.insert(import, format!("declared on {place}"))),
                Err(item) => refuse(
                    DEPENDENCIES,
                    &item,
                    "name, namespace/name, namespace/* or a host",
                ),
            }
        }
        let lines = declarations.selectors.split(['\n', ';']).map(str::trim);
        for text in lines.filter(|text| !text.is_empty()) {
            let Some(selector) = label_selector::parse(text) else {
                refuse(
                    DEPENDENCY_SELECTOR,
                    text,
                    "a label selector such as tier=data,env!=test",
                );
                continue;
            };
            for (key, service) in view.services() {
                if selector.matches(&service.labels.to_map())
                    && view.audience_of(key, service).includes(here)
                {
                    let reason = format!("selected by {selector} on {place}");
                    self.imports
                        .insert(Import::anywhere(view.full_name(key)), reason);
                }
            }
        }
    }
}

/// Reads a list of `name`, `namespace/name`, `namespace/*` and hosts.
/// An item that is none of these is returned as the error, and so is a list that cannot be split.
fn parse(list: &str, here: &str, domain: &str) -> Vec<Result<Import, String>> {
    match parse_list(list) {
        Ok(items) => items
            .into_iter()
            .map(|item| import(&item.to_ascii_lowercase(), here, domain).ok_or(item))
            .collect(),
        Err(_) => vec![Err(list.into())],
    }
}

fn import(item: &str, here: &str, domain: &str) -> Option<Import> {
    let service = |namespace, name| {
        Some(Import::anywhere(host::full_name(
            &Key::new(parse_name(namespace).ok()?, parse_name(name).ok()?),
            domain,
        )))
    };
    match item.split_once('/') {
        Some((".", "*")) => Some(Import::all_of(here)),
        Some((namespace, "*")) => parse_name(namespace).ok().map(Import::all_of),
        Some((namespace, name)) => service(namespace, name),
        None if item.contains('.') => {
            let host = item.trim_end_matches('.');
            if host == "*" || !host::is_importable(host) {
                return None;
            }
            Some(Import::anywhere(host))
        }
        None => service(here, item),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_stands_or_falls_alone() {
        let list = "['Cart'; bank/pay\n data/* ./*,API.example.,,*/* a/b/c my_cart 192.0.2.1 db.]";
        let items: Vec<_> = parse(list, "shop", "test")
            .into_iter()
            .map(|item| item.map(|entry| entry.to_string()))
            .collect();
        let good = [
            "*/cart.shop.svc.test",
            "*/pay.bank.svc.test",
            "data/*",
            "shop/*",
            "*/api.example",
        ];
        assert_eq!(items[..5], good.map(|import| Ok(import.into())));
        assert_eq!(
            items[5..],
            ["*/*", "a/b/c", "my_cart", "192.0.2.1", "db."].map(|item| Err(item.into()))
        );
    }

    proptest::proptest! {
        #[test]
        fn any_list_gives_imports_that_read_back(list in "[a1./*, é-]{0,12}") {
            for import in parse(&list, "shop", "test").into_iter().flatten() {
                assert_eq!(Import::parse(&import.to_string(), "shop"), Some(import));
            }
        }
    }
}

//! The annotation that declares dependencies.

use quintet::{Key, parse_name};

use crate::host::{self, Import};

/// Reads `name`, `namespace/name`, `namespace/*` and hosts, separated by commas or space.
/// An item that is none of these is returned as the error.
pub fn parse<'a>(list: &'a str, here: &'a str, domain: &'a str) -> impl Iterator<Item = Result<Import, &'a str>> {
    let service = move |namespace, name| {
        Some(Import::anywhere(host::full_name(&Key::new(parse_name(namespace).ok()?, parse_name(name).ok()?), domain)))
    };
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()).map(move |item| {
        let import = match item.split_once('/') {
            Some((".", "*")) => Some(Import::all_of(here)),
            Some((namespace, "*")) => parse_name(namespace).ok().map(Import::all_of),
            Some((namespace, name)) => service(namespace, name),
            None if item.contains('.') => host::is_importable(item).then(|| Import::anywhere(item)),
            None => service(here, item),
        };
        import.ok_or(item)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_stands_or_falls_alone() {
        let list = "cart, bank/pay\n data/* ./*,api.example,,*/* a/b/c Cart 192.0.2.1";
        let items: Vec<_> = parse(list, "shop", "test").map(|item| item.map(|it| it.to_string())).collect();
        let good = ["*/cart.shop.svc.test", "*/pay.bank.svc.test", "data/*", "shop/*", "*/api.example"];
        assert_eq!(items[..5], good.map(|import| Ok(import.into())));
        assert_eq!(items[5..], ["*/*", "a/b/c", "Cart", "192.0.2.1"].map(Err));
    }

    proptest::proptest! {
        #[test]
        fn any_list_gives_imports_that_read_back(list in "[a1./*, é-]{0,12}") {
            for import in parse(&list, "shop", "test").flatten() {
                assert_eq!(Import::parse(&import.to_string(), "shop"), Some(import));
            }
        }
    }
}

//! `quintet.dev/wake-with`: the Services that wake together.

use std::collections::BTreeSet;

use crate::{
    api::{Reason, annotations::WAKE_WITH},
    model::warning::Warning,
};

/// The other Services in the group of `service`. `lists` has each Service of the namespace with
/// those that it names. It does not matter which of two Services names the other, and groups that
/// share a Service are one.
pub fn others<'a>(service: &'a str, lists: &[(&'a str, &'a [String])]) -> BTreeSet<&'a str> {
    let members =
        |&(owner, named): &(&'a str, &'a [String])| named.iter().map(String::as_str).chain([owner]);
    let mut group = BTreeSet::from([service]);
    let mut rest: Vec<_> = lists.iter().collect();
    while let Some(index) = rest
        .iter()
        .position(|list| members(list).any(|name| group.contains(name)))
    {
        group.extend(members(rest.swap_remove(index)));
    }
    group.remove(service);
    group
}

/// The warning about those of the `named` Services that nothing would wake.
pub fn warning(named: &[String], has_elasti_service: impl Fn(&str) -> bool) -> Option<Warning> {
    let missing = named.iter().find(|name| !has_elasti_service(name))?;
    Some(Warning {
        reason: Reason::WakeWithNotFound,
        message: format!(
            "{WAKE_WITH} names {missing}, but no ElastiService has a Service of that name"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_the_same_from_each_of_its_members() {
        let (api, db, nothing) = (["api".to_owned()], ["db".to_owned()], []);
        let lists = [("api", &db[..]), ("mail", &nothing), ("web", &api)];
        assert_eq!(others("web", &lists), ["api", "db"].into());
        assert_eq!(others("db", &lists), ["api", "web"].into());
        assert_eq!(others("mail", &lists), [].into());
    }

    #[test]
    fn a_name_that_has_no_elasti_service_is_pointed_out() {
        let named = ["api".to_owned(), "bd".to_owned()];
        assert!(
            warning(&named, |name| name == "api")
                .unwrap()
                .message
                .contains("names bd")
        );
        assert_eq!(warning(&named, |_| true), None);
    }
}

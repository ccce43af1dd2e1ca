//! Label selectors, as `kubectl --selector` takes them.

use std::collections::BTreeSet;

use kube::core::{Expression, Selector};

/// Reads requirements that are separated by commas, as in `tier=data,env in (a, b),!canary`.
pub fn parse(text: &str) -> Option<Selector> {
    let mut is_in_a_set = false;
    let requirements = text.split(|c| {
        is_in_a_set = (is_in_a_set || c == '(') && c != ')';
        c == ',' && !is_in_a_set
    });
    let requirements = requirements.map(str::trim).filter(|text| !text.is_empty());
    let selector: Selector = requirements.map(requirement).collect::<Option<_>>()?;
    (!selector.selects_all()).then_some(selector)
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((head, values)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        let values: BTreeSet<String> = values.split(',').map(value).collect::<Option<_>>()?;
        return match *head.split_whitespace().collect::<Vec<_>>() {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, other)) = text.split_once("!=") {
        Some(Expression::NotEqual(key(name)?, value(other)?))
    } else if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
        Some(Expression::Equal(key(name)?, value(wanted)?))
    } else if let Some(name) = text.strip_prefix('!') {
        Some(Expression::DoesNotExist(key(name)?))
    } else {
        Some(Expression::Exists(key(text)?))
    }
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let is_valid = text
        .splitn(2, '/')
        .all(|part| !part.is_empty() && is_word(part));
    is_valid.then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim().trim_matches(['"', '\'']);
    is_word(text).then(|| text.into())
}

fn is_word(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_requirement_is_read_and_anything_else_is_refused() {
        let text = " a=1, b == '2',example.com/c!=3 ,d in (4, 5),e notin(6),f,!g,";
        assert_eq!(
            parse(text).unwrap().to_string(),
            "a=1,b=2,example.com/c!=3,d in (4,5),e notin (6),f,!g"
        );
        for text in [
            ",", "a: 1", "a=1 b=2", "a in (1", "a on (1)", "=1", "a/b/c", "a=é",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

//! Matches requests against `spec.probeResponse`.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use regex::bytes::{Regex, RegexBuilder};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::probe_response::{PathMatchType, ProbeRule, ValueMatch, ValueMatchType};

/// Bounds the memory that one tenant's pattern takes in the shared resolver.
const PATTERN_SIZE_LIMIT: usize = 256 * 1024;

/// The head of a request, in either version of HTTP.
pub trait RequestHead {
    fn method(&self) -> &[u8];
    /// The host that the request names, in its target or else in `Host`.
    fn authority(&self) -> Option<&[u8]>;
    fn path_and_query(&self) -> &[u8];
    /// The values of all header fields of this name, in any case.
    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]>;
}

impl<B> RequestHead for Request<B> {
    fn method(&self) -> &[u8] {
        self.method().as_str().as_bytes()
    }

    fn authority(&self) -> Option<&[u8]> {
        self.uri()
            .authority()
            .map(|authority| authority.as_str().as_bytes())
            .or_else(|| self.values("host").next())
    }

    fn path_and_query(&self) -> &[u8] {
        self.uri()
            .path_and_query()
            .map_or(&[], |path| path.as_str().as_bytes())
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.headers()
            .get_all(name)
            .into_iter()
            .map(HeaderValue::as_bytes)
    }
}

/// The rules of one ElastiService, compiled.
#[derive(Default)]
pub struct ProbeRules(Vec<Rule>);

struct Rule {
    method: Option<String>,
    path: Pattern,
    headers: Vec<(String, Pattern)>,
    query: Vec<(String, Pattern)>,
    status: StatusCode,
    content_type: &'static str,
    body: Bytes,
}

enum Pattern {
    Exact(String),
    Prefix(String),
    Regex(Regex),
}

impl ProbeRules {
    /// Compiles `rules`. An invalid rule never matches, and the second result has a message for
    /// each such rule.
    pub fn compile(rules: &[ProbeRule]) -> (Self, Vec<String>) {
        let mut compiled = Vec::new();
        let mut problems = Vec::new();
        for (number, rule) in rules.iter().enumerate() {
            match Rule::compile(rule) {
                Ok(rule) => compiled.push(rule),
                Err(why) => {
                    problems.push(format!("spec.probeResponse[{number}] never matches: {why}"));
                }
            }
        }
        (Self(compiled), problems)
    }

    /// The response of the first rule that matches `request`.
    pub fn answer(&self, request: &impl RequestHead) -> Option<Response<Bytes>> {
        let rule = self.0.iter().find(|rule| rule.matches(request))?;
        let body = if rule.status == StatusCode::NO_CONTENT {
            Bytes::new()
        } else {
            rule.body.clone()
        };
        let response = Response::builder()
            .status(rule.status)
            .header(header::CONTENT_TYPE, rule.content_type);
        response
            .body(if request.method() == b"HEAD" {
                Bytes::new()
            } else {
                body
            })
            .ok()
    }
}

impl Rule {
    fn compile(rule: &ProbeRule) -> Result<Self, String> {
        let path = rule
            .path
            .as_ref()
            .and_then(|path| path.value.clone())
            .filter(|value| !value.is_empty());
        let path = path.unwrap_or_else(|| "/".into());
        let rooted = if path.starts_with(['/', '*']) {
            path.clone()
        } else {
            format!("/{path}")
        };
        let named = |matches: &[ValueMatch]| -> Result<Vec<_>, String> {
            let pattern = |part: &ValueMatch| match part.r#type {
                Some(ValueMatchType::RegularExpression) => Pattern::regex(&part.value),
                Some(ValueMatchType::Exact) | None => Ok(Pattern::Exact(part.value.clone())),
            };
            matches
                .iter()
                .map(|part| Ok((part.name.clone(), pattern(part)?)))
                .collect()
        };
        let status = u16::try_from(rule.response.status)
            .ok()
            .and_then(|code| StatusCode::from_u16(code).ok());
        let is_json = serde_json::from_str::<IgnoredAny>(&rule.response.body).is_ok();
        Ok(Self {
            method: json!(rule.method).as_str().map(Into::into),
            path: match rule.path.as_ref().and_then(|path| path.r#type) {
                Some(PathMatchType::Exact) => Pattern::Exact(rooted),
                Some(PathMatchType::RegularExpression) => Pattern::regex(&path)?,
                Some(PathMatchType::PathPrefix) | None => Pattern::Prefix(rooted),
            },
            headers: named(&rule.headers)?,
            query: named(&rule.query_params)?,
            status: status.ok_or("its status is invalid")?,
            content_type: if is_json {
                "application/json; charset=utf-8"
            } else {
                "text/plain; charset=utf-8"
            },
            body: rule.response.body.clone().into(),
        })
    }

    fn matches(&self, request: &impl RequestHead) -> bool {
        let mut target = request.path_and_query().splitn(2, |&byte| byte == b'?');
        let path = target
            .next()
            .filter(|path| !path.is_empty())
            .unwrap_or(b"/");
        let path = Cow::from(percent_encoding::percent_decode(path));
        let query = target.next().unwrap_or_default();
        let in_headers = |(name, pattern): &(String, Pattern)| {
            !name.eq_ignore_ascii_case("host")
                && request.values(name).any(|value| pattern.matches(value))
        };
        let in_query = |(name, pattern): &(String, Pattern)| {
            form_urlencoded::parse(query)
                .any(|(key, value)| key == **name && pattern.matches(value.as_bytes()))
        };
        self.method
            .as_ref()
            .is_none_or(|method| request.method() == method.as_bytes())
            && self.path.matches(&path)
            && self.headers.iter().all(in_headers)
            && self.query.iter().all(in_query)
    }
}

impl Pattern {
    fn regex(text: &str) -> Result<Self, String> {
        let text = from_re2(text);
        let build = |unicode| {
            RegexBuilder::new(&text)
                .unicode(unicode)
                .size_limit(PATTERN_SIZE_LIMIT)
                .build()
        };
        // In RE2 `\w`, `\d` and `\s` are ASCII, which is also far smaller. `\p` needs the other
        // mode.
        let regex = build(false).or_else(|_| build(true));
        regex.map(Self::Regex).map_err(|error| {
            error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .to_owned()
        })
    }

    fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Exact(exact) => text == exact.as_bytes(),
            Self::Prefix(prefix) => text.strip_prefix(prefix.as_bytes()).is_some_and(|rest| {
                prefix.ends_with('/') || matches!(rest.first(), None | Some(b'/'))
            }),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// Rewrites what only RE2 allows: `\Q...\E`, and a `{` that starts no repetition.
fn from_re2(pattern: &str) -> String {
    let mut rest = pattern;
    let mut rewritten = String::new();
    while let Some(first) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            rewritten += &regex::escape(literal);
            rest = after;
            continue;
        }
        let takes_braces = [r"\p{", r"\P{", r"\x{"]
            .iter()
            .any(|start| rest.starts_with(start));
        let characters = if takes_braces {
            3
        } else if first == '\\' {
            2
        } else {
            1
        };
        let (piece, after) = rest.split_at(
            rest.char_indices()
                .nth(characters)
                .map_or(rest.len(), |(at, _)| at),
        );
        let is_count = |(inside, _): (&str, &str)| {
            inside.starts_with(|c: char| c.is_ascii_digit())
                && inside.chars().all(|c| c.is_ascii_digit() || c == ',')
        };
        let is_literal = piece == "{" && !after.split_once('}').is_some_and(is_count);
        rewritten += if is_literal { r"\{" } else { piece };
        rest = after;
    }
    rewritten
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn compile(mut rules: Value) -> (ProbeRules, Vec<String>) {
        for rule in rules
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|rule| rule["response"].is_null())
        {
            rule["response"] = json!({"status": 200, "body": "ok"});
        }
        ProbeRules::compile(&serde_json::from_value::<Vec<ProbeRule>>(rules).unwrap())
    }

    fn request(line: &str, headers: &[(&str, &str)]) -> Request<()> {
        let (method, target) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(target);
        headers
            .iter()
            .fold(request, |request, &(name, value)| {
                request.header(name, value)
            })
            .body(())
            .unwrap()
    }

    #[test]
    fn paths_match_by_segment_or_unanchored_expression_after_decoding() {
        for (kind, value, hits, misses) in [
            (
                None,
                "/a",
                &["/a", "/a/b", "/%61?x=1"][..],
                &["/ab", "/"][..],
            ),
            (None, "a", &["/a", "/a/b"], &["/ab"]),
            (Some("Exact"), "a", &["/a"], &["/a/b"]),
            (Some("PathPrefix"), "/a/", &["/a/", "/a/b"], &["/a"]),
            (Some("Exact"), "/a", &["/a"], &["/a/", "/A"]),
            (
                Some("RegularExpression"),
                r"v\d",
                &["/api/v1/x"],
                &["/api/v"],
            ),
            (
                Some("RegularExpression"),
                r"^/t/[\w-]{1,32}/\w{8}$",
                &["/t/a-b/12345678"],
                &["/t/a-b/1234567%C3%A9"],
            ),
            (
                Some("RegularExpression"),
                r"^/\Qa.b\E/{id}/\p{Greek}",
                &["/a.b/%7Bid%7D/%CE%B1"],
                &["/axb/%7Bid%7D/%CE%B1"],
            ),
            (None, "", &["/", "/anything"], &[]),
        ] {
            let (rules, _) = compile(json!([{"path": {"type": kind, "value": value}}]));
            for (paths, expected) in [(hits, true), (misses, false)] {
                for path in paths {
                    assert_eq!(
                        rules
                            .answer(&request(&format!("GET {path}"), &[]))
                            .is_some(),
                        expected,
                        "{value} {path}"
                    );
                }
            }
        }
    }

    #[test]
    fn every_part_must_match_and_any_repeated_value_may() {
        let (rules, _) = compile(json!([
            {"headers": [{"name": "Host", "value": "web"}]},
            {
                "method": "POST",
                "headers": [{"name": "User-Agent", "type": "RegularExpression", "value": "^ELB"}],
                "queryParams": [{"name": "check", "value": "a b"}],
            },
        ]));
        let agents = [
            ("host", "web"),
            ("user-agent", "curl"),
            ("user-agent", "ELB/2"),
        ];
        assert!(
            rules
                .answer(&request("POST /?check=x&check=a+b", &agents))
                .is_some()
        );
        for (line, headers) in [
            ("GET /?check=a+b", &agents[..]),
            ("POST /?Check=a+b", &agents),
            ("POST /?check=a+b", &agents[..2]),
        ] {
            assert!(rules.answer(&request(line, headers)).is_none(), "{line}");
        }
    }

    #[test]
    fn the_first_valid_rule_answers() {
        let (rules, problems) = compile(json!([
            {"path": {"type": "RegularExpression", "value": "("}},
            {"path": {"value": "/empty"}, "response": {"status": 204, "body": "unsent"}},
            {"response": {"status": 503, "body": r#"{"ok": false}"#}},
            {},
        ]));
        assert_eq!(
            problems,
            ["spec.probeResponse[0] never matches: error: unclosed group"]
        );
        let answer = |line| rules.answer(&request(line, &[])).unwrap();
        assert_eq!(
            (
                answer("GET /").status().as_u16(),
                &answer("GET /").body()[..]
            ),
            (503, &br#"{"ok": false}"#[..])
        );
        assert_eq!(
            answer("GET /").headers()["content-type"],
            "application/json; charset=utf-8"
        );
        assert!(answer("HEAD /").body().is_empty() && answer("GET /empty").body().is_empty());
    }

    proptest::proptest! {
        #[test]
        fn any_pattern_is_refused_or_runs_and_a_quoted_one_matches_itself(text in r"(\\[QEpx]?|[{}(\[1,*é]){0,8}") {
            let _ = Pattern::regex(&text).map(|pattern| pattern.matches(text.as_bytes()));
            assert!(text.contains(r"\E") || Pattern::regex(&format!(r"\Q{text}\E")).unwrap().matches(text.as_bytes()));
        }
    }
}

//! `spec.probeResponse`: answers that the resolver gives itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Every part that is given must match.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRule {
    /// Omitted means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// Omitted means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathMatch>,
    /// Names ignore case. Any one of a repeated header's values may match.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<ValueMatch>,
    /// Parameters that the query string must have.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub query_params: Vec<ValueMatch>,
    /// What a request that matches is answered with.
    pub response: ProbeResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Head,
    Post,
    Put,
    Delete,
    Connect,
    Options,
    Trace,
    Patch,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PathMatch {
    /// Defaults to PathPrefix, which goes by whole segments. Regular expressions are not anchored.
    pub r#type: Option<PathMatchType>,
    /// Defaults to `/`. Compared with the decoded path.
    #[schemars(length(max = 1024))]
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum PathMatchType {
    Exact,
    PathPrefix,
    RegularExpression,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ValueMatch {
    /// Defaults to Exact. Regular expressions are not anchored.
    pub r#type: Option<ValueMatchType>,
    /// The name of the header or parameter.
    #[schemars(length(max = 256))]
    pub name: String,
    /// What its value must be, or match.
    #[schemars(length(max = 4096))]
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum ValueMatchType {
    Exact,
    RegularExpression,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ProbeResponse {
    /// The HTTP status code.
    #[schemars(extend("enum" = [200, 204, 400, 401, 403, 404, 500, 502, 503, 504]))]
    pub status: i32,
    /// Sent as it is.
    pub body: String,
}

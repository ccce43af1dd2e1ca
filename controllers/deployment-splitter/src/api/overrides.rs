//! `spec.overrides` and `spec.include` of a DeploymentSplit.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Picks members.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct MemberSelector {
    /// One SyncTarget. Give either this or `selector`.
    pub name: Option<String>,
    /// The SyncTargets with these labels.
    pub selector: Option<LabelSelector>,
}

/// Makes the copy, or a dependency, differ in some members.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Override {
    /// The members. Omitted: all.
    pub targets: Option<Vec<MemberSelector>>,
    /// The kind of the object, such as ConfigMap or Ingress. Defaults to Deployment, which is the copy.
    pub kind: Option<String>,
    /// The name of the dependency. Omitted: each dependency of that kind.
    pub name: Option<String>,
    /// A JSON patch (RFC 6902). Give either this or `omit`.
    pub patch: Option<Vec<Operation>>,
    /// Keeps the dependency out of those members.
    pub omit: Option<bool>,
}

/// One operation of a JSON patch.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Operation {
    /// One of add, remove, replace, move, copy and test.
    pub op: String,
    /// A JSON pointer, such as /spec/template/spec/containers/0/image.
    pub path: String,
    /// For move and copy: the pointer to the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// For add, replace and test: the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub value: Option<Value>,
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// An object in the split's namespace.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ObjectRef {
    /// Its kind, such as Service or ConfigMap.
    pub kind: String,
    /// Its name.
    pub name: String,
}

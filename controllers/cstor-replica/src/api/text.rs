//! Values of the kinds that have no schema.

use serde_json::Value;

/// A value of any type as text. An absent value is empty.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

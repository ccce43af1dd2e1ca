//! One alerting rule.

use serde_json::{Value, json};

/// For how long after it has gone a target or a metric counts as missing.
pub const MEMORY: &str = "6h";
/// The labels that identify a node.
pub const NODE: &str = "cluster, dc, instance, pod";

/// An alerting rule, before it is confined to one stack.
pub struct Alert {
    pub name: &'static str,
    severity: &'static str,
    /// The rule's `for`.
    pending_for: &'static str,
    pub expr: String,
    /// The summary, in which `<node>` and `<cluster>` stand for the alert's subject.
    summary: String,
    /// Tells apart the rules that have one name and severity.
    cause: Option<String>,
}

pub fn alert(
    name: &'static str,
    severity: &'static str,
    pending_for: &'static str,
    expr: impl Into<String>,
    summary: &str,
) -> Alert {
    Alert {
        name,
        severity,
        pending_for,
        expr: expr.into(),
        summary: summary.into(),
        cause: None,
    }
}

impl Alert {
    /// Adds the label `cause`.
    pub fn because(self, cause: impl Into<String>) -> Self {
        Self {
            cause: Some(cause.into()),
            ..self
        }
    }

    /// The rule as a PrometheusRule has it.
    pub fn rule(&self) -> Value {
        let summary = self.summary.replace(
            "<node>",
            "{{ $labels.pod }} ({{ $labels.instance }}) of <cluster>",
        );
        json!({
            "alert": self.name, "expr": self.expr, "for": self.pending_for,
            "labels": {"severity": self.severity, "cause": self.cause},
            "annotations": {"summary": summary.replace("<cluster>", "cluster {{ $labels.cluster }}")},
        })
    }
}

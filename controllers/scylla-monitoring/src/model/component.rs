//! The two halves of a stack.

use quintet::meta::Meta;

use crate::api::names::COMPONENT_LABEL;

/// Prometheus or Grafana, with the children that belong to it. A failure in one component does not
/// stop the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Prometheus,
    Grafana,
}

impl Component {
    /// The component of `child`. An object without the label counts as Prometheus'.
    pub fn of(child: &Meta) -> Self {
        if child.label(COMPONENT_LABEL) == Some(Self::Grafana.name()) {
            Self::Grafana
        } else {
            Self::Prometheus
        }
    }

    /// The component's name in labels, and in the names of children.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prometheus => "prometheus",
            Self::Grafana => "grafana",
        }
    }
}

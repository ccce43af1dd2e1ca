//! The group of a split.

use crate::api::split::{GroupState, Status};

/// What a plan knows of a split's group.
pub struct Group<'a> {
    pub name: &'a str,
    /// What this split told the others at its last reconcile.
    pub last: Option<&'a GroupState>,
    pub siblings: Vec<Sibling>,
}

/// Another split of the group, as its status shows it.
#[derive(Clone, PartialEq)]
pub struct Sibling {
    pub name: String,
    pub state: GroupState,
}

impl Sibling {
    /// `None` if the split runs nowhere. Such a split has no say, so that a mistake in a new split
    /// moves nothing.
    pub fn of(name: &str, state: &GroupState) -> Option<Self> {
        (!state.needed.is_empty()).then(|| Self {
            name: name.into(),
            state: state.clone(),
        })
    }
}

impl<'a> Group<'a> {
    /// The group `name` of a split that has the status `own`, with the names and statuses of the
    /// `others`.
    pub fn new<'b>(
        name: &'a str,
        own: &'a Status,
        others: impl IntoIterator<Item = (&'b str, &'b Status)>,
    ) -> Self {
        let siblings = others
            .into_iter()
            .filter_map(|(other, status)| Sibling::of(other, state_in(name, status)?))
            .collect();
        Self {
            name,
            last: state_in(name, own),
            siblings,
        }
    }
}

/// The state in `status`, unless that is from a time when the split was in another group.
fn state_in<'a>(group: &str, status: &'a Status) -> Option<&'a GroupState> {
    status.group.as_deref().filter(|state| state.name == group)
}

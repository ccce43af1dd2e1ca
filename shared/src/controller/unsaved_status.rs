//! Status that a reconcile decided on and could not write.
//!
//! The object's next reconcile starts from that status. So a controller's status and the state that
//! it holds in memory move on together, or are lost together.

use serde_json::Value;

use super::object::Status;
use crate::{
    meta::{Meta, json},
    queue::{PerKey, Queue},
};

/// The unwritten status change of each object that has one.
pub(super) struct UnsavedStatus(PerKey<StatusChange>);

struct StatusChange {
    uid: String,
    read: Value,
    decided: Value,
}

impl UnsavedStatus {
    pub fn new(queue: &Queue) -> Self {
        Self(queue.per_key())
    }

    /// Records that a reconcile of `object` turned the status that it `read` into `decided`.
    pub fn keep<T: Status>(&self, object: &Meta, read: &T, decided: &T) {
        if let (Ok(read), Ok(decided)) = (json::encode(read), json::encode(decided)) {
            self.0.insert(
                object.key(),
                StatusChange {
                    uid: object.uid.clone(),
                    read,
                    decided,
                },
            );
        }
    }

    /// The status from which a reconcile of `object` starts: the `stored` one, with any unwritten
    /// change.
    pub fn resume<T: Status>(&self, object: &Meta, stored: &T) -> T {
        if let Some(change) = self.0.remove(&object.key())
            && change.uid == object.uid
            && let Some(status) = change.applied_to(stored)
        {
            return status;
        }
        stored.clone()
    }
}

impl StatusChange {
    /// `stored`, with each field that was changed, unless someone has written that field since.
    fn applied_to<T: Status>(&self, stored: &T) -> Option<T> {
        let mut status = json::encode(stored).ok()?;
        let fields = status.as_object_mut()?;
        let changed = json::merge_patch(&self.read, &self.decided)?;
        for name in changed.as_object()?.keys() {
            if fields.get(name) == self.read.get(name) {
                match self.decided.get(name) {
                    Some(value) => fields.insert(name.clone(), value.clone()),
                    None => fields.remove(name),
                };
            }
        }
        serde_json::from_value(status).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controller::conditions::Conclusion;

    impl Status for Value {
        fn conclude(&mut self, conclusion: &Conclusion) {
            self["reason"] = conclusion.reason().name().into();
        }
    }

    #[test]
    fn a_change_is_resumed_once_and_yields_to_newer_writes_and_to_a_recreated_object() {
        let unsaved = UnsavedStatus::new(&Queue::new("unsaved"));
        let object = Meta {
            uid: "1".into(),
            ..Meta::default()
        };
        let read = json!({"woken": 1, "phase": "old", "cleared": true});
        let decided = json!({"woken": 2, "phase": "ours"});
        let stored = json!({"woken": 1, "phase": "theirs", "cleared": true});

        unsaved.keep(&object, &read, &decided);
        assert_eq!(
            unsaved.resume(&object, &stored),
            json!({"woken": 2, "phase": "theirs"})
        );
        assert_eq!(unsaved.resume(&object, &stored), stored);
        unsaved.keep(&object, &read, &decided);
        assert_eq!(
            unsaved.resume(
                &Meta {
                    uid: "2".into(),
                    ..object
                },
                &read
            ),
            read
        );
    }
}

//! Status that a pass decided and could not store. The next pass of the object starts from it, so that a
//! controller's status and its memory move on together, or are lost together.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    controller::Status,
    meta::{Key, Meta, json},
};

/// By object.
#[derive(Default)]
pub(crate) struct UnsavedStatus(Mutex<HashMap<Key, Decision>>);

struct Decision {
    uid: String,
    read: Value,
    decided: Value,
}

impl UnsavedStatus {
    /// Records that a pass over `object` has turned the status that it `read` into `decided`.
    pub fn keep<T: Status>(&self, object: &Meta, read: &T, decided: &T) {
        if let (Ok(read), Ok(decided)) = (json::encode(read), json::encode(decided)) {
            self.0.lock().insert(
                object.key(),
                Decision {
                    uid: object.uid.clone(),
                    read,
                    decided,
                },
            );
        }
    }

    /// The `stored` status, with each field as it was last decided, unless it has been written since.
    pub fn resume<T: Status>(&self, object: &Meta, stored: &T) -> T {
        let decision = self
            .0
            .lock()
            .remove(&object.key())
            .filter(|decision| decision.uid == object.uid);
        decision
            .and_then(|decision| decision.onto(stored))
            .unwrap_or_else(|| stored.clone())
    }

    pub fn forget(&self, object: &Key) {
        self.0.lock().remove(object);
    }
}

impl Decision {
    fn onto<T: Status>(&self, stored: &T) -> Option<T> {
        let mut status = json::encode(stored).ok()?;
        let fields = status.as_object_mut()?;
        for name in json::merge_patch(&self.read, &self.decided)?
            .as_object()?
            .keys()
        {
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
            self["reason"] = conclusion.reason().into();
        }
    }

    #[test]
    fn a_decision_is_resumed_once_and_yields_to_newer_writes_and_to_a_namesake() {
        let unsaved = UnsavedStatus::default();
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

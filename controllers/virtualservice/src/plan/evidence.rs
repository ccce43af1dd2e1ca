//! Whether enough is known of a caller's calls to restrict it.

use std::borrow::Borrow;

use crate::{
    api::MAX_CALLEES,
    model::{proxy::Sidecar, record::Record},
    plan::index::caller::Caller,
};

/// Why a caller is only observed. `group` has the caller's `own` record, and those of the callers
/// that share its pods. `sidecar` is the Sidecar that has the caller's name now.
pub fn obstacles(
    caller: &Caller,
    own: &Record,
    group: &[impl Borrow<Record>],
    sidecar: Option<&Sidecar>,
    is_seed_missing: bool,
) -> Vec<String> {
    if caller.can_be_restricted() {
        obstacle(own, group, sidecar, is_seed_missing)
            .into_iter()
            .collect()
    } else {
        [&caller.choices[..], &caller.obstacles].concat()
    }
}

/// Why the records do not justify a Sidecar.
pub fn obstacle(
    own: &Record,
    group: &[impl Borrow<Record>],
    sidecar: Option<&Sidecar>,
    is_seed_missing: bool,
) -> Option<String> {
    let mut calls = group.iter().map(|record| &record.borrow().calls);
    if calls
        .clone()
        .any(|calls| calls.callees.len() >= MAX_CALLEES)
    {
        return Some(format!(
            "only {MAX_CALLEES} callees can be learned, and calls to others would stay first calls"
        ));
    }

    let is_restricted_already = match sidecar {
        Some(Sidecar::Lazyxds { .. }) => true,
        // If the record was lost, the Sidecar would be rewritten with no callees.
        Some(Sidecar::Managed { .. }) => own.is_restricted() || !own.calls.callees.is_empty(),
        Some(Sidecar::Users(_)) | None => false,
    };
    if is_restricted_already {
        None
    } else if calls.all(|calls| calls.heard.is_none()) {
        Some(
            "no access log has come from its pods yet: they may call nothing, or have no sidecar"
                .into(),
        )
    } else {
        is_seed_missing.then(|| "Prometheus has not given its earlier calls yet".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn managed() -> Sidecar {
        Sidecar::Managed {
            own_hosts: [].into(),
        }
    }

    const SOMETIME: &str = "2020-01-01T00:00:00Z";

    fn record(spec: &Value, state: &str) -> Record {
        let settings = json!({"rootNamespace": "a", "istioNamespace": "a", "domain": "a", "ownService": "a/b"});
        let status = json!({"state": state, "message": "", "settings": settings});
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    }

    fn suffices(record: &Record, sidecar: Option<&Sidecar>) -> bool {
        obstacle(record, &[record], sidecar, false).is_none()
    }

    #[test]
    fn a_caller_must_have_been_heard_and_a_seed_is_not_enough() {
        let seeded = record(
            &json!({"seeded": SOMETIME, "callees": {"a/b": {"seen": SOMETIME}}}),
            "Observing",
        );
        let heard = record(&json!({"heard": SOMETIME}), "Observing");
        assert!(!suffices(&Record::default(), None));
        assert!(!suffices(&seeded, None));
        assert!(suffices(&heard, None));
        assert_eq!(obstacle(&seeded, &[&seeded, &heard], None, false), None);
    }

    #[test]
    fn a_prometheus_that_fails_holds_up_only_a_new_restriction() {
        let heard = record(&json!({"heard": SOMETIME}), "Restricted");
        assert!(
            obstacle(&heard, &[&heard], None, true)
                .unwrap()
                .contains("Prometheus")
        );
        assert_eq!(obstacle(&heard, &[&heard], Some(&managed()), true), None);
    }

    #[test]
    fn a_caller_that_is_restricted_stays_so_unless_its_record_was_lost() {
        let lazyxds = Sidecar::Lazyxds {
            uid: String::new(),
            hosts: Vec::new(),
        };
        assert!(suffices(&Record::default(), Some(&lazyxds)));
        assert!(suffices(
            &record(&json!({}), "Restricted"),
            Some(&managed())
        ));
        assert!(!suffices(&record(&json!({}), "Restricted"), None));
        assert!(!suffices(&Record::default(), Some(&managed())));
    }

    #[test]
    fn a_caller_whose_record_is_full_can_no_longer_learn() {
        let callees: Value = (0..MAX_CALLEES)
            .map(|n| (format!("a/s{n}"), json!({"seen": SOMETIME})))
            .collect();
        assert!(!suffices(
            &record(
                &json!({"heard": SOMETIME, "callees": callees}),
                "Restricted"
            ),
            Some(&managed())
        ));
    }
}

//! What a late pod's Events say. Its status does not tell a missing volume from a large image, or a
//! wrong probe from a slow start.

use k8s_openapi::api::core::v1::Event;
use quintet::meta::elapsed;

use super::{STARTUP_GRACE, StartupProblem, explained, is_not_found};

/// The warning that still applies to a pod. A warning is over once the pod has got any further, as
/// to pulling its image. It is fatal if a ConfigMap, Secret or key that the pod mounts has been
/// missing through the kubelet's first retries.
pub fn current_warning(events: &[Event]) -> Option<StartupProblem> {
    let is_warning = |event: &&Event| event.type_.as_deref() == Some("Warning");
    let event = events
        .iter()
        .max_by_key(|event| (&event.last_timestamp, !is_warning(event)))
        .filter(is_warning)?;
    let (reason, message) = event.reason.as_deref().zip(event.message.as_deref())?;
    let lacks_source = is_not_found("configmap", message)
        || is_not_found("secret", message)
        || message.contains("references non-existent");
    let span = event
        .first_timestamp
        .as_ref()
        .zip(event.last_timestamp.as_ref());
    let has_lasted = span.is_some_and(|(first, last)| elapsed(first.0, last.0) >= STARTUP_GRACE);
    let is_fatal = reason == "FailedMount" && lacks_source && has_lasted;
    Some(StartupProblem {
        message: explained(reason, Some(message)),
        is_fatal,
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    const NO_CONFIG_MAP: &str = r#"for volume "a" : configmap "b" not found"#;

    /// It was first seen at second 0.
    fn event(kind: &str, reason: &str, message: &str, last_second: i64) -> Event {
        let event = json!({
            "metadata": {}, "involvedObject": {}, "type": kind, "reason": reason, "message": message,
            "firstTimestamp": Timestamp::UNIX_EPOCH, "lastTimestamp": Timestamp::from_second(last_second).unwrap(),
        });
        serde_json::from_value(event).unwrap()
    }

    #[test]
    fn a_warning_is_fatal_if_a_volume_has_had_no_source_for_long() {
        for (message, seconds, is_fatal) in [
            (NO_CONFIG_MAP, 31, true),
            (NO_CONFIG_MAP, 15, false),
            (r#"for volume "a" : secret "b" not found"#, 31, true),
            (
                r#"for volume "a" : references non-existent secret key: c"#,
                31,
                true,
            ),
            (
                r#"for volume "a" : failed to sync configmap cache: timed out waiting for the condition"#,
                31,
                false,
            ),
            (r#"for volume "a" : driver name "b" not found"#, 31, false),
        ] {
            let warning = current_warning(&[event("Warning", "FailedMount", message, seconds)]);
            assert_eq!(
                warning,
                Some(StartupProblem {
                    message: format!("FailedMount: {message}"),
                    is_fatal
                })
            );
        }
    }

    #[test]
    fn it_is_over_once_the_pod_has_got_further() {
        let events = [
            event("Normal", "Pulling", "an image", 31),
            event("Warning", "FailedMount", NO_CONFIG_MAP, 31),
        ];
        assert_eq!(current_warning(&events), None);
    }
}

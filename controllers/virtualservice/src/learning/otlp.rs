//! The few fields of an OpenTelemetry `ExportLogsServiceRequest` that the controller reads.

use bytes::Bytes;
use prost::Message;
use quintet::meta::Key;
use tonic::Status;

use super::als::{each, pod_named};
use crate::model::logged_call::{LoggedCall, LoggedCalls};

pub const METHOD: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";

const RESOURCE_LOGS: u32 = 1;
const SCOPE_LOGS: u32 = 2;
const LOG_RECORDS: u32 = 2;

#[derive(Message)]
struct LogRecord {
    #[prost(message, optional, tag = "5")]
    body: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    /// A string, but not always valid text.
    #[prost(bytes = "bytes", tag = "1")]
    text: Bytes,
}

/// The pod that a request claims to come from, and how often it made each distinct call.
pub fn decode(request: Bytes) -> Result<(Key, LoggedCalls), Status> {
    let mut pod = None;
    let mut calls = LoggedCalls::new();
    each(request, RESOURCE_LOGS, |resource| {
        each(resource, SCOPE_LOGS, |scope| {
            each(scope, LOG_RECORDS, |record| {
                let line = LogRecord::decode(record)?.body.unwrap_or_default().text;
                if let Some((name, call)) = parse(&line) {
                    pod.get_or_insert(name);
                    *calls.entry(call).or_default() += 1;
                }
                Ok(())
            })
        })
    })
    .map_err(|error| Status::invalid_argument(error.to_string()))?;
    match pod.and_then(|name| pod_named(str::from_utf8(&name).ok()?)) {
        Some(pod) => Ok((pod, calls)),
        None => Err(Status::invalid_argument(
            "the log names no pod, or does not have the manual's logFormat",
        )),
    }
}

/// Splits a line in [`crate::api::names::LOG_FORMAT`] into the pod's name and the call. Envoy
/// writes `-` for what it lacks.
fn parse(line: &Bytes) -> Option<(Bytes, LoggedCall)> {
    let fields = line.splitn(4, |&byte| byte == b' ');
    let mut fields = fields.map(|field| {
        if field == b"-" {
            Bytes::new()
        } else {
            line.slice_ref(field)
        }
    });
    Some((
        fields.next()?,
        LoggedCall {
            dialled: fields.next()?,
            cluster: fields.next()?,
            authority: fields.next()?,
        },
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_has_four_fields_of_which_any_may_be_missing() {
        let (pod, call) = parse(&Bytes::from("web.v1.shop 10.0.0.1 - a b")).unwrap();
        assert_eq!(
            (&*pod, call.dialled(), call.cluster(), call.authority()),
            (&b"web.v1.shop"[..], "10.0.0.1", "", "a b")
        );
        assert!(parse(&Bytes::from("web.shop 10.0.0.1")).is_none());
    }

    proptest! {
        #[test]
        fn no_bytes_panic_or_name_an_impossible_pod(picks in prop::collection::vec(0..9_usize, 0..24)) {
            let request = picks.into_iter().map(|n| [0, 2, 4, 0x0a, 0x12, 0x2a, b' ', b'.', 0xff][n]).collect();
            prop_assert!(decode(request).ok().is_none_or(|(pod, _)| pod.is_valid()));
        }
    }
}

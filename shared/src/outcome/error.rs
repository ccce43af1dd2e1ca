//! The errors of a reconcile, sorted by what should happen next.

use std::{fmt::Display, time::Duration};

use kube::client::AuthError;

use super::reason::{AnyReason, CommonReason};

/// The longest `retryAfterSeconds` that is obeyed.
const MAX_RETRY_AFTER_SECONDS: u32 = 300;
/// How many bytes of a bad value an error quotes.
const QUOTE_LIMIT: usize = 80;

/// A result whose error is, by default, a reconcile's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What follows a failed reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Report the error, and try again with backoff.
    Retry,
    /// The reconcile acted on a stale read. Try again, and report nothing.
    Requeue,
    /// Report the error, and wait for another object to appear or change.
    Wait,
    /// Report the error, and do nothing until the spec changes.
    Stall,
}

/// Why a reconcile stopped. Users see the reason and the message on the object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub next: Next,
    pub reason: AnyReason,
    pub message: String,
    /// The HTTP status, if an API server refused.
    pub code: Option<u16>,
    /// How long that server asked the client to wait.
    pub retry_after: Duration,
}

impl Error {
    fn new(next: Next, reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self {
            next,
            reason: reason.into(),
            message: message.into(),
            code: None,
            retry_after: Duration::ZERO,
        }
    }

    /// An error that is followed by [`Next::Retry`].
    pub fn retry(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self::new(Next::Retry, reason, message)
    }

    /// An error that is followed by [`Next::Requeue`].
    pub fn requeue(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self::new(Next::Requeue, reason, message)
    }

    /// An error that is followed by [`Next::Wait`].
    pub fn wait(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self::new(Next::Wait, reason, message)
    }

    /// An error that is followed by [`Next::Stall`].
    pub fn stall(reason: impl Into<AnyReason>, message: impl Into<String>) -> Self {
        Self::new(Next::Stall, reason, message)
    }

    /// The spec cannot be used.
    pub fn invalid_spec(message: impl Into<String>) -> Self {
        Self::stall(CommonReason::InvalidSpec, message)
    }

    /// Another writer keeps changing an object, so the controller leaves that object alone for now.
    pub fn contested(message: impl Into<String>) -> Self {
        Self::wait(CommonReason::Contested, message)
    }

    /// The annotation `name` has a `value` that its parser refused, for the reason `why`.
    pub fn invalid_annotation(name: &str, value: &str, why: impl Display) -> Self {
        let value = truncate(value, QUOTE_LIMIT);
        Self::stall(
            CommonReason::InvalidAnnotation,
            format!("the annotation {name} is {value:?}, but {why}"),
        )
    }

    /// A retry after a library's `error`, with the innermost cause as its message.
    pub fn caused_by(reason: impl Into<AnyReason>, error: &dyn std::error::Error) -> Self {
        Self::retry(reason, root_cause(error))
    }

    /// Puts in front of the message the place where the failure happened.
    pub fn context(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    /// The same error under another reason.
    pub fn with_reason(self, reason: impl Into<AnyReason>) -> Self {
        Self {
            reason: reason.into(),
            ..self
        }
    }

    /// Whether the error was made by [`Self::contested`].
    pub fn is_contested(&self) -> bool {
        self.reason == CommonReason::Contested
    }

    /// Whether an API server answered 404.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }
}

impl From<&kube::core::Status> for Error {
    fn from(status: &kube::core::Status) -> Self {
        let (next, reason) = match status.code {
            409 => (Next::Requeue, CommonReason::Conflict),
            401 | 403 => (Next::Retry, CommonReason::Forbidden),
            400 | 422 => (Next::Retry, CommonReason::Rejected),
            // An apply with an unknown field or a wrong type gets 500, and nothing else tells it apart.
            500 if status
                .message
                .starts_with("failed to create typed patch object") =>
            {
                (Next::Retry, CommonReason::Rejected)
            }
            _ => (Next::Retry, CommonReason::ApiError),
        };
        let seconds = status
            .details
            .as_ref()
            .map_or(0, |details| details.retry_after_seconds);
        Self {
            code: Some(status.code),
            retry_after: Duration::from_secs(seconds.min(MAX_RETRY_AFTER_SECONDS).into()),
            ..Self::new(next, reason, &status.message)
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => status.as_ref().into(),
            // kube's message quotes the proxy's URL, which may hold a password.
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. } => Self::retry(
                CommonReason::ApiUnreachable,
                "the proxy's protocol is not supported",
            ),
            other if is_about_credentials(&other) => {
                Self::caused_by(CommonReason::BadCredentials, &other)
            }
            other => Self::caused_by(CommonReason::ApiUnreachable, &other),
        }
    }
}

/// Whether a call failed on the server's certificate or for want of a token.
fn is_about_credentials(error: &(dyn std::error::Error + 'static)) -> bool {
    let is_untrusted = matches!(
        error.downcast_ref(),
        Some(rustls::Error::InvalidCertificate(_))
    );
    if is_untrusted || error.is::<AuthError>() {
        return true;
    }
    // An I/O error's `source` skips the error that it wraps.
    match error.downcast_ref().and_then(std::io::Error::get_ref) {
        Some(wrapped) => is_about_credentials(wrapped),
        None => error.source().is_some_and(is_about_credentials),
    }
}

/// The message of the innermost cause of `error`.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Cuts `text` to at most `limit` bytes, between characters.
pub(crate) fn truncate(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn api_refusals_are_sorted_by_what_happens_next() {
        let refusal =
            |body| Error::from(&serde_json::from_value::<kube::core::Status>(body).unwrap());
        assert_eq!(
            refusal(serde_json::json!({"code": 409})).next,
            Next::Requeue
        );
        let throttled =
            refusal(serde_json::json!({"code": 429, "details": {"retryAfterSeconds": 7}}));
        assert_eq!(
            (throttled.next, throttled.retry_after),
            (Next::Retry, Duration::from_secs(7))
        );
    }

    #[test]
    fn truncation_keeps_characters_whole() {
        assert_eq!(truncate("aé", 2), "a");
        assert_eq!(truncate("aé", 9), "aé");
    }
}

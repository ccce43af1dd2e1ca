//! How a pass ends. Errors are sorted by what should happen next.

use std::time::Duration;

use kube::client::AuthError;

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Outcome = Result<Done>;

const CONTESTED: &str = "Contested";
const BAD_CREDENTIALS: &str = "BadCredentials";

/// A pass that did all that it could.
#[derive(Clone, Debug, PartialEq)]
pub struct Done {
    /// The world matches the spec, rather than being on its way there.
    pub ready: bool,
    pub reason: &'static str,
    pub message: String,
    pub requeue_after: Option<Duration>,
}

impl Done {
    pub fn ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            ready: true,
            reason,
            message: message.into(),
            requeue_after: None,
        }
    }

    pub fn pending(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            ready: false,
            ..Self::ready(reason, message)
        }
    }

    /// There is nothing to do and nobody to tell.
    pub fn nothing() -> Self {
        Self::ready("NothingToDo", "")
    }

    /// Asks for another pass, even if nothing changes. The earliest request wins.
    pub fn requeue_after(mut self, delay: Duration) -> Self {
        self.requeue_after = Some(
            self.requeue_after
                .map_or(delay, |earlier| earlier.min(delay)),
        );
        self
    }
}

/// What follows a failed pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Try again with backoff.
    Retry,
    /// We acted on an old read. Try again without troubling the user.
    Requeue,
    /// Something else has to appear or change first.
    Wait,
    /// Nothing helps until the spec changes.
    Stall,
}

/// Why a pass stopped. The reason and the message are shown to users on the object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub next: Next,
    pub reason: &'static str,
    pub message: String,
    /// The HTTP status, if an API server refused.
    pub code: Option<u16>,
    /// How long that server asked us to stay away.
    pub retry_after: Duration,
}

impl Error {
    fn new(next: Next, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            next,
            reason,
            message: message.into(),
            code: None,
            retry_after: Duration::ZERO,
        }
    }

    pub fn retry(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Next::Retry, reason, message)
    }

    pub fn requeue(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Next::Requeue, reason, message)
    }

    pub fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Next::Wait, reason, message)
    }

    pub fn stall(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Next::Stall, reason, message)
    }

    pub fn invalid_spec(message: impl Into<String>) -> Self {
        Self::stall("InvalidSpec", message)
    }

    /// Another writer is at work, and we stand back.
    pub fn contested(message: impl Into<String>) -> Self {
        Self::wait(CONTESTED, message)
    }

    /// An annotation whose `value` a reader has refused, and `why`.
    pub fn invalid_annotation(name: &str, value: &str, why: impl std::fmt::Display) -> Self {
        Self::stall(
            "InvalidAnnotation",
            format!(
                "the annotation {name} is {:?}, but {why}",
                truncate(value, 80)
            ),
        )
    }

    /// Says where the failure happened.
    pub fn context(self, place: impl std::fmt::Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    pub fn is_contested(&self) -> bool {
        self.reason == CONTESTED
    }

    /// Whether we do not trust the server's certificate, or could not get a token for it.
    pub fn is_about_credentials(&self) -> bool {
        self.reason == BAD_CREDENTIALS
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Retries after a failure of some library, explained by its innermost cause.
    pub fn caused_by(reason: &'static str, error: &dyn std::error::Error) -> Self {
        let mut cause = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        Self::retry(reason, cause.to_string())
    }
}

impl From<&kube::core::Status> for Error {
    fn from(status: &kube::core::Status) -> Self {
        let (next, reason) = match status.code {
            409 => (Next::Requeue, "Conflict"),
            401 | 403 => (Next::Retry, "Forbidden"),
            400 | 422 => (Next::Retry, "Rejected"),
            _ => (Next::Retry, "ApiError"),
        };
        let seconds = status
            .details
            .as_ref()
            .map_or(0, |details| details.retry_after_seconds);
        Self {
            code: Some(status.code),
            retry_after: Duration::from_secs(seconds.min(300).into()),
            ..Self::new(next, reason, &status.message)
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => status.as_ref().into(),
            // kube's own words quote the URL, and so its password.
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. } => {
                Self::retry("ApiUnreachable", "the proxy's protocol is not supported")
            }
            other => Self::caused_by(reason_of(&other), &other),
        }
    }
}

/// Tells a server that gives no answer from a call that our credentials have stopped.
fn reason_of(error: &(dyn std::error::Error + 'static)) -> &'static str {
    if matches!(
        error.downcast_ref(),
        Some(rustls::Error::InvalidCertificate(_))
    ) || error.is::<AuthError>()
    {
        return BAD_CREDENTIALS;
    }
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error
        .downcast_ref::<std::io::Error>()
        .and_then(|error| error.get_ref());
    wrapped
        .map(|error| error as _)
        .or(error.source())
        .map_or("ApiUnreachable", reason_of)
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

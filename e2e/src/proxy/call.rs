//! One call to an API server, as the proxy saw it.

use std::{fmt, sync::OnceLock, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, request::Parts};
use kube::client::Body;
use serde_json::Value;
use tokio::time::Instant;

use super::Action;

pub struct Call {
    pub cluster: &'static str,
    pub at: Instant,
    pub(super) action: OnceLock<Action>,
    head: Parts,
    body: Bytes,
    upstream: kube::Client,
    /// The server's status, and how long it took.
    answer: OnceLock<(u16, Duration)>,
}

impl Call {
    pub(super) fn new(
        cluster: &'static str,
        head: Parts,
        body: Bytes,
        upstream: kube::Client,
    ) -> Self {
        Self {
            cluster,
            at: Instant::now(),
            action: OnceLock::new(),
            head,
            body,
            upstream,
            answer: OnceLock::new(),
        }
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    /// The plural in its path, such as `deployments`.
    pub fn resource(&self) -> &str {
        let parts: Vec<&str> = self.head.uri.path().split('/').collect();
        match parts[..] {
            ["", "api", _, ref rest @ ..] | ["", "apis", _, _, ref rest @ ..] => match *rest {
                ["namespaces", _, resource, ..] | [resource, ..] => resource,
                [] => "",
            },
            _ => "",
        }
    }

    pub fn has_parameter(&self, start: &str) -> bool {
        self.head
            .uri
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair.starts_with(start)))
    }

    pub fn is_watch(&self) -> bool {
        self.has_parameter("watch=true")
    }

    /// Whether the call would change an object other than a Lease or an Event.
    pub fn is_write(&self) -> bool {
        self.method() != Method::GET
            && !["leases", "events", "selfsubjectaccessreviews"].contains(&self.resource())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn action(&self) -> Option<Action> {
        self.action.get().copied()
    }

    pub fn has_succeeded(&self) -> bool {
        self.answer.get().is_some_and(|(status, _)| *status < 300)
    }

    /// The time that the server took.
    pub fn took(&self) -> Duration {
        self.answer.get().map(|(_, took)| *took).unwrap_or_default()
    }

    /// Delivers the call to the server now, whatever became of the call before.
    pub async fn resend(&self) -> Result<()> {
        self.send(false).await.map(drop)
    }

    pub(super) async fn send(&self, in_small_pages: bool) -> Result<Response<Body>> {
        let mut request = Request::from_parts(self.head.clone(), Body::from(self.body.clone()));
        if in_small_pages {
            let uri = request.uri().to_string();
            if let Some((before, after)) = uri.split_once("limit=") {
                let rest = after.trim_start_matches(|character: char| character.is_ascii_digit());
                *request.uri_mut() = format!("{before}limit=1{rest}").parse()?;
            }
        }
        let response = self.upstream.send(request).await?;
        let _ = self
            .answer
            .set((response.status().as_u16(), self.at.elapsed()));
        Ok(response)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} in {}",
            self.method(),
            self.head.uri.path(),
            self.cluster
        )
    }
}

//! The page that a browser is shown in place of a long wait.
//!
//! The header `Refresh` makes the browser repeat its request, which is held for a moment each time.
//! So a page of the user's own reloads too, and the workload gets no request but the one that the
//! browser meant to send.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, REFRESH, RETRY_AFTER},
};
use jiff::Timestamp;
use quintet::meta::elapsed;

use super::{backend::BackendState, refusal::Refusal};
use crate::model::probe_rules::RequestHead;

/// How long a browser is held before it is shown the page.
pub const DELAY: Duration = Duration::from_secs(1);
const BUILT_IN: &str = include_str!("waiting_page.html");

/// Whether a browser is opening a page with `request`. A form that is posted could not be repeated.
pub fn is_navigation(request: &impl RequestHead) -> bool {
    let has = |name, start: &[u8]| request.values(name).any(|value| value.starts_with(start));
    // Browsers send `Sec-Fetch-Mode` only to secure origins. `Accept` alone would take Java's HTTP
    // client for a browser.
    let is_from_browser = || match request.values("sec-fetch-mode").next() {
        Some(mode) => mode == b"navigate",
        None => has("upgrade-insecure-requests", b"1"),
    };
    request.method() == b"GET" && has("accept", b"text/html") && is_from_browser()
}

/// The page that stands for `refusal`, if the route has a page and the refusal is about a start.
pub fn response(
    backend: &BackendState,
    refusal: Refusal,
    now: Timestamp,
) -> Option<Response<Bytes>> {
    let page = backend.route.waiting_page.as_ref()?;
    let (state, title, message, reload_after) = match refusal {
        Refusal::Waking => (
            "starting",
            "Starting up",
            "This site sleeps while nobody uses it. The page will load by itself once the site is ready.",
            1,
        ),
        Refusal::StartFailed => (
            "failed",
            "This site could not start",
            "The page will keep trying. If this goes on, tell the people who run the site.",
            10,
        ),
        _ => return None,
    };

    let progress = backend.progress.as_deref();
    let seconds = progress.map_or(0, |progress| elapsed(progress.since, now).as_secs());
    let usual = progress.and_then(|progress| progress.usual_seconds);
    let (bar, timing) = match usual {
        Some(usual) if seconds <= usual => (
            format!(
                r#"<progress value="{seconds}" max="{}"></progress>"#,
                usual + 1
            ),
            format!("{seconds} s so far. The last start took {usual} s."),
        ),
        _ => (
            "<progress></progress>".into(),
            format!("{seconds} s so far."),
        ),
    };
    let details = progress.and_then(|progress| progress.details.as_deref());
    let details = details.filter(|_| page.shows_details).unwrap_or_default();

    let mut html = page.html.as_deref().unwrap_or(BUILT_IN).to_owned();
    // The details are last, so that nothing in them is taken for a placeholder.
    for (placeholder, value) in [
        ("{{state}}", state),
        ("{{title}}", title),
        ("{{message}}", message),
        ("{{seconds}}", &seconds.to_string()),
        ("{{progress}}", &format!("{bar}<p>{timing}</p>")),
        (
            "{{details}}",
            &html_escape::encode_quoted_attribute(details),
        ),
    ] {
        html = html.replace(placeholder, value);
    }

    // At an address with a fragment, `Refresh` makes Chromium merely scroll.
    let script = format!(
        "<script>if (location.hash) setTimeout(() => location.reload(), {reload_after}000)</script>"
    );
    let mut response = Response::new(Bytes::from(html + &script));
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    response.headers_mut().extend([
        (
            CONTENT_TYPE,
            HeaderValue::from_static("text/html; charset=utf-8"),
        ),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (REFRESH, reload_after.into()),
        (RETRY_AFTER, reload_after.into()),
    ]);
    Some(response)
}

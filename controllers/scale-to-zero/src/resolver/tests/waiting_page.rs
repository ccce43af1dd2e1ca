//! Who is shown the waiting page, and who is turned away without waking anything.

use tokio::io::AsyncWriteExt;

use super::*;
use crate::{
    api::{ignored::Source, tuning::WaitingPage},
    model::endpoints::{Phase, Progress},
};

const NAVIGATION: &str = "Accept: text/html,*/*\r\nUpgrade-Insecure-Requests: 1";

fn with_page(proxy: &TestProxy, page: WaitingPage) -> TestService {
    let service = proxy.open(|route| route.waiting_page = Some(page));
    service.backend.set_progress(Some(Box::new(Progress {
        since: jiff::Timestamp::now(),
        usual_seconds: Some(60),
        details: Some("<img> {{title}} cannot be pulled".into()),
    })));
    service
}

async fn request(service: &TestService, method: &str, headers: &str) -> TcpStream {
    let head = format!(
        "{method} / HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n{headers}\r\n\r\n"
    );
    service.send(&head).await
}

#[tokio::test]
async fn only_a_browser_that_opens_a_page_is_shown_it_and_the_others_wait_on() {
    let proxy = TestProxy::new("");
    let service = with_page(&proxy, WaitingPage::default());
    let without_page = proxy.open(|route| route.owner = "shop/other".into());
    let mut held = vec![request(&without_page, "GET", NAVIGATION).await];
    for (method, headers) in [
        ("POST", NAVIGATION),
        ("GET", "Accept: text/html, image/gif"),
        ("GET", "Accept: text/html\r\nSec-Fetch-Mode: cors"),
    ] {
        held.push(request(&service, method, headers).await);
    }
    service.until_waiting(3).await;

    let started = std::time::Instant::now();
    let page = read_to_close(&mut request(&service, "GET", NAVIGATION).await).await;
    assert!(started.elapsed() >= Duration::from_secs(1));
    for part in [
        "http/1.1 503",
        "cache-control: no-store",
        "refresh: 1\r",
        "the last start took 60 s",
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
    assert!(!page.contains("pulled") && !page.contains("{{"), "{page}");

    for service in [&service, &without_page] {
        service.backend.publish(vec![hello_pod()]);
    }
    held.push(request(&service, "GET", NAVIGATION).await);
    for mut client in held {
        assert!(read_to_close(&mut client).await.ends_with("hello"));
    }
}

#[tokio::test]
async fn a_failure_is_shown_in_the_users_own_page_with_its_details_as_text() {
    let page = WaitingPage {
        shows_details: true,
        html: Some("<p>{{state}}: {{details}}".into()),
    };
    let service = with_page(&TestProxy::new(""), page);
    service.backend.set_phase(Some(Phase::StartFailed));
    let navigation = Request::get("http://shop.example/")
        .header("accept", "text/html")
        .header("sec-fetch-mode", "navigate");
    let (mut sender, _connection) = service.http2().await;
    let response = soon(sender.send_request(navigation.body(text(200, "").into_body()).unwrap()))
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), &response.headers()["refresh"]),
        (503, &10.into())
    );
    let page = response.collect().await.unwrap().to_bytes();
    assert!(
        page.starts_with(b"<p>failed: &lt;img&gt; {{title}} cannot be pulled"),
        "{page:?}"
    );
}

#[tokio::test]
async fn an_ignored_source_is_served_only_by_pods_that_are_awake() {
    let service = TestProxy::new("").open(|route| {
        route.ignored_sources = Source::parse_list("127.0.0.0/8").unwrap();
        route.port.name = String::new();
    });
    let is_turned_away = async || {
        let mut opaque = service.send("\0").await;
        let answer = read_to_close(&mut service.get_once("/").await).await;
        opaque.shutdown().await.unwrap_or_default();
        answer.starts_with("http/1.1 503") && read_to_close(&mut opaque).await.is_empty()
    };
    assert!(is_turned_away().await);
    service.backend.publish(vec![hello_pod()]);
    service.backend.set_phase(Some(Phase::FallingAsleep));
    assert!(is_turned_away().await);
    assert!(!service.has_been_used());

    service.backend.set_phase(Some(Phase::Serving));
    assert!(
        read_to_close(&mut service.get_once("/").await)
            .await
            .ends_with("hello")
    );
}

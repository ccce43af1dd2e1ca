//! What a proxy must change in the headers that it passes on.

use std::net::IpAddr;

use http::{
    HeaderMap, HeaderName, HeaderValue, Request,
    header::{CONNECTION, Entry, HOST, TE, UPGRADE},
};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const HOP_HEADERS: [HeaderName; 5] =
    [CONNECTION, TE, UPGRADE, HeaderName::from_static("keep-alive"), HeaderName::from_static("proxy-connection")];

/// The `Host` header, or HTTP/2's `:authority`.
pub fn host<B>(request: &Request<B>) -> Option<&str> {
    let authority = request.uri().authority().map(http::uri::Authority::as_str);
    authority.or_else(|| request.headers().get(HOST)?.to_str().ok())
}

/// Of its path and its headers.
pub fn size<B>(request: &Request<B>) -> usize {
    let path = request.uri().path_and_query().map_or(0, |path| path.as_str().len());
    request.headers().iter().fold(path, |size, (name, value)| size + name.as_str().len() + value.len())
}

/// A client as `X-Forwarded-For` names it.
pub fn hop(client: IpAddr) -> HeaderValue {
    HeaderValue::try_from(client.to_canonical().to_string()).unwrap_or(HeaderValue::from_static("unknown"))
}

pub fn prepare_request<B>(request: &mut Request<B>, client: &HeaderValue) {
    let host = host(request).and_then(|host| HeaderValue::from_str(host).ok());
    let headers = request.headers_mut();
    // gRPC requires this one, and hyper sends trailers over HTTP/1.1 only to those who ask.
    let wants_trailers = words(headers, &TE).any(|word| word.eq_ignore_ascii_case("trailers"));
    // After an upgrade to h2c, we could no longer tell a request from an idle connection.
    let keep_upgrade = headers.get(UPGRADE).is_some_and(|protocol| protocol != "h2c");
    drop_hop_headers(headers, keep_upgrade);
    if wants_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    match host {
        Some(host) => headers.insert(FORWARDED_HOST, host),
        None => headers.remove(FORWARDED_HOST),
    };
    match headers.entry(FORWARDED_FOR) {
        Entry::Vacant(first) => drop(first.insert(client.clone())),
        Entry::Occupied(mut earlier) => {
            let hops: Vec<&[u8]> = earlier.iter().chain([client]).map(HeaderValue::as_bytes).collect();
            earlier.insert(HeaderValue::from_bytes(&hops.join(&b", "[..])).unwrap_or_else(|_| client.clone()));
        }
    }
}

/// Removes what concerns one connection only. hyper frames each side's body itself.
pub fn drop_hop_headers(headers: &mut HeaderMap, keep_upgrade: bool) {
    let upgrade = keep_upgrade.then(|| headers.remove(UPGRADE)).flatten();
    // Dropping the framing of a body would let it be read as the next message.
    let is_vital =
        |name: &&str| ["host", "content-length", "transfer-encoding"].iter().any(|it| name.eq_ignore_ascii_case(it));
    let listed = words(headers, &CONNECTION).filter(|name| !is_vital(name) && headers.contains_key(*name));
    let listed: Vec<HeaderName> = listed.filter_map(|name| name.parse().ok()).collect();
    for name in listed.into_iter().chain(HOP_HEADERS) {
        headers.remove(name);
    }
    if let Some(protocol) = upgrade {
        headers.insert(UPGRADE, protocol);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

fn words<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|list| list.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_15_host_and_end_to_end_headers_pass_and_the_client_is_appended() {
        let sent = [
            ("host", "shop.example"),
            ("connection", "Upgrade, x-hop, Host"),
            ("x-hop", "1"),
            ("upgrade", "websocket"),
            ("te", "gzip, trailers"),
            ("x-forwarded-for", "192.0.2.1"),
            ("x-forwarded-host", "forged.example"),
        ];
        let mut request =
            sent.iter().fold(Request::builder(), |request, &(k, v)| request.header(k, v)).body(()).unwrap();
        prepare_request(&mut request, &hop("::ffff:192.0.2.2".parse().unwrap()));
        let headers = request.headers();
        assert_eq!(headers.len(), 6);
        assert_eq!([&headers[HOST], &headers[FORWARDED_HOST]], ["shop.example"; 2]);
        assert_eq!([&headers[CONNECTION], &headers[UPGRADE], &headers[TE]], ["upgrade", "websocket", "trailers"]);
        assert_eq!(headers[FORWARDED_FOR], "192.0.2.1, 192.0.2.2");
    }

    proptest::proptest! {
        #[test]
        fn any_list_of_hop_headers_leaves_the_framing(list in "(Content-Length|host|a|é|[ ,;:\t]){0,8}") {
            let list = HeaderValue::from_bytes(list.as_bytes()).unwrap();
            let request = Request::builder().header(CONNECTION, list).header(HOST, "a").header("content-length", 1);
            let mut request = request.body(()).unwrap();
            prepare_request(&mut request, &hop([192, 0, 2, 1].into()));
            let has = ["host", "content-length", "connection"].map(|name| request.headers().contains_key(name));
            assert_eq!(has, [true, true, false]);
        }
    }
}

//! Two real Envoys. One is the caller's sidecar, which istiod configures. The other stands in for
//! every callee, and says who it takes a call to be from.

use std::{convert::Infallible, net::SocketAddr, process::Command};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use e2e::{
    Daemon,
    envoy::{framed, nested},
    eventually, fetch,
};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    client::conn,
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::AbortOnDropHandle;

use super::{
    config::XDS_PORT,
    mesh::{POD, TEAMS, shell},
};

/// Takes plaintext even in a STRICT mesh, and nothing else.
pub const OUTSIDE: &str = "10.250.0.1";
/// What every request has in its path, its query and its headers.
pub const SECRET: &str = "S3CRET";
/// Connections from here are the application's, and are sent to the sidecar.
const APPLICATION: &str = "10.244.0.99";
const SDS_PORT: u16 = 15099;
const ADMIN: &str = "http://127.0.0.1:15000";
const TYPE: &str = "type.googleapis.com/envoy.extensions";

pub struct Proxies {
    sidecar: Daemon,
    _callees: Daemon,
    _secrets: AbortOnDropHandle<()>,
}

/// In PEM. The one certificate has every team's identity, and the caller's first.
#[derive(Clone)]
struct Credentials {
    root: String,
    certificate: String,
    key: String,
}

impl Proxies {
    pub async fn start(is_strict: bool) -> Result<Self> {
        let credentials = credentials()?;
        shell(&format!(
            "iptables -t nat -A OUTPUT -p tcp -s {APPLICATION} -j REDIRECT --to-ports 15001"
        ))
        .await?;
        let secrets = tokio::spawn(serve_secrets(
            TcpListener::bind(("127.0.0.1", SDS_PORT)).await?,
            credentials.clone(),
        ));
        let sidecar = envoy(&sidecar())?;
        let callees = envoy(&callees(&credentials, is_strict))?;
        until_ready()
            .await
            .with_context(|| sidecar.log_tail() + &callees.log_tail())?;
        Ok(Self {
            sidecar,
            _callees: callees,
            _secrets: AbortOnDropHandle::new(secrets),
        })
    }

    /// One request on a connection of its own. Returns the identity that the callee saw.
    pub async fn call(&self, address: &str, port: u16, host: &str) -> Result<String> {
        Connection::open(address, port)
            .await?
            .request(host)
            .await
            .with_context(|| self.sidecar.log_tail())
    }

    /// Waits until the sidecar's listeners have `text`, and none is warming or draining.
    pub async fn until_settled_with(&self, text: &str) -> Result<()> {
        eventually(&format!("Envoy has settled with {text}"), async || {
            let (_, listeners) =
                fetch(&format!("{ADMIN}/config_dump?resource=dynamic_listeners")).await?;
            ensure!(listeners.contains(text), "it lacks that");
            let (_, gauges) =
                fetch(&format!("{ADMIN}/stats?filter=total_.*(warming|draining)")).await?;
            ensure!(gauges.lines().all(|line| line.ends_with(": 0")), "{gauges}");
            Ok(())
        })
        .await
    }

    /// Stops the sidecar and starts another, as a new pod would have.
    pub async fn restart_sidecar(&mut self) -> Result<()> {
        self.sidecar.kill()?;
        self.sidecar.wait().await?;
        self.sidecar = envoy(&sidecar())?;
        until_ready().await
    }

    /// The sidecar's resident memory, in KiB.
    pub fn resident(&self) -> Result<u64> {
        let process = procfs::process::Process::new(self.sidecar.pid().as_raw_pid())?;
        process.status()?.vmrss.context("it has ended")
    }

    /// How many bytes istiod has sent the sidecar.
    pub async fn received(&self) -> Result<u64> {
        let (_, line) = fetch(&format!(
            "{ADMIN}/stats?filter=xds-grpc.upstream_cx_rx_bytes_total"
        ))
        .await?;
        Ok(line
            .split_whitespace()
            .last()
            .context("no counter")?
            .parse()?)
    }

    /// Waits until the sidecar's clusters or their endpoints have `text`.
    pub async fn until_it_has(&self, text: &str) -> Result<()> {
        eventually(&format!("Envoy has {text}"), async || {
            ensure!(self.ensure_lacks(text).await.is_err(), "it lacks that");
            Ok(())
        })
        .await
    }

    pub async fn routes(&self) -> Result<String> {
        Ok(fetch(&format!(
            "{ADMIN}/config_dump?resource=dynamic_route_configs"
        ))
        .await?
        .1)
    }

    pub async fn ensure_lacks(&self, cluster: &str) -> Result<()> {
        ensure!(
            !fetch(&format!("{ADMIN}/clusters"))
                .await?
                .1
                .contains(cluster),
            "it has {cluster}"
        );
        Ok(())
    }

    pub async fn ensure_used(&self, cluster: &str) -> Result<()> {
        let (_, hosts) = fetch(&format!("{ADMIN}/clusters")).await?;
        let mut counters = hosts
            .lines()
            .filter(|line| line.starts_with(cluster) && line.contains("::cx_total::"));
        ensure!(
            counters.any(|line| !line.ends_with("::0")),
            "{cluster} has had no connection"
        );
        Ok(())
    }

    pub async fn ensure_nothing_rejected(&self) -> Result<()> {
        let (_, counters) = fetch(&format!("{ADMIN}/stats?filter=update_rejected")).await?;
        ensure!(
            counters.lines().count() > 2 && counters.lines().all(|line| line.ends_with(": 0")),
            "{}",
            self.sidecar.log()
        );
        Ok(())
    }
}

/// A connection of the application's: HTTP/2 on the gRPC port, and else HTTP/1.1.
pub enum Connection {
    Http1(conn::http1::SendRequest<Empty<Bytes>>),
    Http2(conn::http2::SendRequest<Empty<Bytes>>),
}

impl Connection {
    pub async fn open(address: &str, port: u16) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(SocketAddr::new(APPLICATION.parse()?, 0))?;
        let socket = TokioIo::new(
            socket
                .connect(SocketAddr::new(address.parse()?, port))
                .await?,
        );
        if port == 9000 {
            let (sender, connection) = conn::http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(connection);
            Ok(Self::Http2(sender))
        } else {
            let (sender, connection) = conn::http1::handshake(socket).await?;
            tokio::spawn(connection);
            Ok(Self::Http1(sender))
        }
    }

    /// One request with a [`SECRET`] in it, which is never retried. Returns the identity that the callee saw.
    pub async fn request(&mut self, host: &str) -> Result<String> {
        let path = format!("/{SECRET}?token={SECRET}");
        let request = http::Request::builder()
            .header("referer", SECRET)
            .header("user-agent", SECRET);
        let (response, protocol) = match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                (
                    sender
                        .send_request(request.uri(path).header("host", host).body(Empty::new())?)
                        .await?,
                    "HTTP/1.1",
                )
            }
            Self::Http2(sender) => (
                sender
                    .send_request(
                        request
                            .uri(format!("http://{host}{path}"))
                            .body(Empty::new())?,
                    )
                    .await?,
                "HTTP/2",
            ),
        };
        ensure!(
            response.status() == 200 && response.headers()["x-protocol"] == protocol,
            "{response:?}"
        );
        let identities = response
            .headers()
            .get("x-identity")
            .map_or(Ok(""), |identities| identities.to_str())?;
        Ok(identities.split(',').next().unwrap_or_default().into())
    }
}

async fn until_ready() -> Result<()> {
    eventually("Envoy is ready", async || {
        ensure!(
            fetch(&format!("{ADMIN}/ready")).await?.0 == 200,
            "the sidecar is not"
        );
        fetch(&format!("http://{OUTSIDE}/")).await.map(drop)
    })
    .await
}

fn envoy(config: &Value) -> Result<Daemon> {
    let mut envoy = Command::new(std::env::var("ENVOY")?);
    envoy
        .env("POD_NAME", POD.name)
        .env("POD_NAMESPACE", POD.namespace);
    envoy.args(["--drain-time-s", "1"]);
    Daemon::start(envoy.args([
        "--disable-hot-restart",
        "--concurrency",
        "2",
        "-l",
        "warn",
        "--config-yaml",
        &config.to_string(),
    ]))
}

fn at(address: &str, port: u16) -> Value {
    json!({"socket_address": {"address": address, "port_value": port}})
}

fn sidecar() -> Value {
    let cluster = |name: &str, port: u16| {
        let endpoints =
            json!([{"lb_endpoints": [{"endpoint": {"address": at("127.0.0.1", port)}}]}]);
        json!({"name": name, "http2_protocol_options": {}, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
    };
    // Istio too keeps no statistics for each cluster, which would take most of the memory.
    let kept_stats = [
        "cluster_manager",
        "listener_manager",
        "server",
        "cluster.xds-grpc",
    ]
    .map(|prefix| json!({"prefix": prefix}));
    let kept_stats = [&kept_stats[..], &[json!({"suffix": "update_rejected"})]].concat();
    json!({ "node": {"id": POD.node_id(), "cluster": "caller", "metadata": Value::from_iter(POD.node_metadata())},
        // As in Istio's own bootstrap.
        "layered_runtime": {"layers": [{"name": "istio", "static_layer": {"re2.max_program_size.error_level": 32768}}]},
        "stats_config": {"stats_matcher": {"inclusion_list": {"patterns": kept_stats}}},
        "admin": {"address": at("127.0.0.1", 15000)},
        "static_resources": {"clusters": [cluster("xds-grpc", XDS_PORT), cluster("sds-grpc", SDS_PORT)]},
        "dynamic_resources": {
            "ads_config": {"api_type": "DELTA_GRPC", "grpc_services": [{"envoy_grpc": {"cluster_name": "xds-grpc"}}]},
            "cds_config": {"ads": {}}, "lds_config": {"ads": {}},
        },
    })
}

fn callees(
    Credentials {
        root,
        certificate,
        key,
    }: &Credentials,
    is_strict: bool,
) -> Value {
    let headers = [
        ("x-identity", "%DOWNSTREAM_PEER_URI_SAN%"),
        ("x-protocol", "%PROTOCOL%"),
    ];
    let headers = headers.map(|(key, value)| json!({"header": {"key": key, "value": value}}));
    let route = json!({"match": {"prefix": "/"}, "direct_response": {"status": 200}, "response_headers_to_add": headers});
    let filters = json!([{"name": "http", "typed_config": {
        "@type": format!("{TYPE}.filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "callee",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        "http_filters": [{"name": "router", "typed_config": {"@type": format!("{TYPE}.filters.http.router.v3.Router")}}],
    }}]);
    let tls = json!({"name": "tls", "typed_config": {
        "@type": format!("{TYPE}.transport_sockets.tls.v3.DownstreamTlsContext"),
        "require_client_certificate": true,
        "common_tls_context": {
            "tls_certificates": [{"certificate_chain": {"inline_string": certificate}, "private_key": {"inline_string": key}}],
            "validation_context": {"trusted_ca": {"inline_string": root}},
        },
    }});
    let mut chains = vec![
        json!({"filter_chain_match": {"transport_protocol": "tls"}, "transport_socket": tls, "filters": filters}),
        json!({"filter_chain_match": {"prefix_ranges": [{"address_prefix": OUTSIDE, "prefix_len": 32}]}, "filters": filters}),
    ];
    chains.extend((!is_strict).then(|| json!({"filters": filters})));
    let inspector =
        json!({"@type": format!("{TYPE}.filters.listener.tls_inspector.v3.TlsInspector")});
    let listeners = [80, 5432, 8080, 9000].map(|port| {
        json!({"address": at("0.0.0.0", port), "listener_filters": [{"name": "tls", "typed_config": inspector}], "filter_chains": chains})
    });
    json!({"static_resources": {"listeners": listeners}})
}

fn credentials() -> Result<Credentials> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut leaf = CertificateParams::default();
    let key = KeyPair::generate()?;
    leaf.distinguished_name = rcgen::DistinguishedName::new();
    for team in 0..TEAMS {
        leaf.subject_alt_names.push(SanType::URI(
            format!("spiffe://cluster.local/ns/team-{team}/sa/default").try_into()?,
        ));
    }
    Ok(Credentials {
        root: authority.pem(),
        certificate: leaf.signed_by(&key, &authority)?.pem(),
        key: key.serialize_pem(),
    })
}

/// Stands in for Istio's agent: each stream asks for the root or the certificate, and is sent it once.
async fn serve_secrets(listener: TcpListener, credentials: Credentials) {
    const SECRET_TYPE: &str =
        "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
    while let Ok((socket, _)) = listener.accept().await {
        let credentials = credentials.clone();
        let service = service_fn(move |request: http::Request<Incoming>| {
            let Credentials {
                root,
                certificate,
                key,
            } = credentials.clone();
            async move {
                let (mut requests, mut asked) =
                    (request.into_body().into_data_stream(), Vec::new());
                while !asked.ends_with(SECRET_TYPE.as_bytes()) {
                    asked.extend(requests.next().await.context("no request")??);
                }
                let secret = if String::from_utf8_lossy(&asked).contains("ROOTCA") {
                    [nested(&[1], "ROOTCA"), nested(&[4, 1, 3], root)]
                } else {
                    [
                        nested(&[1], "default"),
                        nested(
                            &[2],
                            [nested(&[1, 3], certificate), nested(&[2, 3], key)].concat(),
                        ),
                    ]
                };
                let resource = [nested(&[1], SECRET_TYPE), nested(&[2], secret.concat())].concat();
                let answer = framed(
                    &[
                        nested(&[1], "1"),
                        nested(&[2], resource),
                        nested(&[4], SECRET_TYPE),
                    ]
                    .concat(),
                );
                let open = requests.filter_map(|_| std::future::ready(None));
                let body = StreamBody::new(
                    stream::iter([Ok::<_, Infallible>(Frame::data(answer))]).chain(open),
                );
                anyhow::Ok(
                    http::Response::builder()
                        .header("content-type", "application/grpc")
                        .body(body)?,
                )
            }
        });
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}

//! Sends spans by OTLP. Both protocols share one way to connect, and so one TLS configuration.

use anyhow::Context;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response, hyper::HyperClient};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::runtime::Handle;
use tonic::transport::Endpoint;

use super::destination::{Destination, Protocol};
use crate::net::tls;

pub(super) fn exporter(destination: &Destination) -> anyhow::Result<SpanExporter> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(destination.timeout));
    let mut tls = tls_config(destination)?;
    let exporter = match destination.protocol {
        Protocol::Grpc => {
            tls.alpn_protocols = vec![b"h2".into()];
            let endpoint = Endpoint::from(destination.url.clone()).timeout(destination.timeout);
            let channel = endpoint.connect_with_connector_lazy(HttpsConnector::from((tcp, tls)));
            SpanExporter::builder()
                .with_tonic()
                .with_channel(channel)
                .build()
        }
        Protocol::HttpProtobuf => {
            let client =
                HyperClient::new(HttpsConnector::from((tcp, tls)), destination.timeout, None);
            SpanExporter::builder()
                .with_http()
                .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
                .with_endpoint(destination.url.to_string())
                .with_http_client(OnRuntime {
                    client,
                    runtime: Handle::current(),
                })
                .build()
        }
    };
    Ok(exporter?)
}

fn tls_config(destination: &Destination) -> anyhow::Result<ClientConfig> {
    let roots = match &destination.certificate {
        Some(file) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(file)?);
            roots
        }
        None => tls::system_roots(),
    };
    let builder = tls::client_builder()?.with_root_certificates(roots);
    let Some((certificate, key)) = &destination.identity else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a key from {key}"))?;
    Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
}

fn certificates(file: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {file}"))
}

/// An HTTP client that runs its requests on the Tokio runtime. The SDK exports from a thread of its
/// own, where hyper cannot run.
#[derive(Debug)]
struct OnRuntime {
    client: HyperClient<HttpsConnector<HttpConnector>>,
    runtime: Handle,
}

#[async_trait::async_trait]
impl HttpClient for OnRuntime {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        self.runtime
            .spawn(async move { client.send_bytes(request).await })
            .await?
    }
}

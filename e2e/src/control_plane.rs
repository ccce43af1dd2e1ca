//! A real etcd and kube-apiserver, as plain processes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use quintet::meta::kinds;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::json;
use tempfile::TempDir;

use crate::{Api, Audit, Daemon, eventually};

/// Below the ephemeral range, and unlikely to be taken on all addresses by something else.
pub(crate) const API_PORT: u16 = 26443;
/// The name in the serving certificate, whichever way a client comes.
const SERVER_NAME: &str = "kubernetes";

/// A loopback address that nothing else uses, so that no test has to race for a free port.
pub fn loopback() -> Ipv4Addr {
    // Each process starts in a block of its own. One that needs more addresses runs on into the next.
    static NEXT: AtomicU32 = AtomicU32::new(2);
    let offset = ((std::process::id() % 0x700) << 13) + NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 0).to_bits() + offset)
}

pub struct ControlPlane {
    pub api: Api,
    pub address: SocketAddr,
    pub admin_token: String,
    certificate: String,
    // In the order in which they are stopped.
    controller_manager: Option<Daemon>,
    server: Option<Daemon>,
    server_command: Command,
    pub etcd: Daemon,
    folder: TempDir,
}

impl ControlPlane {
    pub async fn start() -> Result<Self> {
        Self::start_on(loopback(), "").await
    }

    /// With more `flags` for the API server.
    pub async fn with_flags(flags: &str) -> Result<Self> {
        Self::start_on(loopback(), flags).await
    }

    /// With a record of every write.
    pub async fn audited() -> Result<(Self, Audit)> {
        let audit = Audit::new()?;
        Ok((
            Self::start_on(loopback(), &audit.server_flags()).await?,
            audit,
        ))
    }

    pub(crate) async fn start_on(ip: Ipv4Addr, flags: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let serving = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
        let admin_token = quintet::meta::sha256(rcgen::KeyPair::generate()?.serialize_der());
        for (name, content) in [
            ("tls.crt", serving.cert.pem()),
            ("tls.key", serving.signing_key.serialize_pem()),
            ("tls.pub", serving.signing_key.public_key_pem()),
            (
                "tokens",
                format!("{admin_token},admin,admin,system:masters\n"),
            ),
        ] {
            std::fs::write(folder.path().join(name), content)?;
        }
        let command = |line: String| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words).current_dir(folder.path());
            command
        };
        let etcd_ip = loopback();
        let etcd = Daemon::start(&mut command(format!(
            "etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls=http://{etcd_ip}:22379 \
             --advertise-client-urls=http://{etcd_ip}:22379 --listen-peer-urls=http://{etcd_ip}:22380"
        )))?;
        let server_command = command(format!(
            "kube-apiserver --etcd-servers=http://{etcd_ip}:22379 --bind-address={ip} --secure-port={API_PORT} \
             --advertise-address={etcd_ip} --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens --authorization-mode=RBAC \
             --service-account-issuer=https://{SERVER_NAME} --service-account-key-file=tls.pub \
             --service-account-signing-key-file=tls.key --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
             {flags}"
        ));
        let address = (
            if ip.is_unspecified() {
                Ipv4Addr::LOCALHOST
            } else {
                ip
            },
            API_PORT,
        )
            .into();
        let certificate = serving.cert.pem();
        let api = Api::new(&kubeconfig(address, &certificate, &admin_token)).await?;
        let mut plane = Self {
            api,
            address,
            admin_token,
            certificate,
            controller_manager: None,
            server: None,
            server_command,
            etcd,
            folder,
        };
        plane.restart().await?;
        Ok(plane)
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Replaces the API server. The new one refuses to resume watches from before its start.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        let server = self.server.insert(Daemon::start(&mut self.server_command)?);
        let ready = async || {
            self.api.get(kinds::NAMESPACE, "default").await?;
            self.api.read("/readyz").await
        };
        eventually("the API server is ready", ready)
            .await
            .with_context(|| server.log_tail())
            .map(drop)
    }

    /// Runs Kubernetes' own `controllers`, separated by commas.
    pub fn run_controllers(&mut self, controllers: &str) -> Result<()> {
        self.run_controllers_via(self.address, controllers)
    }

    /// The same, with a proxy between them and the server.
    pub fn run_controllers_via(&mut self, via: SocketAddr, controllers: &str) -> Result<()> {
        let path = self.folder.path().join("kubeconfig");
        std::fs::write(&path, self.kubeconfig(via, &self.admin_token))?;
        let mut command = Command::new("kube-controller-manager");
        command.arg("--kubeconfig").arg(path).args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
            "--controllers",
            controllers,
        ]);
        self.controller_manager = Some(Daemon::start(&mut command)?);
        Ok(())
    }

    /// For a proxy that is to pass for the API server.
    pub(crate) fn serving_config(&self) -> Result<Arc<ServerConfig>> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_file(self.folder.path().join("tls.key"))?;
        let builder = ServerConfig::builder_with_provider(quintet::net::tls::provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?
            .into())
    }

    /// For the holder of `token`, who reaches the server at `address`.
    pub fn kubeconfig(&self, address: SocketAddr, token: &str) -> String {
        kubeconfig(address, &self.certificate, token)
    }
}

fn kubeconfig(address: SocketAddr, certificate: &str, token: &str) -> String {
    let cluster = json!({
        "server": format!("https://{address}"),
        "tls-server-name": SERVER_NAME,
        "certificate-authority-data": ByteString(certificate.into()),
    });
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    kubeconfig.to_string()
}

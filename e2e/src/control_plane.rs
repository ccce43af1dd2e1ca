//! The control plane of one test: an API server and, if the test asks, a controller manager.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;

use crate::{Api, Audit, Daemon, api_server::ApiServer, pool};

/// A loopback address that nothing else uses, so that no test has to race for a free port.
pub fn loopback() -> Ipv4Addr {
    // Each process starts in a block of its own. One that needs more addresses runs on into the next.
    static NEXT: AtomicU32 = AtomicU32::new(2);
    let offset = ((std::process::id() % 0x700) << 13) + NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 0).to_bits() + offset)
}

/// An API server that one test has to itself. A drop may leave the server running for the next
/// test, whereas [`Self::stop`] ends it.
pub struct ControlPlane {
    pub api: Api,
    pub address: SocketAddr,
    pub admin_token: String,
    /// The CRDs that were installed before the test began.
    pub(crate) crds: Vec<Value>,
    // In the order in which they are dropped.
    controller_manager: Option<Daemon>,
    server: Arc<ApiServer>,
}

impl ControlPlane {
    /// A control plane with no objects but the built-in ones, and no CRDs.
    pub async fn start() -> Result<Self> {
        let (server, crds) = pool::acquire(None).await?;
        Self::new(server, crds).await
    }

    /// A control plane with the CRDs of `chart`, and those of other projects that its controller
    /// needs. This is much cheaper than to install them, as they are kept from test to test.
    pub async fn with_crds_for(chart: &'static str) -> Result<Self> {
        let (server, crds) = pool::acquire(Some(chart)).await?;
        Self::new(server, crds).await
    }

    /// A control plane whose API server is started for this caller, with more `flags`.
    pub async fn with_flags(flags: &str) -> Result<Self> {
        Self::start_on(loopback(), flags).await
    }

    /// A control plane with a record of every write.
    pub async fn audited() -> Result<(Self, Audit)> {
        let audit = Audit::new()?;
        Ok((Self::with_flags(&audit.server_flags()).await?, audit))
    }

    pub(crate) async fn start_on(ip: Ipv4Addr, flags: &str) -> Result<Self> {
        Self::new(ApiServer::start(ip, flags).await?.into(), Vec::new()).await
    }

    async fn new(server: Arc<ApiServer>, crds: Vec<Value>) -> Result<Self> {
        Ok(Self {
            api: server.connect().await?,
            address: server.address,
            admin_token: server.admin_token.clone(),
            crds,
            controller_manager: None,
            server,
        })
    }

    /// Kills the API server.
    pub fn stop(&mut self) {
        self.server.stop();
    }

    /// Kills etcd, and leaves the API server running.
    pub fn stop_etcd(&self) -> Result<()> {
        self.server.etcd.process.kill()
    }

    /// Replaces the API server. The new one refuses to resume watches from before its start.
    pub async fn restart(&mut self) -> Result<()> {
        self.server.restart().await
    }

    /// Runs Kubernetes' own `controllers`, separated by commas.
    pub fn run_controllers(&mut self, controllers: &str) -> Result<()> {
        self.run_controllers_via(self.address, controllers)
    }

    /// Runs Kubernetes' own `controllers`, which reach the API server through `via`.
    pub fn run_controllers_via(&mut self, via: SocketAddr, controllers: &str) -> Result<()> {
        let path = self.server.folder.path().join("kubeconfig");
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

    /// The API server's certificate and key, for a proxy that poses as the server.
    pub(crate) fn serving_config(&self) -> Result<Arc<ServerConfig>> {
        let certificate = CertificateDer::from_pem_slice(self.server.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_file(self.server.folder.path().join("tls.key"))?;
        let builder = ServerConfig::builder_with_provider(quintet::net::tls::provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?
            .into())
    }

    /// A kubeconfig for the holder of `token`, who reaches the server at `address`.
    pub fn kubeconfig(&self, address: SocketAddr, token: &str) -> String {
        self.server.kubeconfig(address, token)
    }
}

//! A real kube-apiserver and its etcd, as plain processes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Command,
};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use quintet::meta::kinds::{NAMESPACE, SERVICE};
use serde_json::json;
use tempfile::TempDir;

use crate::{Api, Daemon, etcd::Etcd, eventually, loopback};

/// The API server's port. It is below the ephemeral range, and unlikely to be in use.
pub(crate) const API_PORT: u16 = 26443;
/// The name in the serving certificate, whichever way a client comes.
const SERVER_NAME: &str = "kubernetes";

pub(crate) struct ApiServer {
    pub address: SocketAddr,
    pub admin_token: String,
    pub certificate: String,
    arguments: String,
    // In the order in which they are dropped.
    process: Mutex<Option<Daemon>>,
    pub etcd: Etcd,
    pub folder: TempDir,
}

impl ApiServer {
    /// Starts a server that listens on `ip`, and waits until it is ready.
    pub async fn start(ip: Ipv4Addr, flags: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let serving = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
        let admin_token = quintet::meta::sha256(rcgen::KeyPair::generate()?.serialize_der());
        let tokens = format!("{admin_token},admin,admin,system:masters\n");
        for (name, content) in [
            ("tls.crt", serving.cert.pem()),
            ("tls.key", serving.signing_key.serialize_pem()),
            ("tls.pub", serving.signing_key.public_key_pem()),
            ("tokens", tokens),
        ] {
            std::fs::write(folder.path().join(name), content)?;
        }
        let etcd = Etcd::start(folder.path())?;
        let arguments = format!(
            "--etcd-servers={} --bind-address={ip} --secure-port={API_PORT} \
             --advertise-address={} --endpoint-reconciler-type=none \
             --service-cluster-ip-range=10.96.0.0/16 \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
             --token-auth-file=tokens --authorization-mode=RBAC \
             --service-account-issuer=https://{SERVER_NAME} --service-account-key-file=tls.pub \
             --service-account-signing-key-file=tls.key \
             --enable-admission-plugins=OwnerReferencesPermissionEnforcement {flags}",
            etcd.url,
            loopback(),
        );
        let reachable_ip = if ip.is_unspecified() {
            Ipv4Addr::LOCALHOST
        } else {
            ip
        };
        let server = Self {
            address: (reachable_ip, API_PORT).into(),
            admin_token,
            certificate: serving.cert.pem(),
            arguments,
            process: Mutex::default(),
            etcd,
            folder,
        };
        server.restart().await?;
        Ok(server)
    }

    /// Makes an administrator's client, which works only in the runtime that made it.
    pub async fn connect(&self) -> Result<Api> {
        Api::new(&self.kubeconfig(self.address, &self.admin_token)).await
    }

    pub fn stop(&self) {
        self.process.lock().take();
    }

    pub fn is_running(&self) -> bool {
        let is_alive = |process: &Daemon| matches!(process.has_ended(), Ok(false));
        self.process.lock().as_ref().is_some_and(is_alive) && is_alive(&self.etcd.process)
    }

    pub async fn restart(&self) -> Result<()> {
        self.stop();
        let mut command = Command::new("kube-apiserver");
        command
            .args(self.arguments.split_whitespace())
            .current_dir(&self.folder);
        let process = Daemon::start(&mut command)?;
        let api = self.connect().await?;
        let ready = async || {
            // The server makes this Service and these namespaces, perhaps after it is ready.
            api.get(SERVICE, "default/kubernetes").await?;
            for name in ["kube-system", "kube-public", "kube-node-lease"] {
                api.get(NAMESPACE, name).await?;
            }
            api.read("/readyz").await
        };
        eventually("the API server is ready", ready)
            .await
            .with_context(|| process.log_tail())?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// A kubeconfig for the holder of `token`, who reaches the server at `address`.
    pub fn kubeconfig(&self, address: SocketAddr, token: &str) -> String {
        let cluster = json!({
            "server": format!("https://{address}"),
            "tls-server-name": SERVER_NAME,
            "certificate-authority-data": ByteString(self.certificate.as_bytes().into()),
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        kubeconfig.to_string()
    }
}

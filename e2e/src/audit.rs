//! An API server's own record of who wrote what, and when. Unlike a proxy, it is not in the way.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

/// An API server's audit log.
pub struct Audit(TempDir);

/// One write, whether or not it landed. Leases and SyncTargets' heartbeats are left out.
#[derive(Deserialize)]
pub struct Write {
    user: User,
    #[serde(rename = "objectRef")]
    pub object: Object,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    #[serde(rename = "stageTimestamp")]
    pub answered: Timestamp,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

impl Write {
    /// The name of the ServiceAccount that made it, or `admin`.
    pub fn author(&self) -> &str {
        self.user.username.rsplit(':').next().unwrap_or_default()
    }

    pub fn is_event(&self) -> bool {
        self.object.resource == "events"
    }
}

impl Audit {
    pub(crate) fn new() -> Result<Self> {
        let bookkeeping = json!([
            {"group": "coordination.k8s.io"},
            {"group": "authorization.k8s.io"},
            {"group": "workload.kcp.dev", "resources": ["synctargets/status"]},
        ]);
        let rules = json!([
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "resources": bookkeeping},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]},
        ]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("policy"), policy.to_string())?;
        Ok(Self(folder))
    }

    pub(crate) fn server_flags(&self) -> String {
        let folder = self.0.path().display();
        format!(
            "--audit-policy-file={folder}/policy --audit-log-path={folder}/log --audit-log-maxsize=10000"
        )
    }

    /// The current end of the log, for [`Self::since`].
    pub fn position(&self) -> Result<u64> {
        Ok(self.0.path().join("log").metadata()?.len())
    }

    /// The writes since `position`.
    pub fn since(&self, position: u64) -> Result<Vec<Write>> {
        let log = std::fs::read_to_string(self.0.path().join("log"))?;
        let lines = log
            .get(position.try_into()?..)
            .unwrap_or_default()
            .split_inclusive('\n');
        lines
            .filter(|line| line.ends_with('\n'))
            .map(|line| Ok(serde_json::from_str(line)?))
            .collect()
    }
}

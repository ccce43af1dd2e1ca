use anyhow::{Context, Result};
use e2e::{
    ControlPlane, Release, Replica, ThirdParty, ensure_eq, installed, run,
    scenarios::cstor_replica::{self as scenario, EXAMPLE, OURS, REPLICA, until_phase},
    text,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

/// A controller beside the stand-in for the engine.
pub struct Rig {
    _replica: Replica,
    pub plane: ControlPlane,
    folder: TempDir,
}

impl Rig {
    pub async fn start(crds: ThirdParty, values: Value) -> Result<Self> {
        let (plane, folder) = (ControlPlane::start().await?, tempfile::tempdir()?);
        for program in ["zfs", "zpool"] {
            std::os::unix::fs::symlink(installed("standin").context("no standin")?, folder.path().join(program))?;
        }
        let program = installed("cstor-replica").context("no cstor-replica")?;
        std::os::unix::fs::symlink(program, folder.path().join("cstor-replica"))?;
        crds.install(&plane.api).await?;
        plane.api.namespace("openebs").await?;
        let release = Release::install(&plane, "cstor-replica", values).await?;
        // With this PATH it cannot come upon a real zfs.
        let replica = release.start(&plane, "controller", plane.address, |command, _| {
            command.env("PATH", folder.path()).env("STANDIN_ENGINE", folder.path());
        });
        Ok(Self { _replica: replica.await?.ready().await?, plane, folder })
    }

    async fn with_volume() -> Result<Self> {
        let rig = Self::start(ThirdParty::CSTOR, scenario::values("node")).await?;
        rig.engine("zpool create cstor-pool").await?;
        rig.plane.api.apply("openebs", EXAMPLE).await?;
        until_phase(&rig.plane.api, "Offline").await?;
        Ok(rig)
    }

    pub async fn engine(&self, line: &str) -> Result<String> {
        let (program, arguments) = line.split_once(' ').context("no arguments")?;
        let mut command = Command::new(self.folder.path().join(program));
        run(command.args(arguments.split(' ')).env("STANDIN_ENGINE", self.folder.path()), "").await
    }

    async fn until_message(&self, part: &str) -> Result<Value> {
        self.plane.api.until(REPLICA, OURS, part, |replica| text(&replica["status"]["message"]).contains(part)).await
    }
}

pub async fn core_job() -> Result<()> {
    let rig = Rig::start(ThirdParty::CSTOR, scenario::values("node")).await?;
    scenario::core_job(&rig.plane.api, async |line| rig.engine(line).await).await
}

pub async fn nothing_is_destroyed_in_doubt() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let api = &rig.plane.api;
    let replica = api.get(REPLICA, OURS).await?;
    let finalizers = json!([replica["metadata"]["finalizers"][0], "example.com/theirs"]);
    api.patch(REPLICA, OURS, json!({"metadata": {"finalizers": finalizers}})).await?;
    rig.engine("zfs set standin:status=Degraded cstor-pool/pvc-ours").await?;

    api.namespace("copies").await?;
    api.apply("copies", EXAMPLE).await?;
    let is_refused = |copy: &Value| text(&copy["status"]["message"]).contains("belongs to replica openebs/pvc-ours");
    api.until(REPLICA, "copies/pvc-ours", "is refused", is_refused).await?;
    api.delete(REPLICA, "copies/pvc-ours").await?;
    api.until_gone(REPLICA, "copies/pvc-ours").await?;
    until_phase(api, "Degraded").await?;

    rig.engine("zfs clone cstor-pool/pvc-ours@nightly cstor-pool/copy").await?;
    let set_id =
        async |id: &str| rig.engine(&format!("zfs set io.openebs:zvol_replica_id={id} cstor-pool/pvc-ours")).await;
    set_id("another").await?;

    rig.engine("zpool export cstor-pool").await?;
    api.delete(REPLICA, OURS).await?;
    rig.until_message("the pool cstor-pool is not imported").await?;
    rig.engine("zpool import cstor-pool").await?;
    rig.until_message("belongs to replica another").await?;
    set_id(text(&replica["spec"]["replicaid"])).await?;
    rig.until_message("waits for the clones cstor-pool/copy").await?;

    rig.engine("zfs destroy -R cstor-pool/copy").await?;
    api.until(REPLICA, OURS, "is released", |replica| {
        replica["metadata"]["finalizers"] == json!(["example.com/theirs"])
    })
    .await?;
    ensure_eq!(rig.engine("zfs list -H -r -o name cstor-pool").await?, "cstor-pool\n");
    Ok(())
}

pub async fn a_lost_volume_returns_without_a_vote() -> Result<()> {
    let rig = Rig::with_volume().await?;
    let id = rig.plane.api.get(REPLICA, OURS).await?["spec"]["replicaid"].take();
    rig.engine("zfs destroy -R cstor-pool/pvc-ours").await?;
    e2e::eventually("it is back", async || rig.engine("zfs set standin:status=Degraded cstor-pool/pvc-ours").await)
        .await?;
    until_phase(&rig.plane.api, "NewReplicaDegraded").await?;
    let volumes = rig.engine("zfs list -H -r -o quorum,io.openebs:zvol_replica_id cstor-pool").await?;
    ensure_eq!(volumes.lines().last(), Some(format!("off\t{}", text(&id)).as_str()));
    Ok(())
}

//! What the controller assumes of the engine, which the stand-in must do as the real one does.

use anyhow::{Context, Result, ensure};
use e2e::{Engine, ensure_eq};

const POOL_SWITCH: &str = "zpool get -H -o value io.openebs:readonly cstor-pool";

/// What the controller relies on, and the traps that it has to avoid.
pub async fn the_engine_keeps_its_contract() -> Result<()> {
    let mut engine = Engine::new().await?;
    keeps_its_contract_about_volumes(&engine).await?;
    refuses(
        &engine,
        "zfs clone cstor-pool/a@s cstor-pool/b",
        "dataset does not exist",
    )
    .await?;
    engine.run("zfs snapshot cstor-pool/a@s").await?;
    engine.run("zfs clone cstor-pool/a@s cstor-pool/b").await?;
    ensure_eq!(
        engine
            .properties("b", "volsize,quorum,io.openebs:zvol_replica_id,origin")
            .await?,
        "1048576 off  cstor-pool/a@s"
    );
    refuses(&engine, "zfs destroy -r cstor-pool/a", "dependent clones").await?;
    engine.properties("a@s", "name").await?;
    engine.run("zfs destroy -r cstor-pool/b").await?;

    keeps_its_contract_about_the_pool(&engine).await?;

    let connection = engine.connect("a", 3).await?;
    let stats: serde_json::Value = serde_json::from_str(&engine.run("zfs stats").await?)?;
    let seen = [
        "name",
        "status",
        "quorum",
        "readOnly",
        "rebuildStatus",
        "rebuildFailedCnt",
    ]
    .map(|key| stats["stats"][0][key].to_string());
    ensure_eq!(
        seen.join(" "),
        r#""cstor-pool/a" "Degraded" 1 "off" "INIT" 0"#
    );
    ensure_eq!(
        engine.properties("a_rebuild_clone", "origin").await?,
        "cstor-pool/a@rebuild_snap"
    );
    refuses(&engine, "zfs destroy -r cstor-pool/a", "dependent clones").await?;
    refuses(
        &engine,
        "zfs destroy -r cstor-pool/a_rebuild_clone",
        "dataset is busy",
    )
    .await?;
    engine
        .run("zfs set io.openebs:targetip= cstor-pool/a")
        .await?;
    engine
        .run("zfs destroy -r cstor-pool/a_rebuild_clone")
        .await?;
    drop(connection);

    engine
        .run("zpool set io.openebs:readonly=on cstor-pool")
        .await?;
    engine.crash().await?;
    refuses(
        &engine,
        "zpool get -Hp name -o name",
        "failed to initialize libuzfs client",
    )
    .await?;
    engine.start().await?;
    ensure_eq!(engine.run("zpool get -Hp name -o name").await?, "");
    refuses(
        &engine,
        "zfs destroy -r cstor-pool/a",
        "dataset does not exist",
    )
    .await?;
    engine.import().await?;
    ensure_eq!(engine.volumes().await?, ["a"]);
    ensure_eq!(engine.run(POOL_SWITCH).await?, "on\n");
    engine.run("zfs destroy -r cstor-pool/a").await?;
    ensure_eq!(
        engine
            .run("zfs list -H -r -t all -o name cstor-pool")
            .await?,
        "cstor-pool\n"
    );
    Ok(())
}

async fn keeps_its_contract_about_volumes(engine: &Engine) -> Result<()> {
    let create = "zfs create -s -b 4096";
    let id = "-o io.openebs:zvol_replica_id=A";
    refuses(
        engine,
        &format!("{create} -V 4096 cstor-pool/a"),
        "is not a filesystem",
    )
    .await?;
    refuses(
        engine,
        &format!("{create} {id} -V 5Gi cstor-pool/a"),
        "invalid numeric suffix",
    )
    .await?;
    refuses(
        engine,
        &format!("{create} {id} -V 1000000000 cstor-pool/a"),
        "multiple of volume block size",
    )
    .await?;
    refuses(
        engine,
        &format!("{create} {id} -V 1048576 other/a"),
        "no such pool",
    )
    .await?;
    engine
        .run(&format!("{create} {id} -V 1048576 cstor-pool/a"))
        .await?;
    refuses(
        engine,
        &format!("{create} {id} -V 1048576 cstor-pool/a"),
        "dataset already exists",
    )
    .await?;
    ensure_eq!(
        engine
            .properties("a", "volsize,quorum,io.openebs:targetip,origin")
            .await?,
        "1048576 off  -"
    );
    for volume in ["a", "absent"] {
        ensure_eq!(
            engine
                .run(&format!("zfs stats cstor-pool/{volume}"))
                .await?,
            "{\"stats\":[{\"pool\":{}}]}\n"
        );
    }
    engine.run("zfs set quorum=on cstor-pool/a").await?;
    refuses(
        engine,
        "zfs set quorum=off cstor-pool/a",
        "permission denied",
    )
    .await?;
    engine
        .run("zfs set io.openebs:targetip=127.0.0.1 cstor-pool/a")
        .await?;
    refuses(
        engine,
        "zfs set io.openebs:targetip=127.0.0.2 cstor-pool/a",
        "internal error",
    )
    .await?;
    Ok(())
}

/// The pool has the volume `a`, with a target.
async fn keeps_its_contract_about_the_pool(engine: &Engine) -> Result<()> {
    let properties = engine
        .run("zpool get -H -o value health,io.openebs:readonly,size,allocated,free cstor-pool")
        .await?;
    let shape = regex::Regex::new(r"^ONLINE\n\n1008M\n[0-9.]+[KM]\n100[0-9]M\n$")?;
    ensure!(shape.is_match(&properties), "{properties}");

    let space = async || {
        let row = engine
            .run("zfs list -Hp -o used,available,logicalused cstor-pool")
            .await?;
        let mebibytes = row
            .split_whitespace()
            .map(|bytes| Ok(bytes.parse::<u64>()? >> 20));
        mebibytes.collect::<Result<Vec<_>>>()
    };
    let [0, total, 0] = space().await?[..] else {
        anyhow::bail!("the pool is not empty")
    };
    engine
        .run("zfs set refreservation=1048576 cstor-pool/a")
        .await?;
    ensure_eq!(space().await?, [1, total - 1, 0]);

    // A full pool can still be probed, and given room.
    engine
        .run("zpool set io.openebs:readonly=on cstor-pool")
        .await?;
    ensure_eq!(engine.run(POOL_SWITCH).await?, "on\n");
    ensure!(
        engine
            .run("zfs stats")
            .await?
            .contains(r#""readOnly":"on""#),
        "the volume takes writes"
    );
    engine
        .run("zfs set io.openebs:livenesstimestamp=1 cstor-pool")
        .await?;
    engine.run("zfs destroy -r cstor-pool/a@s").await?;
    engine
        .run("zpool set io.openebs:readonly=off cstor-pool")
        .await?;
    ensure!(
        engine
            .run("zfs stats")
            .await?
            .contains(r#""readOnly":"off""#),
        "the volume takes no writes"
    );
    Ok(())
}

/// Fails unless the engine refuses the command `line` with a message that has `words`.
pub(super) async fn refuses(engine: &Engine, line: &str, words: &str) -> Result<()> {
    let refusal = engine
        .run(line)
        .await
        .err()
        .with_context(|| format!("{line} worked"))?;
    ensure!(refusal.to_string().contains(words), "{refusal}");
    Ok(())
}

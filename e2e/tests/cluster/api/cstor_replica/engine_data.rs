//! What the controller and `export` assume of the engine's streams and disks. The stand-in must do
//! as the real engine does.

use anyhow::{Result, ensure};
use e2e::{Engine, ensure_eq, eventually};
use serde_json::Value;

use super::engine::refuses;

pub async fn the_engine_keeps_its_contract_about_streams() -> Result<()> {
    let engine = Engine::new().await?;
    engine.create_volume("a", 1 << 20).await?;
    let mut target = engine.connect("a", 1).await?;
    for (snapshot, offset) in [("one", 0), ("two", 1 << 19)] {
        engine
            .write(&mut target, "a", offset, &vec![7; 1 << 16])
            .await?;
        engine
            .run(&format!("zfs snapshot cstor-pool/a@{snapshot}"))
            .await?;
    }
    let full = engine.pipe("zfs send cstor-pool/a@one", &[]).await?;
    let changes = engine
        .pipe("zfs send -i cstor-pool/a@one cstor-pool/a@two", &[])
        .await?;
    ensure!(
        changes.len() < 1 << 17,
        "an incremental stream has the base's data too"
    );
    refuses(&engine, "zfs send cstor-pool/a@none", "does not exist").await?;

    // A stream is applied whole or not at all, and the volume keeps its own properties.
    let properties = "-o io.openebs:zvol_replica_id=B -o dev.quintet:restoring=mark";
    engine
        .run(&format!(
            "zfs create -s -b 4096 {properties} -V 2097152 cstor-pool/b"
        ))
        .await?;
    let receive = async |stream: &[u8]| engine.pipe("zfs recv -F cstor-pool/b", stream).await;
    for (stream, words) in [
        (&[][..], "failed to read from stream"),
        (&full[..full.len() - 1], "incomplete stream"),
        (&changes, "match incremental source"),
    ] {
        let refusal = receive(stream)
            .await
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        ensure!(refusal.contains(words), "{words}: {refusal}");
    }
    refuses(
        &engine,
        "zfs list -o name cstor-pool/b@one",
        "does not exist",
    )
    .await?;
    for stream in [&full, &changes, &changes] {
        receive(stream).await?;
    }
    ensure!(
        receive(&full).await.is_err(),
        "a full stream replaces snapshots"
    );
    let columns = "volsize,io.openebs:zvol_replica_id,dev.quintet:restoring";
    ensure_eq!(engine.properties("b", columns).await?, "1048576 B mark");
    engine
        .run("zfs set dev.quintet:restoring= cstor-pool/b")
        .await?;
    ensure_eq!(engine.properties("b", columns).await?, "1048576 B ");

    // A snapshot with an internal name does not outlast the target's next connection.
    engine
        .run("zfs snapshot cstor-pool/a@.io_snap-export-1")
        .await?;
    drop(target);
    let _target = eventually("it connects again", async || engine.connect("a", 1).await).await?;
    refuses(
        &engine,
        "zfs list -o name cstor-pool/a@.io_snap-export-1",
        "does not exist",
    )
    .await
}

pub async fn the_engine_keeps_its_contract_about_disks() -> Result<()> {
    let mut engine = Engine::without_pool().await?;
    let [a, b, c, log] = ["a", "b", "c", "log"].map(|name| engine.disk(name));
    let [a, b, c, log] = [a?, b?, c?, log?];
    let folder = engine.path("").display().to_string();
    let options = format!("-o cachefile={folder}cache -O compression=lz4");
    engine
        .run(&format!(
            "zpool create {options} cstor-old mirror {a} {b} log {log}"
        ))
        .await?;
    ensure_eq!(
        engine.run("zfs list -Hp -o compression cstor-old").await?,
        "lz4\n"
    );
    refuses(
        &engine,
        &format!("zpool add cstor-old mirror {c} {a}"),
        "is part of",
    )
    .await?;
    refuses(&engine, &format!("zpool labelclear {a}"), "is a member").await?;

    engine.run(&format!("zpool offline cstor-old {b}")).await?;
    ensure_eq!(
        engine
            .run("zpool get -H -o value health,readonly cstor-old")
            .await?,
        "DEGRADED\noff\n"
    );
    let vdevs = async |engine: &Engine| {
        let mut dump: Value = serde_json::from_str(&engine.run("zpool dump cstor-old").await?)?;
        anyhow::Ok(dump["vdev_tree"]["children"].take())
    };
    let before = vdevs(&engine).await?;
    let (mirror, offline) = (&before[0], &before[0]["children"][1]);
    ensure_eq!(
        [&mirror["type"], &offline["path"], &before[1]["path"]],
        ["mirror", &b, &log]
    );
    let numbers = [
        &mirror["is_log"],
        &before[1]["is_log"],
        &mirror["children"][0]["vdev_stats"][1],
        &offline["vdev_stats"][1],
    ];
    ensure_eq!(numbers, [0, 1, 7, 2]);
    let least_size = mirror["children"][0]["vdev_stats"][6]
        .as_u64()
        .unwrap_or_default();
    ensure!(
        (1000 << 20..=1 << 30).contains(&least_size),
        "a replacement needs {least_size} bytes"
    );

    engine
        .run(&format!("zpool replace cstor-old {} {c}", offline["guid"]))
        .await?;
    eventually("the new disk stands alone", async || {
        ensure_eq!(vdevs(&engine).await?[0]["children"][1]["path"], *c);
        Ok(())
    })
    .await?;

    engine.run("zpool export cstor-old").await?;
    let search = format!("zpool import -d {folder}");
    ensure!(
        engine.run(&search).await?.contains("pool: cstor-old\n"),
        "an exported pool is not found"
    );
    refuses(
        &engine,
        &format!("zpool create cstor-pool {a}"),
        "is part of",
    )
    .await?;
    engine
        .run(&format!(
            "zpool import -o cachefile={folder}cache -d {folder} cstor-old cstor-pool"
        ))
        .await?;
    engine.crash().await?;
    engine.start().await?;
    engine
        .run(&format!("zpool import -c {folder}cache cstor-pool"))
        .await?;

    engine.run("zpool destroy cstor-pool").await?;
    ensure!(
        !engine.run(&search).await?.contains("pool: cstor-pool"),
        "a destroyed pool is found"
    );
    engine.run(&format!("zpool labelclear {a}")).await?;
    engine
        .run(&format!("zpool create cstor-pool {a}"))
        .await
        .map(drop)
}

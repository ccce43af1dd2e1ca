//! Reads what zfs prints.

use serde::Deserialize;
use serde_json::Value;

use super::{Activity, Inventory, OnDisk, PoolState, REBUILD_CLONE};

/// For `zfs list -Hp -t all`.
pub const COLUMNS: &str =
    "name,origin,volsize,logicalreferenced,io.openebs:zvol_replica_id,io.openebs:targetip";
/// For `zfs list -H`, which rounds them as the status has always shown them.
pub const SPACE_COLUMNS: &str = "name,used,logicalused,logicalreferenced";
/// For `zpool get -H -o value`.
pub const POOL_PROPERTIES: &str = "health,io.openebs:readonly,size,allocated,free";
/// For `zfs list -Hp` of the pool alone.
pub const POOL_COLUMNS: &str = "used,available,logicalused";
const REBUILD_SNAPSHOT: &str = "rebuild_snap";

fn rows<const N: usize>(listing: &str) -> Result<Vec<[&str; N]>, String> {
    let row = |line| {
        let cells: Vec<&str> = str::split(line, '\t')
            .map(|cell| if cell == "-" { "" } else { cell })
            .collect();
        cells
            .try_into()
            .map_err(|_| format!("cannot read this line of zfs list: {line:.200?}"))
    };
    listing.lines().map(row).collect()
}

/// A listing that cannot be read proves no absence, so any doubt fails the whole.
pub fn inventory(pool: &str, listing: &str, space: &str, stats: &str) -> Result<Inventory, String> {
    let below = |name: &str| Some(name.strip_prefix(pool)?.strip_prefix('/')?.to_owned());
    let listed = rows::<6>(listing)?;
    if !listed.iter().any(|row| row[0] == pool) {
        return Err(format!("zfs list does not show the pool {pool}"));
    }
    let mut all = Inventory::new();
    let mut clones = Vec::new();
    for [name, origin, size, referenced, id, target] in listed {
        let Some(name) = below(name) else { continue };
        if let Some((volume, snapshot)) = name.split_once('@') {
            let is_users = snapshot != REBUILD_SNAPSHOT && !snapshot.starts_with(".io_snap");
            let snapshots = &mut all.entry(volume.into()).or_default().snapshots;
            snapshots.extend(
                is_users.then(|| (snapshot.into(), referenced.parse().unwrap_or_default())),
            );
            continue;
        }
        let volume = all.entry(name.clone()).or_default();
        volume.replica_id = id.into();
        volume.target = target.into();
        volume.size = size.parse().ok();
        clones.extend(below(origin).map(|origin| (name, origin)));
    }
    for (clone, origin) in clones {
        let (parent, snapshot) = origin.split_once('@').unwrap_or_default();
        let is_engines =
            snapshot == REBUILD_SNAPSHOT && clone.strip_suffix(REBUILD_CLONE) == Some(parent);
        if is_engines {
            all.remove(&clone);
        }
        // A clone of the engine's clone depends on the volume too.
        if let Some(parent) = all.get_mut(parent.strip_suffix(REBUILD_CLONE).unwrap_or(parent)) {
            parent.has_rebuild_clone |= is_engines;
            parent.clones.extend((!is_engines).then_some(clone));
        }
    }

    let mut with = |name: &str, edit: &dyn Fn(&mut OnDisk)| {
        below(name).and_then(|name| all.get_mut(&name).map(edit))
    };
    for [name, used, logical_used, logical_referenced] in rows(space)? {
        let space = [
            ("used", used),
            ("logicalused", logical_used),
            ("logicalreferenced", logical_referenced),
        ];
        with(name, &|volume| {
            volume.space = space
                .map(|(property, value)| (property, value.into()))
                .into();
        });
    }
    let unreadable = |error| format!("cannot read the output of zfs stats: {error}");
    let stats: Value = serde_json::from_str(stats).map_err(unreadable)?;
    for entry in stats["stats"].as_array().into_iter().flatten() {
        let activity = Activity::deserialize(entry).map_err(unreadable)?;
        with(entry["name"].as_str().unwrap_or_default(), &|volume| {
            volume.activity = Some(activity.clone());
        });
    }
    Ok(all)
}

/// Reads the values of [`POOL_PROPERTIES`] and the row of [`POOL_COLUMNS`].
pub fn pool_state(properties: &str, space: &str) -> Result<PoolState, String> {
    let [health, read_only, size, allocated, free] = properties.lines().collect::<Vec<_>>()[..]
    else {
        return Err(format!(
            "cannot read the output of zpool get: {properties:.200?}"
        ));
    };
    let bytes: Vec<_> = space.split_whitespace().map(str::parse).collect();
    let [Ok(used), Ok(available), Ok(logical_used)] = bytes[..] else {
        return Err(format!(
            "cannot read the pool's space in zfs list: {space:.200?}"
        ));
    };
    Ok(PoolState {
        health: health.into(),
        is_read_only: read_only == "on",
        used,
        available,
        logical_used,
        size: size.into(),
        allocated: allocated.into(),
        free: free.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "p\t-\t-\t1\t-\t-\n\
        p/a\t-\t4096\t1\tID\t\n\
        p/a@nightly\t-\t4096\t7\t\t\n\
        p/a@rebuild_snap\t-\t4096\t1\t\t\n\
        p/a@.io_snap1.2\t-\t4096\t1\t\t\n\
        p/a_rebuild_clone\tp/a@rebuild_snap\t4096\t1\t\t\n\
        p/a_rebuild_clone@s\t-\t4096\t1\t\t\n\
        p/ab\t-\t4096\t1\tOTHER\t\n\
        p/ab_rebuild_clone\tp/ab@nightly\t4096\t1\t\t\n\
        p/deep\tp/a_rebuild_clone@s\t4096\t1\tDEEP\t\n\
        p/mine\tp/a@nightly\t4096\t1\tCLONE\t\n";
    const STATS: &str = r#"{"stats":[{"name":"p\/a","status":"Degraded","quorum":1},{"pool":{}}]}"#;

    #[test]
    fn the_engines_own_snapshots_and_clone_are_told_from_users() {
        let all = inventory("p", LISTING, "p/a\t6K\t5K\t4K\n", STATS).unwrap();
        assert_eq!(
            all.keys().collect::<Vec<_>>(),
            ["a", "ab", "ab_rebuild_clone", "deep", "mine"]
        );
        let a = &all["a"];
        let ab = &all["ab"];
        assert_eq!(
            (&*a.replica_id, a.size, &*a.space["logicalused"]),
            ("ID", Some(4096), "5K")
        );
        assert_eq!(a.snapshots, [("nightly".into(), 7)].into());
        assert_eq!(
            (&a.clones[..], a.has_rebuild_clone),
            (&["deep".to_owned(), "mine".into()][..], true)
        );
        assert_eq!(
            (&ab.clones[..], ab.has_rebuild_clone),
            (&["ab_rebuild_clone".to_owned()][..], false)
        );
        assert_eq!(
            (a.activity.as_ref().map(|it| it.quorum), &ab.activity),
            (Some(1), &None)
        );
    }

    #[test]
    fn absence_needs_a_readable_listing_of_the_pool() {
        for listing in ["", "q\t-\t-\t1\t-\t-\n", "p\t-\t-\t1\t-\t-\np/a\t-\n"] {
            assert!(inventory("p", listing, "", STATS).is_err(), "{listing}");
        }
        assert!(inventory("p", LISTING, "", "{").is_err());
    }

    #[test]
    fn a_pools_state_is_read_whole_or_not_at_all() {
        let properties = "ONLINE\non\n1008M\n77K\n1007M\n";
        let pool = pool_state(properties, "1\t2\t3\n").unwrap();
        assert_eq!(
            (pool.is_read_only, pool.available, &*pool.allocated),
            (true, 2, "77K")
        );
        assert!(pool_state(properties, "1\t-\t3\n").is_err());
        assert!(pool_state("ONLINE\n", "1\t2\t3\n").is_err());
    }

    proptest::proptest! {
        #[test]
        fn any_output_is_refused_or_has_every_volume_that_it_lists(
            rows in "(p/?(a|é|@|/|_rebuild_clone|rebuild_snap){0,3}(\t(-|p/a@rebuild_snap|p/|[0-9]{0,22}|é)){4,5}\n){0,4}",
            space in "(p/?a?(\t[é1K-]{0,2}){2,3}\n)?",
            stats in r#"\{"stats":(null|\[(\{("name":("p/a"|7),)?"quorum":(1|-1|1e99|"é")\}|7)?\])\}"#,
        ) {
            if let Ok(all) = inventory("p", &format!("p\t-\t-\t1\t-\t-\n{rows}"), &space, &stats) {
                let mut volumes = rows.lines().filter_map(|row| row.split('\t').next()?.strip_prefix("p/"));
                assert!(volumes.all(|name| all.contains_key(name) || name.contains('@') || name.ends_with(REBUILD_CLONE)));
            }
        }
    }
}

//! Reads what zfs prints.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Activity, INTERNAL_SNAPSHOT, Inventory, PoolState, REBUILD_CLONE};

/// The columns of `zfs list -Hp -t all`.
pub const COLUMNS: &str = "name,origin,volsize,logicalreferenced,io.openebs:zvol_replica_id,io.openebs:targetip,dev.quintet:restoring";
/// The columns of `zfs list -H`, which rounds them as OpenEBS's status shows them.
pub const SPACE_COLUMNS: &str = "name,used,logicalused,logicalreferenced";
/// The properties of `zpool get -H -o value`.
pub const POOL_PROPERTIES: &str = "health,io.openebs:readonly,size,allocated,free";
/// The columns of `zfs list -Hp` for the pool alone.
pub const POOL_COLUMNS: &str = "used,available,logicalused,compression";
const REBUILD_SNAPSHOT: &str = "rebuild_snap";

/// Splits a listing into cells. zfs prints `-` for a value that is not set.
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

/// Builds the inventory of `pool` from the `listing` of [`COLUMNS`], the `space` of
/// [`SPACE_COLUMNS`] and the output of `zfs stats`. Any line that cannot be read fails the whole,
/// because a dataset that is missing from an inventory counts as lost.
pub fn inventory(pool: &str, listing: &str, space: &str, stats: &str) -> Result<Inventory, String> {
    let listed = rows::<7>(listing)?;
    if !listed.iter().any(|row| row[0] == pool) {
        return Err(format!("zfs list does not show the pool {pool}"));
    }

    let mut inventory = Inventory::new();
    let mut clones = Vec::new();
    for [name, origin, size, referenced, id, target, restoring] in listed {
        let Some(name) = below(pool, name) else {
            continue;
        };
        if let Some((volume, snapshot)) = name.split_once('@') {
            let volume = inventory.entry(volume.into()).or_default();
            if snapshot != REBUILD_SNAPSHOT && !snapshot.starts_with(INTERNAL_SNAPSHOT) {
                volume
                    .snapshots
                    .insert(snapshot.into(), referenced.parse().unwrap_or_default());
            }
        } else {
            let dataset = inventory.entry(name.into()).or_default();
            dataset.replica_id = id.into();
            dataset.target = target.into();
            dataset.restoring = restoring.into();
            dataset.size = size.parse().ok();
            if let Some(origin) = below(pool, origin) {
                clones.push((name, origin));
            }
        }
    }
    for (clone, origin) in clones {
        add_clone(&mut inventory, clone, origin);
    }
    add_space(&mut inventory, pool, space)?;
    add_activity(&mut inventory, pool, stats)
        .map_err(|error| format!("cannot read the output of zfs stats: {error}"))?;
    Ok(inventory)
}

/// The part of a dataset's full `name` that follows `pool`.
fn below<'a>(pool: &str, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(pool)?.strip_prefix('/')
}

/// Records `clone` on the volume of the snapshot `origin`. The engine's own rebuild clone leaves
/// the inventory.
fn add_clone(inventory: &mut Inventory, clone: &str, origin: &str) {
    let (parent, snapshot) = origin.split_once('@').unwrap_or_default();
    let is_rebuild_clone =
        snapshot == REBUILD_SNAPSHOT && clone.strip_suffix(REBUILD_CLONE) == Some(parent);
    if is_rebuild_clone {
        inventory.remove(clone);
    }
    // A clone of a volume's rebuild clone depends on the volume too.
    if let Some(volume) = inventory.get_mut(parent.strip_suffix(REBUILD_CLONE).unwrap_or(parent)) {
        if is_rebuild_clone {
            volume.has_rebuild_clone = true;
        } else {
            volume.clones.push(clone.into());
        }
    }
}

fn add_space(inventory: &mut Inventory, pool: &str, space: &str) -> Result<(), String> {
    for [name, used, logical_used, logical_referenced] in rows(space)? {
        if let Some(dataset) = below(pool, name).and_then(|name| inventory.get_mut(name)) {
            dataset.space = [
                ("used", used.into()),
                ("logicalused", logical_used.into()),
                ("logicalreferenced", logical_referenced.into()),
            ]
            .into();
        }
    }
    Ok(())
}

fn add_activity(inventory: &mut Inventory, pool: &str, stats: &str) -> serde_json::Result<()> {
    let stats: Value = serde_json::from_str(stats)?;
    for entry in stats["stats"].as_array().into_iter().flatten() {
        let activity = Activity::deserialize(entry)?;
        let name = entry["name"].as_str().unwrap_or_default();
        if let Some(dataset) = below(pool, name).and_then(|name| inventory.get_mut(name)) {
            dataset.activity = Some(activity);
        }
    }
    Ok(())
}

/// Reads the values of [`POOL_PROPERTIES`] and the row of [`POOL_COLUMNS`].
pub fn pool_state(properties: &str, space: &str) -> Result<PoolState, String> {
    let [health, read_only, size, allocated, free] = properties.lines().collect::<Vec<_>>()[..]
    else {
        return Err(format!(
            "cannot read the output of zpool get: {properties:.200?}"
        ));
    };
    let (bytes, compression) = space.trim_end().rsplit_once('\t').unwrap_or_default();
    let bytes: Vec<_> = bytes.split('\t').map(str::parse).collect();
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
        compression: compression.into(),
        size: size.into(),
        allocated: allocated.into(),
        free: free.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "p\t-\t-\t1\t-\t-\t-\n\
        p/a\t-\t4096\t1\tID\t\t-\n\
        p/a@nightly\t-\t4096\t7\t\t\t-\n\
        p/a@rebuild_snap\t-\t4096\t1\t\t\t-\n\
        p/a@.io_snap1.2\t-\t4096\t1\t\t\t-\n\
        p/a_rebuild_clone\tp/a@rebuild_snap\t4096\t1\t\t\t-\n\
        p/a_rebuild_clone@s\t-\t4096\t1\t\t\t-\n\
        p/ab\t-\t4096\t1\tOTHER\t\t-\n\
        p/ab_rebuild_clone\tp/ab@nightly\t4096\t1\t\t\t-\n\
        p/deep\tp/a_rebuild_clone@s\t4096\t1\tDEEP\t\t-\n\
        p/mine\tp/a@nightly\t4096\t1\tCLONE\t\t-\n";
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
            (
                a.activity.as_ref().map(|activity| activity.quorum),
                &ab.activity
            ),
            (Some(1), &None)
        );
    }

    #[test]
    fn absence_needs_a_readable_listing_of_the_pool() {
        for listing in ["", "q\t-\t-\t1\t-\t-\t-\n", "p\t-\t-\t1\t-\t-\t-\np/a\t-\n"] {
            assert!(inventory("p", listing, "", STATS).is_err(), "{listing}");
        }
        assert!(inventory("p", LISTING, "", "{").is_err());
    }

    #[test]
    fn a_pools_state_is_read_whole_or_not_at_all() {
        let properties = "ONLINE\non\n1008M\n77K\n1007M\n";
        let pool = pool_state(properties, "1\t2\t3\tlz4\n").unwrap();
        assert_eq!(
            (pool.is_read_only, pool.available, &*pool.allocated),
            (true, 2, "77K")
        );
        assert!(pool_state(properties, "1\t-\t3\tlz4\n").is_err());
        assert!(pool_state("ONLINE\n", "1\t2\t3\tlz4\n").is_err());
    }

    proptest::proptest! {
        #[test]
        fn any_output_is_refused_or_has_every_volume_that_it_lists(
            rows in "(p/?(a|é|@|/|_rebuild_clone|rebuild_snap){0,3}(\t(-|p/a@rebuild_snap|p/|[0-9]{0,22}|é)){5,6}\n){0,4}",
            space in "(p/?a?(\t[é1K-]{0,2}){2,3}\n)?",
            stats in r#"\{"stats":(null|\[(\{("name":("p/a"|7),)?"quorum":(1|-1|1e99|"é")\}|7)?\])\}"#,
        ) {
            if let Ok(all) = inventory("p", &format!("p\t-\t-\t1\t-\t-\t-\n{rows}"), &space, &stats) {
                let mut volumes = rows.lines().filter_map(|row| row.split('\t').next()?.strip_prefix("p/"));
                assert!(volumes.all(|name| all.contains_key(name) || name.contains('@') || name.ends_with(REBUILD_CLONE)));
            }
        }
    }
}

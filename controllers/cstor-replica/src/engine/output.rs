//! Reads what zfs prints.

use serde::Deserialize;
use serde_json::Value;

use super::{Activity, OnDisk};

pub const COLUMNS: &str =
    "name,origin,io.openebs:zvol_replica_id,io.openebs:targetip,used,logicalused,logicalreferenced";

/// Finds `dataset` in a listing of its pool. A listing that cannot be read proves no absence.
pub fn find_volume(listing: &str, pool: &str, dataset: &str) -> Result<Option<OnDisk>, String> {
    let (mut found, mut clones, mut has_pool) = (None, Vec::new(), false);
    for line in listing.lines() {
        let [name, origin, id, target, used, logical_used, logical_referenced] = *line.split('\t').collect::<Vec<_>>()
        else {
            return Err(format!("cannot read this line of zfs list: {line:?}"));
        };
        let set = |value: &str| if value == "-" { String::new() } else { value.to_owned() };
        has_pool |= name == pool;
        if name == dataset {
            let space = [("used", used), ("logicalused", logical_used), ("logicalreferenced", logical_referenced)];
            let space = space.map(|(property, value)| (property, value.to_owned())).into();
            found = Some(OnDisk { replica_id: set(id), target: set(target), space, ..OnDisk::default() });
        }
        // The engine's own rebuild clone goes with the volume. So would anything cloned from that.
        let rebuild_clone = format!("{dataset}_rebuild_clone");
        let parent = origin.split_once('@').map(|(parent, _)| parent);
        if name != rebuild_clone && (parent == Some(dataset) || parent == Some(&rebuild_clone)) {
            clones.push(name.to_owned());
        }
    }
    if !has_pool {
        return Err(format!("zfs list does not show the pool {pool}"));
    }
    Ok(found.map(|volume| OnDisk { clones, ..volume }))
}

/// The entry of `dataset` in the output of `zfs stats`.
pub fn find_activity(stats: &str, dataset: &str) -> Result<Option<Activity>, String> {
    let unreadable = |error| format!("cannot read the output of zfs stats: {error}");
    let stats: Value = serde_json::from_str(stats).map_err(unreadable)?;
    let entry = stats["stats"].as_array().into_iter().flatten().find(|entry| entry["name"] == dataset);
    entry.map(Activity::deserialize).transpose().map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "p\t-\t-\t-\t1M\t1M\t1K\n\
        p/a\t-\tID\t\t6K\t5K\t4K\n\
        p/a_rebuild_clone\tp/a@rebuild_snap\t\t\t0B\t0B\t4K\n\
        p/ab\t-\tOTHER\t\t6K\t5K\t4K\n\
        p/mine\tp/a@nightly\tCLONE\t\t0B\t0B\t4K\n\
        p/theirs\tp/ab@nightly\tCLONE\t\t0B\t0B\t4K\n";

    #[test]
    fn only_users_clones_of_this_volume_count() {
        let volume = find_volume(LISTING, "p", "p/a").unwrap().unwrap();
        assert_eq!((volume.replica_id.as_str(), volume.space["logicalused"].as_str()), ("ID", "5K"));
        assert_eq!(volume.clones, ["p/mine"]);
    }

    #[test]
    fn absence_needs_a_readable_listing_of_the_pool() {
        assert_eq!(find_volume(LISTING, "p", "p/gone"), Ok(None));
        assert!(find_volume("", "p", "p/a").is_err());
        assert!(find_volume("p\t-\n", "p", "p/a").is_err());
    }

    #[test]
    fn the_nameless_last_entry_of_stats_is_no_volume() {
        let stats = r#"{"stats":[{"name":"p\/a","status":"Degraded","quorum":0},{"pool":{}}]}"#;
        assert_eq!(find_activity(stats, "p/a"), Ok(Some(Activity { status: "Degraded".into(), quorum: 0 })));
        assert_eq!(find_activity(r#"{"stats":[{"pool":{}}]}"#, "p/a"), Ok(None));
    }
}

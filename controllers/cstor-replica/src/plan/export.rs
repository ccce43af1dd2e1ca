//! What an export reads, and whether that may be behind the volume's other replicas.

use crate::model::{Dataset, Inventory, Name, REBUILD_CLONE};

/// What the user has asked for: `[POOL/]VOLUME[@SNAPSHOT]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub pool: Option<Name>,
    pub volume: Name,
    pub snapshot: Option<Name>,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (pool, rest) = text
            .split_once('/')
            .map_or((None, text), |(pool, rest)| (Some(pool), rest));
        let (volume, snapshot) = rest
            .split_once('@')
            .map_or((rest, None), |(volume, name)| (volume, Some(name)));
        Ok(Self {
            pool: pool.map(Name::new).transpose()?,
            volume: Name::new(volume)?,
            snapshot: snapshot.map(Name::new).transpose()?,
        })
    }
}

/// The two datasets of a replica whose rebuild has not ended.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// What the replica had when it reconnected, and what the rebuild has brought since
    Volume,
    /// What the replica had when it reconnected, and the writes since
    RebuildClone,
}

/// What to read, by its name below the pool.
#[derive(Debug, PartialEq)]
pub enum Source {
    Snapshot(String),
    /// A volume as it is now.
    Volume(String),
}

/// Picks the source of `request` from the pool's `inventory`.
pub fn source(
    request: &Request,
    inventory: &Inventory,
    is_forced: bool,
    part: Option<Part>,
) -> Result<Source, String> {
    let name = &request.volume;
    let volume = inventory
        .get(name.as_str())
        .filter(|dataset| dataset.size.is_some());
    let volume =
        volume.ok_or_else(|| format!("there is no volume {name}; --list shows what there is"))?;

    // The target makes a snapshot at the same write on all replicas, so no snapshot is behind.
    if let Some(snapshot) = &request.snapshot {
        if !volume.snapshots.contains_key(snapshot.as_str()) {
            return Err(format!(
                "{name} has no snapshot {snapshot}; --list shows what there is"
            ));
        }
        return Ok(Source::Snapshot(format!("{name}@{snapshot}")));
    }
    match doubt(volume) {
        Some(why) if !is_forced => Err(format!(
            "this replica of {name} may be behind, since {why}; export a Healthy replica or one of \
             this one's snapshots, or give --force to take it as it is"
        )),
        Some(_) if volume.has_rebuild_clone => match part.or(served_part(volume)) {
            Some(Part::Volume) => Ok(Source::Volume(name.to_string())),
            Some(Part::RebuildClone) => Ok(Source::Volume(format!("{name}{REBUILD_CLONE}"))),
            None => Err(format!(
                "{name} has a rebuild clone, and only the engine can tell which has the latest writes; give \
                 --from rebuild-clone if the replica was last Degraded or Rebuilding, and --from volume if it was last Healthy"
            )),
        },
        _ => Ok(Source::Volume(name.to_string())),
    }
}

/// The engine serves a connected replica from its rebuild clone. The clone of a replica that is not
/// connected may be left from a rebuild that has ended.
fn served_part(volume: &Dataset) -> Option<Part> {
    let status = &volume.activity.as_ref()?.status;
    ["Degraded", "Rebuilding"]
        .contains(&status.as_str())
        .then_some(Part::RebuildClone)
}

/// What `--list` says of `volume`.
pub fn state(volume: &Dataset) -> String {
    match doubt(volume) {
        None => "current".into(),
        Some(why) if volume.has_rebuild_clone => {
            format!("may be behind: {why}; has a rebuild clone")
        }
        Some(why) => format!("may be behind: {why}"),
    }
}

/// Why `volume` may lack writes that its target has acknowledged, if it may.
fn doubt(volume: &Dataset) -> Option<&'static str> {
    let Some(activity) = &volume.activity else {
        return Some(if volume.restoring.is_empty() {
            "it has no target"
        } else {
            "its restore did not finish"
        });
    };
    match activity.status.as_str() {
        "Healthy" => None,
        _ if activity.quorum == 0 => Some("it is new and has not been rebuilt"),
        "Offline" => Some("its target is not connected"),
        _ => Some("it is not rebuilt yet"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Activity, plan::fixtures::inventory};

    fn export(request: &str, status: &str, is_forced: bool) -> Result<Source, String> {
        export_part(request, status, is_forced, None)
    }

    fn export_part(
        request: &str,
        status: &str,
        is_forced: bool,
        part: Option<Part>,
    ) -> Result<Source, String> {
        let mut pool = inventory(&[("v", "ID")]);
        let volume = pool.get_mut("v").unwrap();
        volume.snapshots.insert("s".into(), 0);
        volume.has_rebuild_clone = true;
        volume.activity = Some(Activity {
            status: status.into(),
            quorum: 1,
            ..Activity::default()
        });
        source(&Request::parse(request)?, &pool, is_forced, part)
    }

    #[test]
    fn only_a_healthy_replica_or_a_snapshot_needs_no_force() {
        assert_eq!(
            export("v\r\n", "Healthy", false),
            Ok(Source::Volume("v".into()))
        );
        for status in ["Offline", "Degraded", "Rebuilding", "unheard of"] {
            assert!(
                export("v", status, false)
                    .unwrap_err()
                    .contains("may be behind")
            );
            assert_eq!(
                export("pool/v@s", status, false),
                Ok(Source::Snapshot("v@s".into()))
            );
        }
    }

    #[test]
    fn force_takes_what_the_engine_would_serve() {
        for (status, dataset) in [("Healthy", "v"), ("Degraded", "v_rebuild_clone")] {
            assert_eq!(
                export("v", status, true),
                Ok(Source::Volume(dataset.into()))
            );
        }
    }

    #[test]
    fn without_its_target_a_rebuild_clone_may_be_stale_and_the_user_chooses() {
        assert!(export("v", "Offline", true).unwrap_err().contains("--from"));
        for (part, dataset) in [(Part::Volume, "v"), (Part::RebuildClone, "v_rebuild_clone")] {
            assert_eq!(
                export_part("v", "Offline", true, Some(part)),
                Ok(Source::Volume(dataset.into()))
            );
        }
    }

    #[test]
    fn what_is_not_there_is_named() {
        for (request, cause) in [
            ("w", "no volume w"),
            ("v@t", "no snapshot t"),
            ("v@", "not a valid name"),
            ("a/b/c", "not a valid name"),
        ] {
            assert!(
                export(request, "Healthy", true)
                    .unwrap_err()
                    .contains(cause),
                "{request}"
            );
        }
    }
}

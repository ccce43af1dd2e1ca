//! The names of labels, annotations and the finalizer.

/// The controller's name, which is also its field manager.
pub const NAME: &str = "cstor-replica";
/// OpenEBS's finalizer, so that either controller can take over from the other.
pub const FINALIZER: &str = "cstorvolumereplica.openebs.io/finalizer";

/// The label that names a replica's volume, which is a dataset of the pool.
pub const VOLUME_LABEL: &str = "cstorvolume.openebs.io/name";
/// The label that the replicas of one volume have in common, on all pools.
pub const PEER_LABEL: &str = "openebs.io/persistent-volume";
/// The label with the UID of a replica's legacy CStorPool.
pub const LEGACY_POOL_LABEL: &str = "cstorpool.openebs.io/uid";
/// The label with the UID of a replica's CStorPoolInstance.
pub const INSTANCE_LABEL: &str = "cstorpoolinstance.openebs.io/uid";
/// The label with the release of OpenEBS that made a replica.
pub const VERSION_LABEL: &str = "openebs.io/version";
/// The label that is true on a clone.
pub const CLONED_LABEL: &str = "openebs.io/cloned";
/// The node label whose value a CStorPoolInstance has in `spec.hostName`.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// The annotation with the volume that a clone is made from.
pub const SOURCE_VOLUME: &str = "openebs.io/source-volume";
/// The annotation with the snapshot that a clone is made from.
pub const SOURCE_SNAPSHOT: &str = "openebs.io/snapshot";
/// The annotation that is true on a replica whose data comes from a backup.
pub const IS_RESTORE: &str = "isRestoreVol";
/// The annotation that is true once that data has arrived.
pub const RESTORE_COMPLETED: &str = "openebs.io/restore-completed";
/// The annotation that lets a deletion end although the volume could not be destroyed.
pub const ABANDON: &str = "quintet.dev/abandon";
/// OpenEBS's annotation for pausing a pool.
pub const DISABLE_RECONCILE: &str = "reconcile.openebs.io/disable";

/// OpenEBS's finalizer on a CStorPoolInstance. Once it has gone, OpenEBS has the disks wiped.
pub const POOL_FINALIZER: &str = "openebs.io/pool-protection";
/// The finalizer that OpenEBS puts on a CStorPoolCluster's BlockDeviceClaims.
pub const CLUSTER_FINALIZER: &str = "cstorpoolcluster.openebs.io/finalizer";
/// The label with the name of the CStorPoolCluster of an instance or a claim.
pub const CLUSTER_LABEL: &str = "openebs.io/cstor-pool-cluster";
/// The annotation on a claim with the BlockDevice that the claimed one replaces.
pub const PREDECESSOR: &str = "openebs.io/bd-predecessor";
/// The annotation on an instance with the name under which its pool is on the disks.
pub const FORMER_POOL_NAME: &str = "import.cspi.cstor.openebs.io/existing-pool-name";

//! The disks that a pool has, and the devices that its spec names.

use super::layout::Group;
use crate::api::{BlockDevice, BlockDeviceClaim};

/// The raid groups of an imported pool.
pub type Topology = Vec<Group<Disk>>;

/// A disk of an imported pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Disk {
    pub guid: u64,
    /// Where the pool's labels are. That is a partition, if zpool was given a whole disk.
    pub path: String,
    /// The paths of the device that zpool was given.
    pub aliases: Vec<String>,
    /// The least number of bytes that a replacement must have.
    pub least_size: u64,
    pub is_healthy: bool,
    /// Whether the disk is still being filled with the data of one that it replaces.
    pub is_resilvering: bool,
}

/// A BlockDevice that the spec names, with all that is known of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub name: String,
    pub object: Option<BlockDevice>,
    /// The claim that the instance's cluster has on the device.
    pub claim: Option<BlockDeviceClaim>,
    /// All paths of the device. The first is the one to give to zpool.
    pub aliases: Vec<String>,
}

impl Device {
    /// The name of the device that this one is to replace.
    pub fn predecessor(&self) -> Option<&str> {
        self.claim.as_ref()?.predecessor()
    }

    /// Whether `disk` is this device. A new disk often gets the path of the dead one that it replaces.
    pub fn is(&self, disk: &Disk) -> bool {
        let is_dead_predecessor =
            self.predecessor().is_some() && !disk.is_healthy && !disk.is_resilvering;
        !is_dead_predecessor && self.aliases.iter().any(|path| disk.aliases.contains(path))
    }
}

//! The objects of OpenEBS's node disk manager, through which an instance names its disks.

use quintet::meta::{Kind, Meta};
use serde::Deserialize;

use super::names::{HOSTNAME_LABEL, PREDECESSOR};

/// A disk, a partition or a sparse file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BlockDevice {
    pub metadata: Meta,
    spec: BlockDeviceSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct BlockDeviceSpec {
    #[serde(default)]
    path: String,
    devlinks: Option<Vec<Links>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Links {
    links: Option<Vec<String>>,
}

impl BlockDevice {
    pub const KIND: Kind = Kind::new("openebs.io/v1alpha1", "BlockDevice", "blockdevices");

    /// The device's paths. The links come first, since they outlast a reboot.
    pub fn paths(&self) -> Vec<String> {
        let links = self.spec.devlinks.iter().flatten();
        links
            .flat_map(|of_kind| of_kind.links.iter().flatten())
            .chain([&self.spec.path])
            .filter(|path| !path.is_empty())
            .cloned()
            .collect()
    }

    /// The host name of the device's node.
    pub fn host_name(&self) -> Option<&str> {
        self.metadata.label(HOSTNAME_LABEL)
    }
}

/// Reserves a [`BlockDevice`] for a CStorPoolCluster. A device is wiped when its claim is deleted.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BlockDeviceClaim {
    pub metadata: Meta,
    spec: ClaimSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSpec {
    #[serde(default)]
    block_device_name: String,
}

impl BlockDeviceClaim {
    pub const KIND: Kind = Kind::new(
        "openebs.io/v1alpha1",
        "BlockDeviceClaim",
        "blockdeviceclaims",
    );

    /// The name of the claimed device.
    pub fn device(&self) -> &str {
        &self.spec.block_device_name
    }

    /// The device that the claimed one replaces, until the replacement has ended.
    pub fn predecessor(&self) -> Option<&str> {
        self.metadata
            .annotation(PREDECESSOR)
            .filter(|name| !name.is_empty())
    }
}

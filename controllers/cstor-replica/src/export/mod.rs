//! Copies a volume out of the engine. It needs no Kubernetes.
//!
//! | File | Holds |
//! |---|---|
//! | `raw_image` | The volume's bytes, out of the stream that `zfs send` writes |
//! | `destination` | The file, the block device or the pipe that takes the image |
//! | `copy` | The copy from the one to the other, its progress and its checksum |
//! | `files` | The files of the image's file system, for a destination that is a folder |

mod copy;
mod destination;
mod files;
mod raw_image;

pub use copy::copy;
pub use destination::Destination;
pub use files::Extraction;

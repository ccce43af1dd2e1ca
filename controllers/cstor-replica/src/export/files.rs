//! Copies the files of an image's file system into a folder. The image is kept in that folder
//! meanwhile, so that it cannot fill the node's own disk.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    fs::{lgetxattr, llistxattr},
    io::Errno,
};
use walkdir::WalkDir;

use super::copy::stored_checksum;
use crate::{
    devices,
    engine::{Running, call},
};

/// The folder, within the destination, of the image and of the place where it is mounted.
const WORK_FOLDER: &str = ".cstor-replica-export";
/// Linux's limit for an extended attribute, and for the list of their names.
const ATTRIBUTE_LIMIT: usize = 64 << 10;

/// A folder that is to get a volume's files.
#[derive(Clone)]
pub struct Extraction {
    folder: PathBuf,
    /// The folder, locked against a second export.
    locked: Arc<File>,
}

impl Extraction {
    pub async fn prepare(folder: &Path, may_overwrite: bool) -> Result<Self> {
        let unusable = || format!("cannot use the folder {}", folder.display());
        let extraction = Self {
            folder: folder.canonicalize().with_context(unusable)?,
            locked: File::open(folder).with_context(unusable)?.into(),
        };
        ensure!(
            !matches!(extraction.locked.try_lock(), Err(TryLockError::WouldBlock)),
            "another export is writing to {}",
            folder.display()
        );
        for entry in fs::read_dir(folder).with_context(unusable)? {
            let name = entry?.file_name();
            ensure!(
                may_overwrite || name == "lost+found" || name == WORK_FOLDER,
                "{} is not empty; give --overwrite to copy over what is there",
                folder.display()
            );
        }
        fs::create_dir_all(extraction.mount_point()).with_context(unusable)?;
        // An export that was killed has left its image mounted.
        extraction.unmount().await?;
        Ok(extraction)
    }

    /// Where the image is to be written.
    pub fn image(&self) -> PathBuf {
        self.folder.join(WORK_FOLDER).join("image")
    }

    fn mount_point(&self) -> PathBuf {
        self.folder.join(WORK_FOLDER).join("mounted")
    }

    /// Copies the image's files with all their attributes, and compares them. Returns their number.
    pub async fn run(&self) -> Result<u64> {
        let [image, source, folder] = [self.image(), self.mount_point(), self.folder.clone()]
            .map(|path| path.to_string_lossy().into_owned());
        // The mount is writable, since the journal of a volume that was in use must be replayed.
        let options = match devices::content(&image).await?.as_deref() {
            Some("ext2" | "ext3" | "ext4") => "loop,noatime,nosuid,nodev",
            // The volume itself may be mounted on this node, with the same UUID.
            Some("xfs") => "loop,noatime,nosuid,nodev,nouuid",
            other => bail!(
                "the volume holds {}, and only ext4 and XFS are copied as files; export it as an image",
                other.unwrap_or("no file system")
            ),
        };
        call("mount", &["-o", options, &image, &source]).await?;

        eprintln!("copying the files");
        Running::start(
            "cp",
            &["--archive", "--no-target-directory", &source, &folder],
            Stdio::null(),
        )?
        .finish()
        .await?;
        eprintln!("comparing the files");
        let extraction = self.clone();
        tokio::task::spawn_blocking(move || {
            rustix::fs::syncfs(&extraction.locked)?;
            compare(&extraction.mount_point(), &extraction.folder)
        })
        .await?
    }

    /// Removes the image, however far [`Self::run`] has come.
    pub async fn clean_up(&self) -> Result<()> {
        self.unmount().await?;
        let work = self.folder.join(WORK_FOLDER);
        fs::remove_dir_all(&work).with_context(|| format!("cannot remove {}", work.display()))
    }

    async fn unmount(&self) -> Result<()> {
        let (work, mount_point) = (self.folder.join(WORK_FOLDER), self.mount_point());
        if fs::metadata(&mount_point)?.dev() != fs::metadata(&work)?.dev() {
            call("umount", &["--lazy", &mount_point.to_string_lossy()]).await?;
        }
        Ok(())
    }
}

/// Fails unless everything in `source` is the same in `copy`. Returns the number of entries.
fn compare(source: &Path, copy: &Path) -> Result<u64> {
    let mut count = 0;
    for entry in WalkDir::new(source).min_depth(1) {
        let entry = entry?;
        let name = entry.path().strip_prefix(source)?;
        let [original, copied] = [source, copy].map(|top| {
            describe(&top.join(name)).with_context(|| format!("cannot compare {}", name.display()))
        });
        let (original, copied) = (original?, copied?);
        ensure!(
            original == copied,
            "{} has {original}, and its copy {copied}",
            name.display()
        );
        let kept = attributes(&copy.join(name))?;
        for (attribute, value) in attributes(entry.path())? {
            ensure!(
                kept.get(&attribute) == Some(&value),
                "the copy of {} lacks its extended attribute {attribute}",
                name.display()
            );
        }
        count += 1;
    }
    Ok(count)
}

/// The type, the permissions, the owner and the content of what is at `path`.
fn describe(path: &Path) -> Result<String> {
    let found = fs::symlink_metadata(path)?;
    let content = if found.is_file() {
        format!(
            ", SHA-256 {}",
            stored_checksum(&File::open(path)?, u64::MAX, drop)?
        )
    } else if found.is_symlink() {
        format!(", target {}", fs::read_link(path)?.display())
    } else {
        String::new()
    };
    Ok(format!(
        "mode {:o}, owner {}:{}{content}",
        found.mode(),
        found.uid(),
        found.gid()
    ))
}

/// The extended attributes of what is at `path`, which include its ACLs and capabilities. SELinux's
/// label and XFS's second names for ACLs belong to the file system, and are left out.
fn attributes(path: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut buffer = vec![0; ATTRIBUTE_LIMIT];
    let names = match llistxattr(path, &mut buffer[..]) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let mut attributes = BTreeMap::new();
    for name in names.split(|byte| *byte == 0) {
        if !name.is_empty() && name != b"security.selinux" && !name.starts_with(b"trusted.SGI_") {
            let length = lgetxattr(path, name, &mut buffer[..])?;
            attributes.insert(
                String::from_utf8_lossy(name).into(),
                buffer[..length].to_vec(),
            );
        }
    }
    Ok(attributes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use rustix::fs::XattrFlags;

    use super::*;

    #[test]
    fn any_difference_of_a_copy_is_named() {
        let tree = || {
            let top = tempfile::tempdir().unwrap();
            fs::write(top.path().join("file"), "data").unwrap();
            rustix::fs::setxattr(
                top.path().join("file"),
                "user.note",
                b"kept",
                XattrFlags::empty(),
            )
            .unwrap();
            symlink("nowhere", top.path().join("link")).unwrap();
            top
        };
        let source = tree();
        assert_eq!(compare(source.path(), tree().path()).unwrap(), 2);
        let damages: [fn(&Path) -> std::io::Result<()>; 4] = [
            |file| Ok(rustix::fs::removexattr(file, "user.note")?),
            |file| fs::write(file, "date"),
            |file| fs::set_permissions(file, fs::Permissions::from_mode(0o400)),
            |file| fs::remove_file(file),
        ];
        for damage in damages {
            let copy = tree();
            damage(&copy.path().join("file")).unwrap();
            assert!(
                compare(source.path(), copy.path())
                    .unwrap_err()
                    .to_string()
                    .contains("file")
            );
        }
    }
}

//! Copies the files of an image's file system into a folder. The image is kept in that folder
//! meanwhile, so that it cannot fill the node's own disk.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::copy::stored_checksum;
use crate::{
    devices,
    engine::{Running, call},
};

/// The folder, within the destination, of the image and of the place where it is mounted.
const WORK_FOLDER: &str = ".cstor-replica-export";

/// A folder that is to get a volume's files.
#[derive(Clone)]
pub struct Extraction {
    folder: PathBuf,
}

impl Extraction {
    pub fn prepare(folder: &Path, may_overwrite: bool) -> Result<Self> {
        let unusable = || format!("cannot use the folder {}", folder.display());
        let extraction = Self {
            folder: folder.canonicalize().with_context(unusable)?,
        };
        for entry in fs::read_dir(folder).with_context(unusable)? {
            let name = entry?.file_name();
            ensure!(
                may_overwrite || name == "lost+found" || name == WORK_FOLDER,
                "{} is not empty; give --overwrite to copy over what is there",
                folder.display()
            );
        }
        fs::create_dir_all(extraction.mount_point()).with_context(unusable)?;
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
            rustix::fs::syncfs(File::open(&extraction.folder)?)?;
            compare(&extraction.mount_point(), &extraction.folder)
        })
        .await?
    }

    /// Removes the image, however far [`Self::run`] has come.
    pub async fn clean_up(&self) -> Result<()> {
        let (work, mount_point) = (self.folder.join(WORK_FOLDER), self.mount_point());
        if fs::metadata(&mount_point)?.dev() != fs::metadata(&work)?.dev() {
            call("umount", &["--lazy", &mount_point.to_string_lossy()]).await?;
        }
        Ok(fs::remove_dir_all(work)?)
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn any_difference_of_a_copy_is_named() {
        let tree = || {
            let top = tempfile::tempdir().unwrap();
            fs::write(top.path().join("file"), "data").unwrap();
            symlink("nowhere", top.path().join("link")).unwrap();
            top
        };
        let source = tree();
        assert_eq!(compare(source.path(), tree().path()).unwrap(), 2);
        let damages: [fn(&Path) -> std::io::Result<()>; 3] = [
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

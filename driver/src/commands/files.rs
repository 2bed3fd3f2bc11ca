//! `homelab-csi files`: lists a folder of a volume.
//!
//! A pod decides what is in its volume, so no symlink is followed, no mount is entered and no file is opened.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use homelab_api::driver::{FileKind, FileRow};
use rustix::fs::FileType;

use super::{args::FilesArgs, find::find, output};
use crate::{error::Error, model::Layout, sys::Dir};

pub fn run(args: &FilesArgs) -> Result<()> {
    let stays_inside = args.folder.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays_inside, "the folder {:?} must be relative to the volume, and without \"..\"", args.folder);
    let pools = args.pools.open()?;
    let volume = find(&pools, &args.volume)?;
    let (path, layout) = (volume.data.path().display(), volume.layout);
    ensure!(
        layout == Layout::Directory,
        "{path} is {layout}, whose files can only be listed from a pod that mounts it"
    );
    let folder = Dir::of(&volume.data)?.child(&args.folder)?;
    let mut rows = Vec::new();
    list(
        &folder.with_context(|| format!("{path} has no folder {:?}", args.folder))?,
        Path::new(""),
        args.depth,
        &mut rows,
    )?;
    rows.sort_by(|one, other| one.name.cmp(&other.name));
    output::list(&rows, args.json)
}

/// Adds a row for each entry of `folder`, whose own name in the listing is `prefix`.
fn list(folder: &Dir, prefix: &Path, depth: u8, rows: &mut Vec<FileRow>) -> Result<()> {
    for name in folder.names()? {
        let path = prefix.join(&name);
        let mut row = FileRow { name: path.to_string_lossy().into(), ..FileRow::default() };
        match folder.entry(&name) {
            Ok(Some(entry)) => {
                row.modified = entry.modified()?.and_then(output::time);
                (row.kind, row.size) = match entry.file_type()? {
                    FileType::RegularFile => (FileKind::File, Some(entry.size()?)),
                    FileType::Directory => (FileKind::Directory, None),
                    FileType::Symlink => (FileKind::Symlink, None),
                    _ => (FileKind::Other, None),
                };
                if row.kind == FileKind::Directory && depth > 1 {
                    list(&Dir::of(&entry)?, &path, depth - 1, rows)?;
                }
            }
            // A pod has removed it meanwhile.
            Ok(None) => continue,
            // Something is mounted on it, so only its name belongs to the volume.
            Err(Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
        rows.push(row);
    }
    Ok(())
}

impl output::Row for FileRow {
    const HEADINGS: &[&str] = &["MODIFIED", "SIZE", "NAME"];

    fn cells(&self) -> Vec<Option<String>> {
        // The name is escaped, because a pod could put a terminal's control codes in it.
        let name = format!("{}{}", self.name.escape_debug(), if self.kind == FileKind::Directory { "/" } else { "" });
        vec![self.modified.clone(), output::size(self.size), Some(name)]
    }

    fn problem(&self) -> Option<&str> {
        None
    }
}

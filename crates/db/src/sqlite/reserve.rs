//! Disk space that is set aside, so that a person can still stop their agents when the disk is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 8 * 1024 * 1024;
/// Of a small disk.
const MAX_SHARE: u64 = 16;

pub(super) struct Reserve(PathBuf);

struct Space {
    free: u64,
    held: u64,
    wanted: u64,
}

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        let mut path = database.as_os_str().to_owned();
        path.push("-reserve");
        Self(path.into())
    }

    /// Whether the disk has no room for a whole reserve and some ordinary writes.
    pub fn is_short(&self) -> bool {
        self.space().is_some_and(|it| it.free + it.held < it.wanted + it.wanted / 8)
    }

    pub fn refill(&self) -> io::Result<()> {
        let Some(space) = self.space().filter(|it| it.held < it.wanted) else { return Ok(()) };
        // Zeros would take no space on a file system that compresses.
        let mut filler = vec![0; (space.wanted - space.held) as usize];
        aws_lc_rs::rand::fill(&mut filler).map_err(io::Error::other)?;
        File::options().append(true).create(true).open(&self.0)?.write_all(&filler)
    }

    /// Frees only half, since whatever has filled the disk may take that too.
    pub fn release(&self) {
        if let Some(Space { held, .. }) = self.space().filter(|it| it.free < it.held) {
            let _ = File::options().write(true).open(&self.0).and_then(|it| it.set_len(held / 2));
        }
    }

    fn space(&self) -> Option<Space> {
        let (free, wanted) = free_and_wanted(self.0.parent()?)?;
        Some(Space { free, held: fs::metadata(&self.0).map_or(0, |it| it.len()), wanted })
    }
}

#[cfg(unix)]
fn free_and_wanted(folder: &Path) -> Option<(u64, u64)> {
    use rustix::process::{Resource, getrlimit};
    let disk = rustix::fs::statvfs(folder).ok()?;
    let [free, size] = [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
    let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(MAX_BYTES);
    Some((free.min(u64::MAX / 2), MAX_BYTES.min(size / MAX_SHARE).min(largest_file)))
}

#[cfg(not(unix))]
fn free_and_wanted(_: &Path) -> Option<(u64, u64)> {
    None
}

//! Starting a process that can reach only some of this machine's files, and no other process.

#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// And run.
    Read,
    Write,
    /// Also connect to Unix sockets, through which other processes can be given work.
    Full,
}

/// Nothing can be reached until it is allowed.
#[derive(Clone, Default)]
pub struct Confinement {
    allowed: Vec<(PathBuf, Access)>,
    hidden: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    closed_ports: Vec<u16>,
}

/// How much this system can enforce.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Support {
    /// It is not Linux.
    OtherSystem,
    /// Landlock is off, or too old to keep a file from being truncated.
    Missing,
    /// A process can still signal the others of its user.
    Files,
    Whole,
}

impl Confinement {
    /// Covers all below `path` but what is hidden there. A path inside a hidden folder opens that
    /// part of it.
    pub fn allow(&mut self, path: impl AsRef<Path>, access: Access) {
        let entry = (real_path(path.as_ref()), access);
        if !self.allowed.contains(&entry) {
            self.allowed.push(entry);
        }
    }

    /// The path need not exist. Nothing can be added to a folder above it, or renamed there.
    pub fn hide(&mut self, path: impl AsRef<Path>) {
        self.hidden.push(real_path(path.as_ref()));
        self.read_only.extend(links_in(path.as_ref()));
    }

    pub fn keep_unchanged(&mut self, path: impl AsRef<Path>) {
        self.read_only.push(real_path(path.as_ref()));
        self.read_only.extend(links_in(path.as_ref()));
    }

    /// Puts `value` in place of `placeholder` in the paths that are allowed.
    pub fn fill(&mut self, placeholder: &str, value: &str) {
        for (path, _) in &mut self.allowed {
            if let Some(filled) = path.to_str().map(|it| it.replace(placeholder, value)) {
                *path = filled.into();
            }
        }
    }

    /// For TCP connections to any host.
    pub fn close_port(&mut self, port: u16) {
        self.closed_ports.push(port);
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub fn support() -> Support {
        Support::OtherSystem
    }

    pub fn can_close(_: &[u16], _: bool) -> bool {
        false
    }

    pub fn run<T: Send>(&self, _: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux can confine a process"))
    }
}

#[cfg(target_os = "linux")]
impl Confinement {
    pub fn support() -> Support {
        linux::support()
    }

    /// Whether these TCP ports, and with `has_socket` Unix sockets, can be kept from a process.
    pub fn can_close(ports: &[u16], has_socket: bool) -> bool {
        linux::can_close(ports, has_socket)
    }

    /// Runs `spawn` on a confined thread, whose children stay confined. Blocks.
    pub fn run<T: Send>(&self, spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            let confined = || linux::confine_thread(self).and_then(|()| spawn());
            let thread = std::thread::Builder::new().spawn_scoped(scope, confined)?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")))
        })
    }
}

/// Absolute and without links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    path.canonicalize().unwrap_or_else(|_| place_of(&path))
}

/// As [`real_path`], but a final link is not followed.
pub fn place_of(path: &Path) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => real_path(parent).join(name),
        None => path.to_owned(),
    }
}

/// Whoever replaces one of these chooses what `path` leads to.
fn links_in(path: &Path) -> Vec<PathBuf> {
    path.ancestors().filter(|it| it.is_symlink()).map(place_of).collect()
}

//! Confining a thread with Landlock.
//!
//! A rule there allows a whole tree, and none denies. So a folder that has something hidden below
//! it is allowed entry by entry, as it is at that moment.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::{Access, Confinement, Support};

/// The first that can keep a file from being truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V9;

pub fn support() -> Support {
    let with_signals = required().and_then(|it| it.scope(Scope::Signal));
    match (with_signals.and_then(Ruleset::create), required().and_then(Ruleset::create)) {
        (Ok(_), _) => Support::Whole,
        (_, Ok(_)) => Support::Files,
        _ => Support::Missing,
    }
}

pub fn can_close(ports: &[u16], has_socket: bool) -> bool {
    let by_port = || required()?.handle_access(AccessNet::ConnectTcp)?.create();
    let by_socket = || required()?.handle_access(AccessFs::ResolveUnix)?.create();
    (ports.is_empty() || by_port().is_ok()) && (!has_socket || by_socket().is_ok())
}

pub fn confine_thread(confinement: &Confinement) -> io::Result<()> {
    // For as long as this thread lives, Landlock lets its children read its memory, which is ours.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Root keeps only its way past a file's mode. With `no_new_privs`, no `exec` gives more back.
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    let status = rules(confinement).and_then(RulesetCreated::restrict_self);
    match status.map_err(io::Error::other)?.no_new_privs {
        true => Ok(()),
        false => Err(io::Error::other("`no_new_privs` cannot be set")),
    }
}

fn required() -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(OLDEST))
}

fn rules(confinement: &Confinement) -> Result<RulesetCreated, RulesetError> {
    let Confinement { allowed, hidden, closed_ports, .. } = confinement;
    let mut ruleset = required()?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?;
    if !closed_ports.is_empty() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let hidden_files = hidden.iter().filter_map(|it| it.metadata().ok()).map(|it| identity(&it));
    let mut walk =
        Walk { confinement, hidden_files: hidden_files.collect(), rules: ruleset.create()? };
    for (path, access) in allowed {
        walk.allow(path, *access)?;
    }
    let open_ports =
        (1..=u16::MAX).filter(|it| !closed_ports.is_empty() && !closed_ports.contains(it));
    walk.rules.add_rules(open_ports.map(|port| Ok(NetPort::new(port, AccessNet::ConnectTcp))))
}

struct Walk<'a> {
    confinement: &'a Confinement,
    /// A rule holds for a file under each of its names.
    hidden_files: Vec<(u64, u64)>,
    rules: RulesetCreated,
}

impl Walk<'_> {
    fn allow(&mut self, path: &Path, access: Access) -> Result<(), RulesetError> {
        let Confinement { hidden, read_only, .. } = self.confinement;
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        if found.is_symlink() || self.hidden_files.contains(&identity(&found)) {
            return Ok(());
        }
        let access = if read_only.iter().any(|it| it == path) { Access::Read } else { access };
        let is_below = |other: &&PathBuf| other.starts_with(path);
        let unchanged = read_only.iter().filter(|_| access != Access::Read);
        if !hidden.iter().chain(unchanged).any(|it| is_below(&it)) {
            return self.add(path, rights(access));
        }
        // The right to list would pass down into a hidden folder.
        if !hidden.iter().filter(is_below).any(|it| it.is_dir()) {
            self.add(path, AccessFs::ReadDir.into())?;
        }
        let mut entries = path.read_dir().into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.allow(&entry.path(), access))
    }

    /// What cannot be opened stays out of reach. A link on the way may be an earlier process's work.
    fn add(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(file) => (&mut self.rules).add_rule(PathBeneath::new(file, rights)).map(drop),
            Err(_) => Ok(()),
        }
    }
}

fn rights(access: Access) -> BitFlags<AccessFs> {
    let full = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    match access {
        Access::Read => AccessFs::from_read(NEWEST),
        Access::Write => full & !AccessFs::ResolveUnix,
        Access::Full => full,
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

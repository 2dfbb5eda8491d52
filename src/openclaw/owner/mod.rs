//! Root becomes the owner of a state folder before it reads anything there. Whatever the
//! owner, or the agent, has put in the folder can then do no more than its owner could.
#[cfg(target_os = "linux")]
mod linux;

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

#[cfg(target_os = "linux")]
use linux as system;

use crate::support::{
    error::{At, Problem, Result},
    paths::paths_in,
};

static BECAME: OnceLock<Owner> = OnceLock::new();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    /// A volume's upper folders can be root's while the gateway's user has all that is in them.
    pub fn of(root: &Path) -> Result<Self> {
        let top = fs::metadata(root).at(root, "open the state folder")?;
        let mut inner = vec![root.join("agents")];
        // Nobody else can have put anything in a folder that only root can enter.
        if top.uid() == 0 && top.mode() & 0o011 != 0 {
            for agent in paths_in(&root.join("agents")) {
                inner.extend([agent.join("sessions"), agent.join("agent"), agent]);
            }
        }
        let inner = inner.iter().filter_map(|path| path.symlink_metadata().ok());
        let mut folders = [top.clone()].into_iter().chain(inner);
        let metadata = folders.find(|folder| folder.uid() != 0).unwrap_or(top);
        Ok(Self {
            uid: metadata.uid(),
            gid: metadata.gid(),
        })
    }
}

/// Does nothing for any caller but root. It must come before the first thread is started.
pub fn become_owner_of(roots: &[PathBuf]) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let owner = Owner::of(&roots[0])?;
    for root in &roots[1..] {
        if Owner::of(root)?.uid != owner.uid {
            let first = roots[0].display();
            return Err(Problem::new(
                root,
                format!("it has another owner than {first}, and root works as one at a time"),
            )
            .hint("run the command once for each, with --state-dir"));
        }
    }
    if owner.uid != 0 {
        system::switch_to(owner, roots).at(&roots[0], "become its owner")?;
        let _ = BECAME.set(owner);
    }
    Ok(())
}

/// Whether the caller was root, and `ocm` now works as another user.
pub fn has_become_owner() -> bool {
    BECAME.get().is_some()
}

/// For what is the caller's own business, such as root's crontab. `work` must follow nothing in a state folder.
pub fn as_caller<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if has_become_owner() {
        system::as_root(work)
    } else {
        work()
    }
}

/// Takes the owner's groups, and returns the first. The folder's own group may be root's.
fn join_groups(owner: Owner) -> io::Result<u32> {
    // SAFETY: no other thread runs yet, so the record stays valid until it has been used.
    unsafe {
        match libc::getpwuid(owner.uid).as_ref() {
            Some(user) => {
                succeeded(libc::initgroups(user.pw_name, user.pw_gid as _)).map(|()| user.pw_gid)
            }
            None => succeeded(libc::setgroups(0, std::ptr::null()))
                .map(|()| if owner.gid == 0 { owner.uid } else { owner.gid }),
        }
    }
}

fn succeeded(status: libc::c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Without a way back, all that follows is the owner's.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Owner, PathBuf, io, join_groups, succeeded};

    pub fn switch_to(owner: Owner, _: &[PathBuf]) -> io::Result<()> {
        let gid = join_groups(owner)?;
        // SAFETY: these calls take no pointers.
        unsafe {
            succeeded(libc::setgid(gid))?;
            succeeded(libc::setuid(owner.uid))
        }
    }

    pub fn as_root<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        work()
    }
}

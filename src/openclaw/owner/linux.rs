//! On Linux, users and mounts belong to a thread, so one thread can be root again while no other is.
use std::{
    env,
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::OnceLock,
};

use rustix::{
    mount::{self, MountFlags, MountPropagationFlags},
    process::{Gid, Uid},
    thread::{self, UnshareFlags},
};

use super::{Owner, join_groups, succeeded};

/// The caller's mounts and working folder, where `ocm` has left them.
static CALLERS_VIEW: OnceLock<(File, PathBuf)> = OnceLock::new();

/// Root stays as the saved user alone, which a program that is started does not inherit.
pub fn switch_to(owner: Owner, roots: &[PathBuf]) -> io::Result<()> {
    let gid = join_groups(owner)?;
    // SAFETY: these calls take no pointers.
    let switch = || unsafe {
        succeeded(libc::setresgid(gid, gid, 0))?;
        succeeded(libc::setresuid(owner.uid, owner.uid, 0))
    };
    switch()?;
    let mut barriers: Vec<_> = roots.iter().filter_map(|root| barrier(root)).collect();
    barriers.dedup();
    if barriers.is_empty() {
        return Ok(());
    }
    be_root()?;
    open_the_way(&barriers, roots).map_err(|error| {
        let folder = barriers[0].display();
        io::Error::other(format!(
            "that user cannot enter {folder} (`chmod o+x` allows it), and a private mount failed: {error}"
        ))
    })?;
    switch()
}

/// The first folder above `root` that this user cannot pass through.
fn barrier(root: &Path) -> Option<&Path> {
    let above = root.ancestors().skip(1);
    above
        .filter(|folder| fs::metadata(folder.join(".")).is_err())
        .last()
}

/// Run by root, Docker's setup gives the state folder to the container's user, who cannot enter root's home.
/// For this process alone, such a folder is covered with one that holds only the state folders.
fn open_the_way(barriers: &[&Path], roots: &[PathBuf]) -> io::Result<()> {
    let _ = CALLERS_VIEW.set((File::open("/proc/self/ns/mnt")?, env::current_dir()?));
    // SAFETY: the table of open files is not among what is unshared.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    mount::mount_change(
        "/",
        MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM,
    )?;
    for barrier in barriers {
        let behind = roots.iter().filter(|root| root.starts_with(barrier));
        let behind: Vec<_> = behind.map(|root| (root, File::open(root))).collect();
        mount::mount("ocm", *barrier, "tmpfs", MountFlags::empty(), c"mode=755")?;
        for (root, folder) in behind {
            DirBuilder::new().recursive(true).mode(0o755).create(root)?;
            // The umask may have taken some of that mode.
            for step in root.ancestors().take_while(|step| step != barrier) {
                fs::set_permissions(step, fs::Permissions::from_mode(0o755))?;
            }
            let folder = folder?;
            mount::mount_bind_recursive(format!("/proc/self/fd/{}", folder.as_raw_fd()), root)?;
        }
    }
    Ok(())
}

fn be_root() -> io::Result<()> {
    thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    Ok(thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?)
}

pub fn as_root<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let as_root = || {
        be_root()?;
        if let Some((mounts, working_folder)) = CALLERS_VIEW.get() {
            // SAFETY: as above.
            unsafe { thread::unshare_unsafe(UnshareFlags::FS) }?;
            thread::move_into_link_name_space(mounts.as_fd(), None)?;
            env::set_current_dir(working_folder)?;
        }
        work()
    };
    std::thread::scope(|scope| scope.spawn(as_root).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

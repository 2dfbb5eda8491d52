//! Bytes that may be larger than memory: a large file is mapped.
use std::{
    fs::File,
    io::{self, Read},
    ops::Deref,
    path::Path,
    sync::{
        Once,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use memmap2::Mmap;

use super::error::{Problem, Result};

/// Below this, reading is faster than mapping.
pub const MAP_FROM: u64 = 128 << 10;

static FAULTS: AtomicUsize = AtomicUsize::new(0);
/// The newest of them. A map that has lived through more than these counts as faulted.
static FAULTED_PAGES: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; 4096];

pub enum Bytes {
    Owned(Vec<u8>),
    /// With the number of faults that there had been before.
    Mapped(Mmap, usize),
}

impl Bytes {
    /// The file's first `length` bytes, read from the start of a file just opened.
    pub fn of(file: &File, length: u64) -> io::Result<Self> {
        if length >= MAP_FROM {
            return Self::map(file, length);
        }
        let mut bytes = vec![0; length as usize];
        let mut filled = 0;
        while filled < bytes.len() {
            match (&*file).read(&mut bytes[filled..])? {
                0 => bytes.truncate(filled),
                read => filled += read,
            }
        }
        Ok(Self::Owned(bytes))
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Self::of(&file, file.metadata()?.len())
    }

    pub fn map(file: &File, length: u64) -> io::Result<Self> {
        survive_faults();
        let faults = FAULTS.load(SeqCst);
        // SAFETY: another process may change the file under the map. Whatever is made of these
        // bytes is only committed if the file's stamp is still the one from before they were read.
        let map = unsafe { memmap2::MmapOptions::new().len(length as usize).map(file) }?;
        Ok(Self::Mapped(map, faults))
    }

    /// Fails where a page could not be read and has come as zeros. Call it after the last read, before relying on any.
    pub fn ensure_whole(&self, path: &Path) -> Result<()> {
        let Self::Mapped(map, before) = self else {
            return Ok(());
        };
        let mut since = *before..FAULTS.load(SeqCst);
        let is_in_map = |fault: usize| {
            let page = FAULTED_PAGES[fault % FAULTED_PAGES.len()].load(SeqCst);
            page.wrapping_sub(map.as_ptr().addr()) < map.len()
        };
        if since.len() > FAULTED_PAGES.len() || since.any(is_in_map) {
            return Err(Problem::new(path, "a part of it could not be read")
                .hint("check its disk, then run the command again"));
        }
        Ok(())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(map, _) => map,
        }
    }
}

/// A mapped page raises SIGBUS where the disk fails, or OpenClaw has cut the file short to
/// rewrite it in place. This makes it read as zeros, and notes it for [`Bytes::ensure_whole`].
fn survive_faults() {
    extern "C" fn zero_page(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: only system calls are made. With these codes the page is one of a file
        // mapping that has no content to give, so replacing it discards nothing.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            FAULTED_PAGES[FAULTS.fetch_add(1, SeqCst) % FAULTED_PAGES.len()]
                .store(page.addr(), SeqCst);
            // Apple Silicon reports such a page as misaligned.
            if ![libc::BUS_ADRERR, libc::BUS_ADRALN].contains(&(*info).si_code)
                || libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
            {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }

    static INSTALLED: Once = Once::new();
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that `SA_SIGINFO` asks for.
    INSTALLED.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = zero_page as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_with_a_page_that_could_not_be_read_is_not_whole_and_others_are() {
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let [faulty, sound] = files.each_ref().map(|file| {
            file.set_len(MAP_FROM).unwrap();
            Bytes::of(file, MAP_FROM).unwrap()
        });
        files[0].set_len(0).unwrap();
        assert_eq!(std::hint::black_box(&faulty)[70_000], 0);
        files[0].set_len(MAP_FROM).unwrap();
        assert!(faulty.ensure_whole(Path::new("")).is_err());
        assert!(sound.ensure_whole(Path::new("")).is_ok());
    }
}

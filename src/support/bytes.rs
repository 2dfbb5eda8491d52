//! Bytes that may be larger than memory: a large file is mapped. All `unsafe` is here.
use std::{
    fs::File,
    io::{self, Read},
    ops::Deref,
    sync::Once,
};

use memmap2::Mmap;

/// Below this, reading is faster than mapping.
pub const MAP_FROM: u64 = 128 << 10;

pub enum Bytes {
    Owned(Vec<u8>),
    Mapped(Mmap),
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

    pub fn read(path: &std::path::Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Self::of(&file, file.metadata()?.len())
    }

    pub fn map(file: &File, length: u64) -> io::Result<Self> {
        survive_truncation();
        // SAFETY: another process may change the file under the map. Whatever is made of these
        // bytes is only committed if the file's stamp is still the one from before they were read.
        unsafe { memmap2::MmapOptions::new().len(length as usize).map(file) }.map(Self::Mapped)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}

/// OpenClaw rewrites some transcripts in place. Reading a mapped page past the new
/// end raises SIGBUS; this makes it read as zeros, and the changed stamp does the rest.
fn survive_truncation() {
    extern "C" fn zero_page(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: only system calls are made. With `BUS_ADRERR` the page is one of a file
        // mapping that has no content left, so replacing it discards nothing.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if (*info).si_code != libc::BUS_ADRERR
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

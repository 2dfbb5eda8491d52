//! A bundle, `<first run>_<last run>.tar.zst`, holds the files that successive runs wrote of one thing.
//!
//! It is one zstd frame with a window that spans two of them, so each costs only what is new in it.
//! Its name tells which runs it has without it being opened.
use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use super::{frames::damaged, started_at};
use crate::support::{
    bytes::Bytes,
    error::{At, Result},
    paths::{name_of, paths_in},
};

/// In the backup folder, and in that of the runs' records.
pub const FOLDER: &str = "packed";
pub const ENDING: &str = ".tar.zst";
/// A larger file is not packed, so that two windows fit in memory.
pub const MAX_MEMBER_BYTES: u64 = 30_000_000;
const TAR_BLOCK: u64 = 512;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bundle {
    pub last: String,
    pub first: String,
    pub path: PathBuf,
}

impl Bundle {
    /// Oldest first. After a crash one may hold all that another does.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut bundles: Vec<_> = paths_in(folder).filter_map(Self::at).collect();
        bundles.sort();
        bundles
    }

    fn at(path: PathBuf) -> Option<Self> {
        let (first, last) = name_of(&path).strip_suffix(ENDING)?.split_once('_')?;
        started_at(first).and(started_at(last))?;
        Some(Self {
            first: first.to_owned(),
            last: last.to_owned(),
            path,
        })
    }

    pub fn with_run(folder: &Path, run: &str) -> Option<Self> {
        Self::all_in(folder)
            .into_iter()
            .rfind(|bundle| bundle.spans(run))
    }

    pub fn spans(&self, run: &str) -> bool {
        (&*self.first..=&*self.last).contains(&run)
    }

    /// What `visit` is given has only been checked once this has returned.
    pub fn each(&self, mut visit: impl FnMut(&Member, &[u8])) -> Result<()> {
        let mut members = self.open()?;
        while let Some(member) = members.next()? {
            visit(&member, &members.content(&member)?);
        }
        Ok(())
    }

    pub fn open(&self) -> Result<Members> {
        let decoder = File::open(&self.path).and_then(zstd::Decoder::new);
        Ok(Members {
            path: self.path.clone(),
            decoder: decoder.at(&self.path, "read it")?,
            unread: 0,
        })
    }
}

/// A file in a bundle, called `<run>.<ending>`.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub bytes: u64,
}

impl Member {
    pub fn run(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }
}

/// Goes through a bundle once, in the order of the runs.
pub struct Members {
    pub path: PathBuf,
    decoder: zstd::Decoder<'static, BufReader<File>>,
    /// Of the present member, with its padding.
    unread: u64,
}

impl Members {
    /// By the time that it gives `None`, the checksum of the whole has been found right.
    pub fn next(&mut self) -> Result<Option<Member>> {
        self.next_header()
            .map_err(|error| damaged(&self.path, &error))
    }

    fn next_header(&mut self) -> io::Result<Option<Member>> {
        let skipped = (&mut self.decoder).take(std::mem::take(&mut self.unread));
        io::copy(
            &mut BufReader::with_capacity(1 << 17, skipped),
            &mut io::sink(),
        )?;
        let mut block = [0; TAR_BLOCK as usize];
        self.decoder.read_exact(&mut block)?;
        if block[0] == 0 {
            return io::copy(&mut self.decoder, &mut io::sink()).map(|_| None);
        }
        let header = tar::Header::from_byte_slice(&block);
        let bytes = header.size()?;
        if bytes > MAX_MEMBER_BYTES {
            return Err(io::Error::other("a file in it is too long"));
        }
        self.unread = bytes.next_multiple_of(TAR_BLOCK);
        let name = String::from_utf8_lossy(&header.path_bytes()).into();
        Ok(Some(Member { name, bytes }))
    }

    /// Of the member that [`Self::next`] has just given.
    pub fn content(&mut self, member: &Member) -> Result<Bytes> {
        let mut content = vec![0; member.bytes as usize];
        self.decoder
            .read_exact(&mut content)
            .map_err(|error| damaged(&self.path, &error))?;
        self.unread -= member.bytes;
        Ok(Bytes::Owned(content))
    }
}

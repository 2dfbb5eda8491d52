//! Collects bytes of any length: in memory while they are few, then in a nameless file in `TMPDIR`.
use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use super::{
    bytes::Bytes,
    error::{At, Result},
};

const SPOOL_FROM: usize = 8 << 20;

/// Names the temporary folder as the place of an error.
pub fn in_spool<T>(result: io::Result<T>) -> Result<T> {
    result.at(std::env::temp_dir(), "write a temporary file")
}

#[derive(Default)]
pub struct Spool {
    memory: Vec<u8>,
    file: Option<BufWriter<File>>,
}

impl Spool {
    pub fn filled(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Bytes> {
        let mut spool = Self::default();
        fill(&mut spool)?;
        spool.finish()
    }

    /// As [`Self::filled`], for a writer that has errors of its own.
    pub fn of(fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<Bytes> {
        let mut spool = Self::default();
        fill(&mut spool)?;
        in_spool(spool.finish())
    }

    pub fn finish(self) -> io::Result<Bytes> {
        let Some(file) = self.file else {
            return Ok(Bytes::Owned(self.memory));
        };
        let file = file.into_inner()?;
        Bytes::map(&file, file.metadata()?.len())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() && self.memory.len() + bytes.len() > SPOOL_FROM {
            let file = self
                .file
                .insert(BufWriter::with_capacity(1 << 18, tempfile::tempfile()?));
            file.write_all(&std::mem::take(&mut self.memory))?;
        }
        match &mut self.file {
            Some(file) => file.write(bytes),
            None => self.memory.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

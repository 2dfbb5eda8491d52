//! Files made of independent zstd frames. `zstd -d` reads them as one stream;
//! `ocm` packs and unpacks the frames in parallel, and can append one.
use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use parking_lot::Mutex;
use rayon::prelude::*;
use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe::{find_frame_compressed_size, get_frame_content_size},
};

use super::{Backup, Checksum};
use crate::{
    openclaw::state::State,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        spool::Spool,
    },
};

/// Faster levels gain a twentieth on real transcripts, and make those that repeat themselves half as large again.
pub const LEVEL: i32 = 1;
const FRAME_BYTES: usize = 2 << 20;

struct Codec {
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
    unpacked: Vec<u8>,
}

thread_local!(static CODEC: RefCell<Option<Codec>> = const { RefCell::new(None) });

fn with_codec<T>(work: impl FnOnce(&mut Codec) -> io::Result<T>) -> io::Result<T> {
    CODEC.with_borrow_mut(|codec| match codec {
        Some(codec) => work(codec),
        None => {
            let mut compressor = Compressor::new(LEVEL)?;
            compressor.include_checksum(true)?;
            work(codec.insert(Codec {
                compressor,
                decompressor: Decompressor::new()?,
                unpacked: Vec::new(),
            }))
        }
    })
}

/// One frame, which has been unpacked again and compared with `bytes`.
pub fn verified_frame(bytes: &[u8]) -> io::Result<Vec<u8>> {
    with_codec(|codec| {
        let frame = codec.compressor.compress(bytes)?;
        codec.unpacked.clear();
        codec.unpacked.reserve(bytes.len());
        codec
            .decompressor
            .decompress_to_buffer(&frame, &mut codec.unpacked)?;
        if codec.unpacked == bytes {
            Ok(frame)
        } else {
            Err(io::Error::other(
                "the compressed copy differs from the original",
            ))
        }
    })
}

pub fn pack(
    bytes: &[u8],
    out: &mut (impl Write + Send),
    on_progress: impl Fn(u64) + Sync,
) -> io::Result<()> {
    if bytes.len() <= FRAME_BYTES {
        on_progress(bytes.len() as u64);
        return out.write_all(&verified_frame(bytes)?);
    }
    in_order(bytes.chunks(FRAME_BYTES), out, |chunk| {
        verified_frame(chunk).inspect(|_| on_progress(chunk.len() as u64))
    })
}

pub fn packed(bytes: &[u8]) -> io::Result<Vec<u8>> {
    Ok(bytes
        .par_chunks(FRAME_BYTES)
        .map(verified_frame)
        .collect::<io::Result<Vec<_>>>()?
        .concat())
}

/// As [`packed`], on this thread alone: for a caller that holds a mutex, which another task could want.
pub fn packed_here(bytes: &[u8]) -> io::Result<Vec<u8>> {
    Ok(bytes
        .chunks(FRAME_BYTES)
        .map(verified_frame)
        .collect::<io::Result<Vec<_>>>()?
        .concat())
}

/// Converts pieces in parallel, and writes each as soon as those before it are written.
fn in_order<'a>(
    pieces: impl Iterator<Item = &'a [u8]> + Send,
    out: &mut (impl Write + Send),
    convert: impl Fn(&[u8]) -> io::Result<Vec<u8>> + Sync,
) -> io::Result<()> {
    let queue = Mutex::new((0, BTreeMap::new(), out));
    pieces
        .enumerate()
        .par_bridge()
        .try_for_each(|(number, piece)| {
            let converted = convert(piece)?;
            let (next, waiting, out) = &mut *queue.lock();
            waiting.insert(number, converted);
            while let Some(bytes) = waiting.remove(next) {
                out.write_all(&bytes)?;
                *next += 1;
            }
            Ok(())
        })
}

/// The whole frames at the start of `bytes`. A crash can leave part of one after them.
fn whole_frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Send {
    std::iter::from_fn(move || {
        let frame;
        (frame, bytes) = bytes.split_at_checked(
            find_frame_compressed_size(bytes)
                .ok()
                .filter(|&size| size > 0)?,
        )?;
        Some(frame)
    })
}

fn unpack_frame(frame: &[u8]) -> io::Result<Vec<u8>> {
    let unpacked = match get_frame_content_size(frame) {
        Ok(Some(size)) if size <= FRAME_BYTES as u64 => {
            with_codec(|codec| codec.decompressor.decompress(frame, size as usize))
        }
        // Someone has repacked it, or its header is damaged.
        _ => zstd::decode_all(frame),
    };
    unpacked.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// The content of a file that grows by a frame at a time.
pub fn read_log(path: &Path) -> Result<Vec<u8>> {
    let (frames, mut content) = (Bytes::read(path).at(path, "read it")?, Vec::new());
    for frame in whole_frames(&frames) {
        content.append(&mut unpack_frame(frame).map_err(|error| damaged(path, &error))?);
    }
    Ok(content)
}

impl Backup {
    pub fn unpacked(&self, state: &State) -> Result<Bytes> {
        match self.unpacked_in_one_piece(state) {
            Some(content) => Ok(Bytes::Owned(content)),
            None => Spool::of(|spool| self.unpack(state, spool)),
        }
    }

    /// Most backups are one frame, which needs no copying. Whatever is amiss, [`Self::unpack`] names.
    fn unpacked_in_one_piece(&self, state: &State) -> Option<Vec<u8>> {
        if self.content.bytes > FRAME_BYTES as u64 {
            return None;
        }
        let frame = std::fs::read(state.root.join(&self.path)).ok()?;
        let content = unpack_frame(&frame).ok()?;
        Some(content).filter(|content| Checksum::of(content) == self.content)
    }

    /// Writes the content, and fails unless it is what was backed up.
    pub fn unpack(&self, state: &State, out: &mut (dyn Write + Send)) -> Result<()> {
        if self.bundle(state).is_some() {
            let mut content = super::backups::Reader::all(state, vec![self]);
            return content.try_for_each(|content| {
                out.write_all(&content?)
                    .at("", "write the restored transcript")
            });
        }
        let path = &state.root.join(&self.path);
        let frames = Bytes::read(path)
            .at(path, "read the backup")
            .map_err(|problem| problem.hint("put the backup back at that path"))?;
        let mut out = super::Checksumming::new(out);
        match in_order(whole_frames(&frames), &mut out, unpack_frame) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(damaged(path, &error)),
            Ok(()) if out.digest() != self.content => {
                Err(damaged(path, &"its content is not what was backed up"))
            }
            result => result.at("", "write the restored transcript"),
        }
    }
}

pub fn damaged(path: &Path, cause: &dyn std::fmt::Display) -> Problem {
    Problem::new(path, format!("it is damaged: {cause}"))
        .hint("put back a whole copy of it; `zstd -dc` prints the part before the damage")
}

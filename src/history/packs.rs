//! Reads archived items back. Each frame is unpacked once, however many items it holds.
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{
    Checksum,
    catalogue::Catalogue,
    frames::damaged,
    item::{Frame, Item, Part, PartRole},
};
use crate::{
    openclaw::store::files,
    support::{
        bytes::Bytes,
        error::{At, Result},
        spool::Spool,
    },
};

/// 128 MB: the most that `zstd -d` and `tar` accept without a flag.
pub const MAX_WINDOW_LOG: u32 = 27;
/// Shared out among the cores, for parts that are read one at a time.
const MEMORY_BYTES: u64 = 32 << 20;

/// Calls `visit` with the checked content of each part of each item. The results are in the items' order.
pub fn read_each<T: Send>(
    catalogue: &Catalogue,
    items: &[&Item],
    visit: impl Fn(usize, Vec<Bytes>) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let mut order: Vec<_> = (0..items.len()).collect();
    order.sort_by_key(|&at| {
        (
            &items[at].frame,
            items[at].parts.first().map(|part| part.offset),
        )
    });
    let same_frame =
        |a: &usize, b: &usize| items[*a].frame.is_some() && items[*a].frame == items[*b].frame;
    let read_group = |group| read_frame(catalogue, items, group, &visit);
    // A large frame may need the largest window, and only one of those fits in memory.
    let is_large = |group: &&[usize]| {
        group
            .iter()
            .flat_map(|&at| &items[at].parts)
            .any(|part| part.offset + part.content.bytes > 16 << 20)
    };
    let (large, small): (Vec<_>, Vec<_>) = order.chunk_by(same_frame).partition(is_large);
    let mut results: Vec<_> = small.into_par_iter().flat_map_iter(read_group).collect();
    results.extend(large.into_iter().flat_map(read_group));
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

fn read_frame<T>(
    catalogue: &Catalogue,
    items: &[&Item],
    group: &[usize],
    visit: impl Fn(usize, Vec<Bytes>) -> Result<T>,
) -> Vec<(usize, Result<T>)> {
    let mut stream = None;
    let mut results = Vec::new();
    for &at in group {
        let parts: Result<_> = items[at]
            .parts
            .iter()
            .map(|part| read_part(catalogue, items[at], part, &mut stream, 0))
            .collect();
        results.push((at, parts.and_then(|parts| visit(at, parts))));
    }
    results
}

/// Up to `in_memory` bytes are unpacked straight into memory, and more into a spool.
fn read_part(
    catalogue: &Catalogue,
    item: &Item,
    part: &Part,
    stream: &mut Option<Stream>,
    in_memory: u64,
) -> Result<Bytes> {
    let path = catalogue.file(
        part.plain
            .as_ref()
            .or(item.frame.as_ref().map(|frame| &frame.pack))
            .map_or("", String::as_str),
    )?;
    let content = match &item.frame {
        None => files::read(&path)?.transcript,
        Some(frame) => {
            let mut open = stream
                .take()
                .filter(|open| open.position <= part.offset)
                .map_or_else(|| Stream::open(&path, frame), Ok)?;
            let content = match open.take(part, in_memory) {
                Err(error) if error.raw_os_error().is_none() => return Err(damaged(&path, &error)),
                content => content.at(&path, "unpack it")?,
            };
            *stream = Some(open);
            content
        }
    };
    if Checksum::of(&content) == part.content {
        Ok(content)
    } else {
        Err(damaged(&path, &"its content is not what was archived"))
    }
}

/// Reads single parts. Those of one frame, in their order, unpack it only once.
#[derive(Default)]
pub struct PackReader {
    frame: Option<(PathBuf, Frame)>,
    stream: Option<Stream>,
}

impl PackReader {
    pub fn read(&mut self, catalogue: &Catalogue, item: &Item, part: &Part) -> Result<Bytes> {
        let frame = item
            .frame
            .clone()
            .map(|frame| (catalogue.folder.clone(), frame));
        if frame != self.frame {
            self.stream = None;
            self.frame = frame;
        }
        let in_memory = MEMORY_BYTES / rayon::current_num_threads().max(2) as u64;
        read_part(catalogue, item, part, &mut self.stream, in_memory)
    }
}

/// Looks at the start of an item's main part, unchecked. `None` where it cannot be read.
pub fn peek<T>(
    catalogue: &Catalogue,
    item: &Item,
    look: impl FnOnce(&mut dyn Read) -> T,
) -> Option<T> {
    // Any frame may need the largest window.
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let part = item.part(PartRole::Main)?;
    let Some(frame) = &item.frame else {
        return Some(look(
            &mut File::open(catalogue.file(part.plain.as_ref()?).ok()?).ok()?,
        ));
    };
    let _alone = ONE_AT_A_TIME.lock();
    let mut stream = Stream::open(&catalogue.file(&frame.pack).ok()?, frame).ok()?;
    io::copy(
        &mut (&mut stream.decoder).take(part.offset),
        &mut io::sink(),
    )
    .ok()?;
    Some(look(&mut stream.decoder.take(part.content.bytes)))
}

/// The names of the files in a frame, as far as it can be read.
pub fn member_names(frame: &[u8]) -> Vec<String> {
    let Ok(mut tar) = zstd::Decoder::new(frame).map(tar::Archive::new) else {
        return Vec::new();
    };
    let members = tar
        .entries()
        .into_iter()
        .flatten()
        .map_while(io::Result::ok);
    members
        .map(|member| String::from_utf8_lossy(&member.path_bytes()).into())
        .collect()
}

struct Stream {
    decoder: zstd::Decoder<'static, io::BufReader<io::Take<File>>>,
    position: u64,
}

impl Stream {
    fn open(pack: &Path, frame: &Frame) -> Result<Self> {
        let mut file = File::open(pack).at(pack, "read the archive")?;
        let decoder = file
            .seek(SeekFrom::Start(frame.offset))
            .and_then(|_| zstd::Decoder::new(file.take(frame.bytes)));
        Ok(Self {
            decoder: decoder.at(pack, "read the archive")?,
            position: 0,
        })
    }

    fn take(&mut self, part: &Part, in_memory: u64) -> io::Result<Bytes> {
        io::copy(
            &mut (&mut self.decoder).take(part.offset - self.position),
            &mut io::sink(),
        )?;
        self.position = part.offset.saturating_add(part.content.bytes);
        if part.content.bytes <= in_memory {
            let mut content = vec![0; part.content.bytes as usize];
            self.decoder.read_exact(&mut content)?;
            return Ok(Bytes::Owned(content));
        }
        let mut content = io::BufReader::with_capacity(
            part.content.bytes.min(1 << 17) as usize,
            (&mut self.decoder).take(part.content.bytes),
        );
        Spool::filled(|spool| io::copy(&mut content, spool).map(drop))
    }
}

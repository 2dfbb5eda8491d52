//! Writes packs: tar files with one zstd frame for each family of files, so that
//! copies cost little, any one unpacks alone, and damage to one frame spoils no other.
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use foldhash::HashSet;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::gather::{Gathered, gather};
use crate::{
    apply::{
        disk::{self, Staged, Writing},
        files::parking::BOOKKEEPING_BYTES,
        names::FreeNames,
        run::Run,
    },
    history::{
        Checksumming, frames,
        item::{Frame, Part},
        packs,
    },
    openclaw::{inventory::Inventory, store::Attributes},
    plan::archive::{Candidate, What},
    support::{
        bytes::Bytes,
        error::{At, MAKE_ROOM, Problem, Result},
        paths::name_of,
        text,
    },
};

/// Up to this size a family is compressed in memory, into the pack that all small ones share.
const SMALL_FAMILY: u64 = 400_000;
/// From this window on, one family is packed at a time, to bound memory.
const LARGE_WINDOW_LOG: u32 = 25;
const FAMILIES_AT_ONCE: usize = 1024;
const TAR_BLOCK: usize = 512;
pub const TAR_END: [u8; 2 * TAR_BLOCK] = [0; 2 * TAR_BLOCK];

pub type Slot<'a> = Result<Option<Gathered<'a>>>;

/// A batch, packed but not yet named or listed.
#[derive(Default)]
pub struct PackedBatch<'a> {
    /// One for each candidate.
    pub slots: Vec<Slot<'a>>,
    pub files: Vec<Staged>,
    /// Ledger lines; for the whole batch, packed.
    pub usage: Vec<u8>,
}

struct Packer<'p> {
    run: &'p Run,
    folder: &'p Path,
    inventory: &'p Inventory,
    bar: &'p ProgressBar,
    /// The pack of the small families, once there is one, and its length.
    shared: Mutex<Option<(PathBuf, Writing, u64)>>,
    plain_names: FreeNames,
}

pub fn all<'a>(
    run: &Run,
    inventory: &Inventory,
    folder: &Path,
    batch: &[&Candidate<'a>],
    compress: bool,
    bar: &ProgressBar,
) -> Result<PackedBatch<'a>> {
    let packer = Packer {
        run,
        folder,
        inventory,
        bar,
        shared: Mutex::default(),
        plain_names: FreeNames::default(),
    };
    let families: Vec<_> = batch.chunk_by(|a, b| a.family() == b.family()).collect();
    let needs_much_memory = |family: &[&Candidate]| window_log(family) >= LARGE_WINDOW_LOG;
    let mut whole = PackedBatch {
        slots: Vec::with_capacity(batch.len()),
        ..PackedBatch::default()
    };
    for some in families
        .chunk_by(|a, b| !needs_much_memory(a) && !needs_much_memory(b))
        .flat_map(|some| some.chunks(FAMILIES_AT_ONCE))
    {
        let mut usage = Vec::new();
        for mut packed in some
            .par_iter()
            .map(|family| packer.family(family, compress))
            .collect::<Vec<_>>()
        {
            whole.slots.append(&mut packed.slots);
            whole.files.append(&mut packed.files);
            usage.append(&mut packed.usage);
        }
        whole
            .usage
            .append(&mut frames::packed(&usage).at(folder, "pack the usage")?);
    }
    if let Some((path, mut file, _)) = packer.shared.into_inner() {
        frames::verified_frame(&TAR_END)
            .and_then(|end| file.write_all(&end))
            .at(&path, "write the archive")?;
        whole
            .files
            .push(file.finish(&path, Attributes::private(run.state.owner))?);
    }
    Ok(whole)
}

/// A window of several files, since zstd finds long matches poorly in a tight one. A lone file needs none.
fn window_log(family: &[&Candidate]) -> u32 {
    let mut sizes = Vec::new();
    for candidate in family {
        match candidate.what {
            What::Session(session) => {
                let copies = session
                    .side_files
                    .iter()
                    .filter(|file| file.kind.holds_conversation());
                sizes.extend(copies.map(|file| file.bytes).chain([session.bytes]));
            }
            _ => sizes.push(candidate.bytes()),
        }
    }
    let largest = sizes.iter().max().unwrap_or(&0);
    if sizes.len() < 2 {
        0
    } else {
        (largest * 8)
            .next_power_of_two()
            .ilog2()
            .clamp(23, packs::MAX_WINDOW_LOG)
    }
}

fn encoder(
    file: Writing,
    window_log: u32,
) -> io::Result<Checksumming<zstd::Encoder<'static, Writing>>> {
    let mut encoder = zstd::Encoder::new(file, frames::LEVEL)?;
    encoder.include_checksum(true)?;
    if window_log > 0 {
        encoder.window_log(window_log)?;
        encoder.long_distance_matching(true)?;
    }
    Ok(Checksumming::new(encoder))
}

fn room_needed(family: &[&Candidate], compress: bool) -> Option<String> {
    let sizes = family.iter().map(|candidate| candidate.bytes());
    let (bytes, advice) = if compress {
        (sizes.max()? / 3, MAKE_ROOM)
    } else {
        (sizes.sum(), "free some room, or leave out --no-compress")
    };
    let index = family[0].store.index_bytes();
    Some(format!(
        "it needs about {}; {advice}",
        text::size(bytes + index + BOOKKEEPING_BYTES)
    ))
}

impl Packer<'_> {
    fn family<'a>(&self, family: &[&Candidate<'a>], compress: bool) -> PackedBatch<'a> {
        let mut packed = PackedBatch::default();
        let is_small = family
            .iter()
            .map(|candidate| candidate.bytes())
            .sum::<u64>()
            <= SMALL_FAMILY;
        let written = self.run.unless_dry(|| match (compress, is_small) {
            (false, _) => self.plain(family, &mut packed),
            (true, true) => self.small(family, &mut packed),
            (true, false) => self.large(family, &mut packed),
        });
        let written = written
            .transpose()
            .unwrap_or_else(|| self.each(family, &mut packed, |_, _| Ok(())));
        if let Err(problem) = written {
            let problem = problem.with_room_needed(|| room_needed(family, compress));
            packed = PackedBatch::default();
            packed
                .slots
                .resize_with(family.len(), || Err(problem.clone()));
        }
        packed
    }

    /// Gathers each member and hands its parts to `store`. A member that cannot be read fails alone.
    fn each<'a>(
        &self,
        family: &[&Candidate<'a>],
        packed: &mut PackedBatch<'a>,
        mut store: impl FnMut(&mut Part, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut counted = HashSet::default();
        for candidate in family {
            self.bar.inc(candidate.bytes());
            let (mut gathered, contents) = match gather(self.run, self.inventory, candidate) {
                Ok(Some(found)) => found,
                other => {
                    packed.slots.push(other.map(|_| None));
                    continue;
                }
            };
            for (part, content) in gathered.item.parts.iter_mut().zip(&contents.parts) {
                store(part, content)?;
            }
            if let Err(problem) = contents
                .parts
                .iter()
                .try_for_each(|part| part.ensure_whole(candidate.path()))
            {
                packed.slots.push(Err(problem));
                continue;
            }
            packed.slots.push(Ok(Some(gathered)));
            let may_repeat = family.len() > 1 || contents.usage.len() > 1;
            for mut page in contents.usage {
                page.rows
                    .retain(|row| !may_repeat || counted.insert((row.0, row.6)));
                page.push_to(&mut packed.usage);
            }
        }
        Ok(())
    }

    fn small<'a>(&self, family: &[&Candidate<'a>], packed: &mut PackedBatch<'a>) -> Result<()> {
        let mut tar = Vec::new();
        self.each(family, packed, |part, content| {
            append_member(&mut tar, |tar| tar.len() as u64, part, content)
                .at(self.folder, "write the archive")
        })?;
        if tar.is_empty() {
            return Ok(());
        }
        let frame = frames::verified_frame(&tar).at(self.folder, "write the archive")?;
        let mut shared = self.shared.lock();
        let (path, file, length) = match &mut *shared {
            Some(open) => open,
            None => shared.insert((self.pack_path(), self.create()?, 0)),
        };
        if let Err(error) = file.write_all(&frame) {
            // The frames before it stay good.
            file.cut_to(*length).at(&path, "write the archive")?;
            return Err(error).at(path, "write the archive");
        }
        packed.place(&Frame {
            pack: name_of(path).to_owned(),
            offset: *length,
            bytes: frame.len() as u64,
        });
        *length += frame.len() as u64;
        Ok(())
    }

    fn large<'a>(&self, family: &[&Candidate<'a>], packed: &mut PackedBatch<'a>) -> Result<()> {
        let path = self.pack_path();
        let mut tar = encoder(self.create()?, window_log(family)).at(&path, "write the archive")?;
        self.each(family, packed, |part, content| {
            append_member(&mut tar, |tar| tar.bytes(), part, content).at(&path, "write the archive")
        })?;
        if tar.bytes() == 0 {
            return Ok(());
        }
        tar.write_all(&TAR_END).at(&path, "write the archive")?;
        let written = tar.digest();
        let staged = tar
            .into_inner()
            .finish()
            .at(&path, "write the archive")?
            .finish(&path, Attributes::private(self.run.state.owner))?;

        let mut read_back = Checksumming::new(io::sink());
        let file = Bytes::read(staged.temporary_path()).at(&path, "read the archive back")?;
        zstd::stream::copy_decode(&*file, &mut read_back).at(&path, "read the archive back")?;
        let bytes = file.len() as u64;
        if read_back.digest() != written {
            return Err(
                Problem::new(&path, "the archive did not read back as it was written")
                    .hint("check that disk"),
            );
        }
        packed.place(&Frame {
            pack: name_of(&path).to_owned(),
            offset: 0,
            bytes,
        });
        packed.files.push(staged);
        Ok(())
    }

    fn plain<'a>(&self, family: &[&Candidate<'a>], packed: &mut PackedBatch<'a>) -> Result<()> {
        let mut files = Vec::new();
        self.each(family, packed, |part, content| {
            disk::ensure_folder(self.folder)?;
            let name = self.plain_names.take(self.folder, name_of(&part.path));
            let attributes = Attributes {
                modified: part.attributes.and_then(|kept| kept.modified),
                ..Attributes::private(self.run.state.owner)
            };
            files.push(Staged::holding(
                content,
                &self.folder.join(&name),
                attributes,
            )?);
            part.plain = Some(name);
            Ok(())
        })?;
        packed.files = files;
        Ok(())
    }

    fn create(&self) -> Result<Writing> {
        disk::ensure_folder(self.folder)?;
        Writing::new_in(self.folder)
    }

    fn pack_path(&self) -> PathBuf {
        self.folder.join(format!(
            "{}.{}.tar.zst",
            self.run.id,
            self.run.next_number()
        ))
    }
}

impl PackedBatch<'_> {
    fn place(&mut self, frame: &Frame) {
        self.slots
            .iter_mut()
            .flatten()
            .flatten()
            .for_each(|gathered| gathered.item.frame = Some(frame.clone()));
    }
}

pub fn append_member<W: Write>(
    tar: &mut W,
    position: impl Fn(&W) -> u64,
    part: &mut Part,
    content: &[u8],
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    let modified = part
        .attributes
        .and_then(|kept| kept.modified)
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    header.set_size(content.len() as u64);
    header.set_mode(part.attributes.map_or(0o600, |kept| kept.mode));
    header.set_uid(part.attributes.map_or(0, |kept| kept.uid.into()));
    header.set_gid(part.attributes.map_or(0, |kept| kept.gid.into()));
    header.set_mtime(modified.unwrap_or_default().as_secs());
    // Given no data, the builder writes just the header, in as many blocks as the name needs.
    let mut heading = tar::Builder::new(Vec::with_capacity(3 * TAR_BLOCK));
    heading.append_data(&mut header, name_of(&part.path), io::empty())?;
    tar.write_all(heading.get_ref())?;
    part.offset = position(tar);
    tar.write_all(content)?;
    tar.write_all(&TAR_END[..content.len().next_multiple_of(TAR_BLOCK) - content.len()])
}

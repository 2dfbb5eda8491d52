//! Takes a session out of the archives. A pack that others share is written anew without it.
//!
//! In order: write the new packs, list the other items in them, delete the old packs, unlist the session.
//! So at every step the other items open, and a copy that is left is still listed.
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::Path,
};

use foldhash::{HashMap, HashSet};

use super::{Forgetting, Removed};
use crate::{
    apply::{
        archive::pack::{TAR_END, append_member},
        catalogue,
        disk::{self, Writing},
    },
    history::{
        Checksum, Checksumming,
        catalogue::Catalogue,
        frames,
        item::{Frame, Item, Part, PartRole},
        packs,
    },
    openclaw::store::{Attributes, FileKind, INDEX_NAME, family_of},
    search::copies::Place,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::{name_of, paths_in},
    },
};

/// Of 32 MB, since the old frame's window is in memory too.
const WINDOW_LOG: u32 = 25;

/// An archive folder, as it will be.
struct Sorted {
    kept: Vec<Item>,
    gone: Vec<Item>,
    /// Frames that hold something of the session, by pack and offset.
    spoiled: BTreeMap<String, BTreeMap<u64, u64>>,
    plain: BTreeSet<String>,
}

/// Its folder, run and number. What another program archived has only its file's name.
type ItemName<'a> = (&'a Path, &'a str, usize, Option<&'a str>);

fn name_in<'a>(catalogue: &'a Catalogue, item: &'a Item) -> ItemName<'a> {
    (
        &catalogue.folder,
        &item.run,
        item.number,
        item.file_names().next(),
    )
}

impl Forgetting<'_> {
    pub(super) fn remove_from_archives(&mut self) {
        let mut keys = HashMap::default();
        for conversation in self.conversations {
            for place in conversation.places() {
                if let Place::Archived(catalogue, item) = place {
                    keys.insert(name_in(catalogue, item), &conversation.keys);
                }
            }
        }
        for catalogue in &self.stored.catalogues {
            // That has been reported. Which frames its lost items need is unknown.
            if catalogue.damage.is_some() {
                continue;
            }
            let removed = self
                .sort(catalogue, &keys)
                .and_then(|sorted| self.remove_from(catalogue, sorted));
            if let Err(problem) = removed {
                self.fail(problem);
            }
        }
    }

    fn sort(
        &self,
        catalogue: &Catalogue,
        keys: &HashMap<ItemName, &Vec<String>>,
    ) -> Result<Sorted> {
        let families: HashSet<_> = self.places().filter_map(Place::family).collect();
        // Up to 2026.4 the sessions of a chat write to one trace.
        let is_shared_trace = |part: &Part| {
            let name = name_of(&part.path);
            part.role == PartRole::Side
                && FileKind::of(name, INDEX_NAME) == Some(FileKind::Trace)
                && families.contains(family_of(name))
        };
        let mut sorted = Sorted {
            kept: Vec::new(),
            gone: Vec::new(),
            spoiled: BTreeMap::new(),
            plain: BTreeSet::new(),
        };
        for listed in &catalogue.items {
            let mut item = listed.clone();
            let keys = keys.get(&name_in(catalogue, listed));
            let is_of_its_agent = self.conversations.iter().any(|one| one.agent == item.agent);
            let goes = |part: &Part| keys.is_some() || (is_of_its_agent && is_shared_trace(part));
            if let Some(frame) = item.frame.as_ref().filter(|_| item.parts.iter().any(goes)) {
                sorted.spoil(&frame.pack, frame.offset, frame.bytes);
            }
            sorted.plain.extend(
                item.parts
                    .iter()
                    .filter(|part| goes(part))
                    .filter_map(|part| part.plain.clone()),
            );
            if let Some(keys) = keys {
                // Should the run be cut short, the chat's key still finds it.
                item.keys.clone_from(keys);
                item.opening.clear();
                sorted.gone.push(item);
            } else {
                item.parts.retain(|part| !goes(part));
                sorted.kept.push(item);
            }
        }
        self.find_unlisted(catalogue, &mut sorted)?;
        Ok(sorted)
    }

    /// A purge, a killed run or a session that turned out busy leaves a frame that no item names.
    fn find_unlisted(&self, catalogue: &Catalogue, sorted: &mut Sorted) -> Result<()> {
        let listed: BTreeSet<_> = catalogue
            .items
            .iter()
            .filter_map(|item| item.frame.as_ref())
            .collect();
        let of_this_agent = |agent: &str| {
            catalogue.folder.iter().any(|part| part == agent)
                || catalogue.items.iter().any(|item| item.agent == agent)
        };
        let ids = self
            .conversations
            .iter()
            .filter(|one| of_this_agent(one.agent))
            .map(|one| one.id.as_str());
        let ids: HashSet<_> = ids.collect();
        for path in paths_in(&catalogue.folder).filter(|path| name_of(path).ends_with(".tar.zst")) {
            let pack = Bytes::read(&path).at(&path, "read the archive")?;
            for frame in frames_of(name_of(&path), &pack, catalogue) {
                if listed.contains(&frame) {
                    continue;
                }
                let names = packs::member_names(bytes_of(&frame, &pack));
                if names
                    .iter()
                    .any(|name| ids.contains(family_of(name.trim_end_matches(".trace-rows.json"))))
                {
                    sorted.spoil(&frame.pack, frame.offset, frame.bytes);
                }
            }
        }
        Ok(())
    }

    fn remove_from(&mut self, listed: &Catalogue, sorted: Sorted) -> Result<()> {
        let Sorted {
            mut kept,
            gone,
            spoiled,
            plain,
        } = sorted;
        if gone.is_empty() && spoiled.is_empty() && plain.is_empty() {
            return Ok(());
        }
        let mut removed = Vec::new();
        for (name, frames) in &spoiled {
            removed.push(Removed::new(
                "archive",
                &listed.file(name)?,
                frames.values().sum(),
            ));
        }
        for name in &plain {
            let path = listed.file(name)?;
            removed.push(Removed::new(
                "archive",
                &path,
                path.metadata().map_or(0, |file| file.len()),
            ));
        }
        self.write(|| {
            for (name, frames) in &spoiled {
                self.repack(listed, name, frames, &mut kept)?;
            }
            let kept_count = kept.len();
            kept.extend(gone);
            let mut catalogue = Catalogue {
                folder: listed.folder.clone(),
                items: kept,
                is_foreign: listed.is_foreign,
                damage: None,
            };
            // Another program's list of its own files stays as it is.
            let is_ours = catalogue.items.iter().any(|item| !item.run.is_empty());
            if is_ours {
                catalogue::save(self.run, &mut catalogue)?;
            }
            removed.iter().try_for_each(|old| disk::remove(&old.path))?;
            disk::sync(&listed.folder)?;
            catalogue.items.truncate(kept_count);
            if is_ours {
                catalogue::save(self.run, &mut catalogue)
            } else {
                Ok(())
            }
        })?;
        self.done.removed.extend(removed);
        Ok(())
    }

    /// Writes what a pack holds of other sessions into a new one, and points their items to it.
    fn repack(
        &self,
        catalogue: &Catalogue,
        name: &str,
        spoiled: &BTreeMap<u64, u64>,
        kept: &mut [Item],
    ) -> Result<()> {
        let mut by_offset = BTreeMap::<u64, Vec<&mut Item>>::new();
        for item in kept {
            if let Some(frame) = item.frame.as_ref().filter(|frame| frame.pack == name) {
                by_offset.entry(frame.offset).or_default().push(item);
            }
        }
        let old_path = catalogue.file(name)?;
        if !old_path.exists() {
            return Ok(());
        }
        let old = Bytes::read(&old_path).at(&old_path, "read the archive")?;
        let mut frames = frames_of(name, &old, catalogue);
        frames.retain(|frame| match by_offset.get(&frame.offset) {
            Some(_) => true,
            None => !spoiled.contains_key(&frame.offset) && !is_end(bytes_of(frame, &old)),
        });
        if by_offset.keys().any(|offset| {
            frames
                .binary_search_by_key(offset, |frame| frame.offset)
                .is_err()
        }) {
            return Err(frames::damaged(&old_path, &"it is not as its list says"));
        }
        if frames.is_empty() {
            return Ok(());
        }
        let path = catalogue.file(&format!(
            "{}.{}.tar.zst",
            self.run.id,
            self.run.next_number()
        ))?;
        let mut out = Checksumming::new(Writing::new_in(&catalogue.folder)?);
        for frame in frames {
            let offset = out.bytes();
            let mut items = by_offset.remove(&frame.offset).unwrap_or_default();
            if spoiled.contains_key(&frame.offset) {
                write_frame(catalogue, &mut items, &mut out, &path)?;
            } else {
                out.write_all(bytes_of(&frame, &old))
                    .at(&path, "write the archive")?;
            }
            for item in items {
                item.frame = Some(Frame {
                    pack: name_of(&path).to_owned(),
                    offset,
                    bytes: out.bytes() - offset,
                });
            }
        }
        frames::verified_frame(&TAR_END)
            .and_then(|end| out.write_all(&end))
            .at(&path, "write the archive")?;
        old.ensure_whole(&old_path)?;
        let written = out.digest();
        let staged = out
            .into_inner()
            .finish(&path, Attributes::private(self.run.state.owner))?;
        staged.sync()?;
        if Checksum::of(&Bytes::read(staged.temporary_path()).at(&path, "read the archive back")?)
            != written
        {
            return Err(
                Problem::new(&path, "the archive did not read back as it was written")
                    .hint("check that disk"),
            );
        }
        staged.create()?;
        disk::sync(&catalogue.folder)
    }
}

impl Sorted {
    fn spoil(&mut self, pack: &str, offset: u64, bytes: u64) {
        self.spoiled
            .entry(pack.to_owned())
            .or_default()
            .insert(offset, bytes);
    }
}

/// One frame with the parts of these items.
fn write_frame(
    catalogue: &Catalogue,
    items: &mut [&mut Item],
    out: &mut impl Write,
    path: &Path,
) -> Result<()> {
    let mut tar = Checksumming::new(encoder(out).at(path, "write the archive")?);
    let mut reader = packs::PackReader::default();
    for item in items {
        let old = item.clone();
        for (part, old_part) in item.parts.iter_mut().zip(&old.parts) {
            let content = reader.read(catalogue, &old, old_part)?;
            append_member(&mut tar, Checksumming::bytes, part, &content)
                .at(path, "write the archive")?;
        }
    }
    tar.into_inner()
        .finish()
        .map(drop)
        .at(path, "write the archive")
}

fn encoder<W: Write>(out: W) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(out, frames::LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.long_distance_matching(true)?;
    Ok(encoder)
}

/// All that a pack holds, listed or not. What is damaged counts as one frame, up to the next that is listed.
fn frames_of(name: &str, pack: &[u8], catalogue: &Catalogue) -> Vec<Frame> {
    let listed = catalogue
        .items
        .iter()
        .filter_map(|item| item.frame.as_ref());
    let mut starts: BTreeSet<_> = listed
        .filter(|frame| frame.pack == name)
        .map(|frame| frame.offset as usize)
        .collect();
    starts.insert(pack.len());
    let mut frames = Vec::new();
    let mut offset = 0;
    while let Some(&next) = starts
        .range(offset + 1..)
        .next()
        .filter(|&&next| next <= pack.len())
    {
        let bytes = zstd::zstd_safe::find_frame_compressed_size(&pack[offset..next])
            .unwrap_or(next - offset);
        frames.push(Frame {
            pack: name.to_owned(),
            offset: offset as u64,
            bytes: bytes as u64,
        });
        offset += bytes;
    }
    frames
}

fn bytes_of<'p>(frame: &Frame, pack: &'p [u8]) -> &'p [u8] {
    &pack[frame.offset as usize..][..frame.bytes as usize]
}

fn is_end(frame: &[u8]) -> bool {
    zstd::bulk::decompress(frame, TAR_END.len()).is_ok_and(|content| content == TAR_END)
}

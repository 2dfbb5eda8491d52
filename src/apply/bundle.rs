//! Writes bundles. The new one is synced and read back before anything that it replaces is removed.
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use foldhash::HashSet;

use super::{
    archive::pack::TAR_END,
    backup::temp_prefix,
    disk::{self, Writing},
    run::Run,
    state_lock,
};
use crate::{
    history::{
        Checksumming,
        bundle::{Bundle, ENDING, MAX_MEMBER_BYTES, Member},
        started_at,
    },
    openclaw::store::{Attributes, files::Stamp},
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::folder_of,
    },
};

/// Unpacked. It bounds the time that it takes to reach a member, and what one damaged file can cost.
const FULL_BYTES: u64 = 500_000_000;
/// It only works on what is new in a member, so a thorough level costs little.
const LEVEL: i32 = 9;

/// A file that is to go into a bundle.
pub struct Loose<'a> {
    pub path: PathBuf,
    pub member: Member,
    pub read: Box<dyn Fn() -> Result<Bytes> + 'a>,
}

/// A folder of bundles.
pub struct Bundles<'a> {
    pub run: &'a Run,
    pub folder: PathBuf,
    /// On the same disk, and cleared of a killed run's files.
    pub scratch: PathBuf,
}

#[derive(Default, serde::Serialize)]
pub struct Packed {
    pub files: usize,
    /// With the bundles that were added to.
    pub bytes_before: u64,
    pub bytes_after: u64,
}

impl<'a> Bundles<'a> {
    pub fn of_backups(run: &'a Run, folder: PathBuf) -> Self {
        Self {
            run,
            scratch: folder_of(folder_of(&folder)).to_owned(),
            folder,
        }
    }

    /// Takes out the members that `goes` picks, by their run and content. Returns their share of the file's size, if there are any.
    pub fn remove_members(
        &self,
        bundle: &Bundle,
        goes: impl Fn(&str, &[u8]) -> bool,
    ) -> Result<Option<u64>> {
        let mut going = HashSet::default();
        let (mut bytes_going, mut bytes_staying) = (0, 0);
        let read = bundle.each(|member, content| {
            if goes(member.run(), content) {
                going.insert(member.name.clone());
                bytes_going += u128::from(member.bytes + 1);
            } else {
                bytes_staying += u128::from(member.bytes + 1);
            }
        });
        let size = size_of(&bundle.path);
        // Damage must not keep what is to go from going.
        let all_go = bytes_staying == 0
            && (read.is_ok()
                || [&bundle.first, &bundle.last]
                    .iter()
                    .all(|run| goes(run, &[])));
        if all_go {
            return self
                .run
                .unless_dry(|| self.remove(bundle))
                .map(|_| Some(size));
        }
        read?;
        if going.is_empty() {
            return Ok(None);
        }
        self.run.unless_dry(|| {
            self.rewrite(bundle, |member, content| {
                Some(content).filter(|_| !going.contains(&member.name))
            })
        })?;
        Ok(Some(
            (u128::from(size) * bytes_going / (bytes_going + bytes_staying)) as u64,
        ))
    }
    /// `loose` is oldest first. A file that cannot be read stays where it is, and is noted in `errors`.
    pub fn add(
        &self,
        loose: Vec<Loose>,
        packed: &mut Packed,
        errors: &mut Vec<Problem>,
    ) -> Result<()> {
        let bundles = self.without_repeats()?;
        let last = bundles.last().map_or("", |bundle| &bundle.last);
        let (late, mut loose): (Vec<_>, Vec<_>) = loose
            .into_iter()
            .partition(|file| file.member.run() <= last);
        for bundle in bundles
            .iter()
            .filter(|bundle| late.iter().any(|file| bundle.spans(file.member.run())))
        {
            remove_those_in(bundle, &late)?;
        }
        loose.retain(|file| file.member.bytes <= MAX_MEMBER_BYTES);
        let mut open = bundles.last().filter(|_| !loose.is_empty());
        let mut held = open.map_or(Ok(Vec::new()), members_of)?;
        if held.iter().map(|member| member.bytes).sum::<u64>() >= FULL_BYTES {
            open = None;
            held.clear();
        }
        let mut loose = loose.iter().peekable();
        let largest = held
            .iter()
            .chain(loose.clone().map(|file| &file.member))
            .map(|member| member.bytes)
            .max();
        while loose.peek().is_some() {
            let mut writer = self.writer(largest.unwrap_or_default())?;
            let mut replaced = Vec::new();
            if let Some(bundle) = open.take() {
                writer.copy(bundle, |_, content| Some(content))?;
                replaced.push(&bundle.path);
            }
            let mut added = 0;
            while let Some(file) = loose.next_if(|_| added == 0 || writer.tar.bytes() < FULL_BYTES)
            {
                state_lock::carry_on()?;
                match (file.read)() {
                    Ok(content) => {
                        writer.add(&file.member, &content)?;
                        replaced.push(&file.path);
                        added += 1;
                    }
                    Err(problem) => errors.push(problem),
                }
            }
            if added > 0
                && let Some(path) = writer.finish()?
            {
                packed.files += added;
                packed.bytes_before += replaced.iter().map(|path| size_of(path)).sum::<u64>();
                packed.bytes_after += size_of(&path);
                replaced
                    .into_iter()
                    .try_for_each(|path| disk::remove(path))?;
            }
        }
        Ok(())
    }

    /// Writes a bundle anew, with what `edit` makes of each member. Where no member is left, the bundle goes.
    pub fn rewrite(
        &self,
        bundle: &Bundle,
        edit: impl FnMut(&Member, Bytes) -> Option<Bytes>,
    ) -> Result<()> {
        let largest = members_of(bundle)?.iter().map(|member| member.bytes).max();
        let mut writer = self.writer(largest.unwrap_or_default())?;
        writer.copy(bundle, edit)?;
        if writer.finish()?.as_ref() != Some(&bundle.path) {
            self.remove(bundle)?;
        }
        Ok(())
    }

    fn remove(&self, bundle: &Bundle) -> Result<()> {
        disk::remove(&bundle.path)?;
        disk::sync(&self.folder)?;
        disk::remove_if_empty(&self.folder);
        if folder_of(&self.folder) != self.scratch {
            disk::remove_if_empty(folder_of(&self.folder));
        }
        Ok(())
    }

    /// A killed run leaves the bundle that it was replacing.
    fn without_repeats(&self) -> Result<Vec<Bundle>> {
        let all = Bundle::all_in(&self.folder);
        let is_within = |one: &Bundle, other: &Bundle| {
            one != other && other.spans(&one.first) && other.spans(&one.last)
        };
        let (repeats, kept): (Vec<_>, Vec<_>) = all
            .iter()
            .cloned()
            .partition(|one| all.iter().any(|other| is_within(one, other)));
        if !repeats.is_empty() {
            kept.iter()
                .try_for_each(|bundle| members_of(bundle).map(drop))?;
        }
        repeats
            .iter()
            .try_for_each(|bundle| disk::remove(&bundle.path))?;
        Ok(kept)
    }

    fn writer(&self, largest: u64) -> Result<Writer<'_>> {
        let file = Writing::starting_with(&temp_prefix(&self.run.state), &self.scratch)?;
        Ok(Writer {
            bundles: self,
            tar: Checksumming::new(encoder(file, largest).at(&self.folder, "write a pack")?),
            runs: None,
        })
    }
}

fn encoder(file: Writing, largest: u64) -> io::Result<zstd::Encoder<'static, Writing>> {
    let mut encoder = zstd::Encoder::new(file, LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.window_log((2 * largest).next_power_of_two().ilog2().max(23))?;
    encoder.long_distance_matching(true)?;
    Ok(encoder)
}

fn size_of(path: &Path) -> u64 {
    Stamp::at(path).map_or(0, |stamp| stamp.bytes)
}

fn members_of(bundle: &Bundle) -> Result<Vec<Member>> {
    let mut members = bundle.open()?;
    std::iter::from_fn(|| members.next().transpose()).collect()
}

/// A killed run leaves files that it had already packed.
fn remove_those_in(bundle: &Bundle, files: &[Loose]) -> Result<()> {
    let mut members = bundle.open()?;
    let mut packed = Vec::new();
    while let Some(member) = members.next()? {
        if let Some(file) = files.iter().find(|file| file.member.name == member.name)
            && let Ok(content) = (file.read)()
            && *content == *members.content(&member)?
        {
            packed.push(&file.path);
        }
    }
    packed.into_iter().try_for_each(|path| disk::remove(path))
}

struct Writer<'a> {
    bundles: &'a Bundles<'a>,
    tar: Checksumming<zstd::Encoder<'static, Writing>>,
    /// The first and the last.
    runs: Option<(String, String)>,
}

impl Writer<'_> {
    fn copy(
        &mut self,
        bundle: &Bundle,
        mut edit: impl FnMut(&Member, Bytes) -> Option<Bytes>,
    ) -> Result<()> {
        let mut members = bundle.open()?;
        while let Some(member) = members.next()? {
            if let Some(content) = edit(&member, members.content(&member)?) {
                self.add(&member, &content)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, member: &Member, content: &[u8]) -> Result<()> {
        let run = member.run();
        self.runs
            .get_or_insert_with(|| (run.to_owned(), String::new()))
            .1 = run.to_owned();
        append(&mut self.tar, member, content).at(&self.bundles.folder, "write a pack")
    }

    /// `None` where it has no member.
    fn finish(mut self) -> Result<Option<PathBuf>> {
        let Bundles { run, folder, .. } = self.bundles;
        let Some((first, last)) = self.runs else {
            return Ok(None);
        };
        let path = folder.join(format!("{first}_{last}{ENDING}"));
        self.tar.write_all(&TAR_END).at(&path, "write it")?;
        let written = self.tar.digest();
        let file = self.tar.into_inner().finish().at(&path, "write it")?;
        let staged = file.finish(&path, Attributes::private(run.state.owner))?;
        staged.sync()?;
        let mut read_back = Checksumming::new(io::sink());
        let stored = Bytes::read(staged.temporary_path()).at(&path, "read it back")?;
        zstd::stream::copy_decode(&*stored, &mut read_back).at(&path, "read it back")?;
        if read_back.digest() != written {
            return Err(
                Problem::new(&path, "it did not read back as it was written")
                    .hint("check that disk"),
            );
        }
        disk::ensure_folder(folder)?;
        staged.replace()?;
        disk::sync(folder)?;
        Ok(Some(path))
    }
}

fn append(tar: &mut impl Write, member: &Member, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_path(&member.name)?;
    header.set_size(content.len() as u64);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(started_at(member.run()).map_or(0, |time| time.0 as u64 / 1000));
    header.set_cksum();
    let block = header.as_bytes();
    tar.write_all(block)?;
    tar.write_all(content)?;
    tar.write_all(&TAR_END[..content.len().next_multiple_of(block.len()) - content.len()])
}

//! The files that were read or changed in the turns that leave the context.
use crate::{
    support::json::{self, Object},
    transcript::{Branch, Role, block},
};

/// Only so many of the newest replies are looked at, and so many files of each kind are named.
const REPLIES: usize = 300;
const NAMED: usize = 15;
const KEPT: usize = 200;
const LONGEST_PATH: usize = 200;

/// Newest first.
#[derive(Default)]
pub(super) struct Files {
    pub read: Vec<String>,
    pub changed: Vec<String>,
    /// The changed and the read ones that the digest's text names.
    named: [Vec<String>; 2],
}

impl Files {
    /// `details` are those of the compaction in force, and `leaving` is newest first.
    pub fn of(
        details: Option<&str>,
        leaving: impl Iterator<Item = usize>,
        branch: &Branch,
        clean: impl Fn(&str) -> String,
    ) -> Self {
        let mut files = Self::default();
        for position in leaving
            .filter(|&at| branch.record(at).is(Role::Assistant))
            .take(REPLIES)
        {
            branch.transcript.inspect(branch.path[position], |record| {
                for call in block::blocks(&record.object("message")?).iter().rev() {
                    files.note(call, &clean);
                }
                Some(())
            });
        }
        let details = details.and_then(Object::parse);
        for (field, list) in [
            ("readFiles", &mut files.read),
            ("modifiedFiles", &mut files.changed),
        ] {
            let earlier = details
                .as_ref()
                .and_then(|details| json::elements(details.get(field)?));
            for path in earlier
                .into_iter()
                .flatten()
                .filter_map(json::string)
                .take(KEPT)
            {
                add(list, path.into());
            }
        }
        files.read.retain(|path| !files.changed.contains(path));
        files.named = [&files.changed, &files.read].map(|paths| {
            paths
                .iter()
                .filter(|path| path.len() <= LONGEST_PATH)
                .take(NAMED)
                .map(|path| clean(path))
                .collect()
        });
        files
    }

    fn note(&mut self, call: &Object, clean: impl Fn(&str) -> String) -> Option<()> {
        let list = match &*call.string("name")?.to_lowercase() {
            "read" => &mut self.read,
            "write" | "edit" => &mut self.changed,
            _ => return None,
        };
        let arguments = call.object("arguments")?;
        let path = arguments
            .string("path")
            .or_else(|| arguments.string("file_path"))?;
        if path.len() <= LONGEST_PATH {
            add(list, clean(&path));
        }
        Some(())
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let lists = ["Files changed", "Files read"].into_iter().zip(&self.named);
        lists
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(label, paths)| format!("{label}: {}", paths.join(", ")))
    }
}

fn add(list: &mut Vec<String>, path: String) {
    if list.len() < KEPT && !path.is_empty() && !list.contains(&path) {
        list.push(path);
    }
}

//! Hands out file names that nothing in a folder has, or is about to get.
use std::path::Path;

use foldhash::HashSet;
use parking_lot::Mutex;

#[derive(Default)]
pub struct FreeNames(Mutex<HashSet<String>>);

impl FreeNames {
    /// `name`, or else `2.name` and so on. Letter case does not tell two apart, since macOS ignores it.
    pub fn take(&self, folder: &Path, name: &str) -> String {
        let mut taken = self.0.lock();
        let mut names = [name.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{number}.{name}")));
        let is_free = |name: &String| {
            taken.insert(name.to_lowercase()) && folder.join(name).symlink_metadata().is_err()
        };
        names.find(is_free).unwrap_or_default()
    }
}

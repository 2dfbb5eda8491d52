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
        let mut free = name.to_owned();
        let mut number = 1;
        while !taken.insert(free.to_lowercase()) || folder.join(&free).symlink_metadata().is_ok() {
            number += 1;
            free = format!("{number}.{name}");
        }
        free
    }
}

//! Tells whose a file is by its first line, since its name does not always say.
use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use crate::support::{
    json::{self, Scanner},
    paths::name_of,
};

/// A header, or the start of a trace's first event, is far shorter.
const HEAD_BYTES: u64 = 2048;

/// The session id and the key at the start of a transcript or a trace.
#[derive(Default)]
pub struct Head {
    pub id: Option<String>,
    pub(super) key: Option<String>,
}

impl Head {
    /// Nothing where the file cannot be read: reading it in earnest reports that.
    pub fn of_file(path: &Path) -> Self {
        File::open(path).map_or_else(|_| Self::default(), |file| Self::read(path, file))
    }

    pub(super) fn read(path: &Path, stored: impl Read) -> Self {
        if name_of(path).ends_with(".zst") {
            return zstd::Decoder::new(stored).map_or_else(|_| Self::default(), Self::of_text);
        }
        Self::of_text(stored)
    }

    pub fn of_text(text: impl Read) -> Self {
        let mut line = Vec::new();
        let _ = BufReader::new(text.take(HEAD_BYTES)).read_until(b'\n', &mut line);
        let mut head = Self::default();
        let mut is_header = false;
        let line = json::readable(json::without_bom(&line));
        Scanner::new(&line).members(|name, scanner| {
            let value = json::string(scanner.value()?).map(String::from);
            match name {
                "type" => is_header = value.as_deref() == Some("session"),
                "id" => head.id = value,
                "sessionKey" => head.key = value,
                _ => {}
            }
            Some(())
        });
        head.id = head.id.filter(|_| is_header);
        head
    }
}

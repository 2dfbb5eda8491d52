//! Shortens text, with a marker that tells the model how much is gone.
pub const OPEN: &str = "[ocm: ";
const CLOSE: &str = " bytes removed]";

pub fn marker(bytes: usize) -> String {
    format!("{OPEN}{bytes}{CLOSE}")
}

/// `[ocm: 5120 bytes of thinking removed]`
pub fn marker_for(bytes: usize, what: &str) -> String {
    format!("{OPEN}{bytes} bytes of {what} removed]")
}

/// Head and tail in at most `limit` bytes, so that a second pass finds nothing to do.
pub fn head_and_tail(text: &str, limit: usize) -> String {
    shorten(text, limit, |text, whole, room| {
        let head = start_of(text, room * 3 / 5);
        let mut tail = text.len().saturating_sub(room - head.len()).max(head.len());
        while !text.is_char_boundary(tail) {
            tail += 1;
        }
        let tail = &text[tail..];
        format!(
            "{head}\n{}\n{tail}",
            marker(whole - head.len() - tail.len())
        )
    })
}

pub fn one_line(text: &str, limit: usize) -> String {
    shorten(text, limit, |text, whole, room| {
        let head = start_of(text, room).replace(['\n', '\r'], " ");
        format!("{head} {}", marker(whole - head.len()))
    })
}

/// `cut` gets the text, its length before any shortening, and the room beside the marker.
fn shorten(text: &str, limit: usize, cut: fn(&str, usize, usize) -> String) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    // What an earlier, gentler pass removed still counts.
    let earlier = without_marker(text);
    let (text, removed) = earlier
        .as_ref()
        .map_or((text, 0), |(text, bytes)| (text, *bytes));
    let whole = text.len() + removed;
    cut(text, whole, limit.saturating_sub(marker(whole).len() + 2))
}

fn without_marker(text: &str) -> Option<(String, usize)> {
    let at = memchr::memmem::find(text.as_bytes(), OPEN.as_bytes())?;
    let before = text[..at].strip_suffix('\n')?;
    let rest = &text[at + OPEN.len()..];
    let (bytes, after) = rest.split_once(&format!("{CLOSE}\n"))?;
    Some((
        [before, after].concat(),
        bytes.parse::<u32>().ok()? as usize,
    ))
}

fn start_of(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or(0)]
}

//! Shortens text, with a marker that tells the model how much is gone.
const OPEN: &str = "[ocm: ";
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
    shorten(text, limit, |text, room| {
        let head = start_of(text, room * 3 / 5);
        let tail =
            (text.len().saturating_sub(room - head.len())..).find(|&at| text.is_char_boundary(at));
        (
            format!("{head}\n"),
            format!("\n{}", &text[tail.unwrap_or(text.len()).max(head.len())..]),
        )
    })
}

pub fn one_line(text: &str, limit: usize) -> String {
    shorten(text, limit, |text, room| {
        (
            start_of(text, room).replace(['\n', '\r'], " ") + " ",
            String::new(),
        )
    })
}

/// `ends` gives what goes before and after the marker, each with its separator.
fn shorten(text: &str, limit: usize, ends: impl Fn(&str, usize) -> (String, String)) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    // What an earlier, gentler pass removed still counts.
    let earlier = without_marker(text);
    let (text, removed_earlier) = earlier
        .as_ref()
        .map_or((text, 0), |(text, bytes)| (text, *bytes));
    let whole = text.len() + removed_earlier;
    let (before, after) = ends(text, limit.saturating_sub(marker(whole).len() + 2));
    let kept = before.len() - 1 + after.len().saturating_sub(1);
    [before, marker(whole - kept), after].concat()
}

fn without_marker(text: &str) -> Option<(String, usize)> {
    let (before, rest) = text.split_once(&format!("\n{OPEN}"))?;
    let (bytes, after) = rest.split_once(&format!("{CLOSE}\n"))?;
    Some((
        [before, after].concat(),
        bytes.parse::<u32>().ok()? as usize,
    ))
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..(0..=bytes.min(text.len()))
        .rfind(|&at| text.is_char_boundary(at))
        .unwrap_or(0)]
}

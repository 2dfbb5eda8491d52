//! Holds `src/` to the layers in `docs/architecture.md`.
use std::{fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

/// Each imports only those after it.
const LAYERS: [&str; 14] = [
    "commands",
    "report",
    "cli",
    "service",
    "apply",
    "doctor",
    "stats",
    "search",
    "plan",
    "history",
    "openclaw",
    "config",
    "transcript",
    "support",
];

#[test]
fn each_module_imports_only_those_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    // `crate::name`, or a name at the first level of a formatted `use crate::{…}`.
    let import = Regex::new(
        r"crate::\{?([a-z]+)|(?m:^use crate::\{.*, ([a-z]+)::|^    ([a-z]+)(?:::.*[,{]|,)$)",
    )
    .unwrap();
    let mut checked = 0;
    for entry in WalkDir::new(&source).min_depth(2) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|ending| ending != "rs") {
            continue;
        }
        let module = path.strip_prefix(&source).unwrap().iter().next().unwrap();
        let layer = LAYERS
            .iter()
            .position(|layer| *layer == module)
            .unwrap_or_else(|| panic!("{module:?} is no layer"));
        let text = fs::read_to_string(&path).unwrap();
        let imports = text
            .split("use crate::")
            .skip(1)
            .map(|rest| format!("use crate::{}", rest.split(';').next().unwrap()));
        let inline = text
            .lines()
            .filter(|line| line.contains("crate::"))
            .map(str::to_owned);
        for text in imports.chain(inline) {
            for found in import.captures_iter(&text) {
                let name = found.iter().skip(1).flatten().next().unwrap().as_str();
                assert!(
                    !LAYERS[..layer].contains(&name),
                    "{} imports {name}",
                    path.display()
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 300, "only {checked} imports were found");
}

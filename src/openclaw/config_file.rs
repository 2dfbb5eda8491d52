//! Reads `openclaw.json` as OpenClaw does, with its `$include` files and `${VARIABLES}`.
use std::{path::Path, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::secrets::stored_variables;
use crate::{
    config::read_json5,
    support::{
        env::Env,
        error::{Problem, Result},
        paths::{exists, folder_of},
    },
};

/// OpenClaw's own limit, which also ends a circle.
const MOST_LEVELS: usize = 10;
const MOST_FILES: usize = 1000;
/// The other sections hold tokens, which `secrets` fills in only when they are needed.
const FILLED_IN: [&str; 7] = [
    "session", "cron", "agents", "bindings", "memory", "plugins", "logging",
];
/// Without these, `ocm` would look in the wrong place or spare the wrong session.
const NEEDED: [&str; 6] = [
    "/session/store",
    "/session/mainKey",
    "/session/scope",
    "/session/dmScope",
    "/cron/store",
    "/plugins/slots/contextEngine",
];

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$?)\$\{([A-Z_][A-Z0-9_]*)\}").expect("it is valid"));

/// `Null` where there is no config.
pub fn read(path: &Path, root: &Path, env: &Env) -> Result<Value> {
    if !exists(path)? {
        return Ok(Value::Null);
    }
    let mut config = Includes::default().read(path, 0)?;
    let stored = stored_variables(root, &config);
    let look_up = |name: &str| {
        env.var(name)
            .map(str::to_owned)
            .or_else(|| stored.get(name).cloned())
    };
    for pointer in NEEDED {
        let text = config.pointer(pointer).and_then(Value::as_str);
        if let Some(name) = text.and_then(|text| first_unset(text, &look_up)) {
            let key = pointer[1..].replace('/', ".");
            return Err(Problem::new(
                path,
                format!("its {key} needs ${{{name}}}, which is not set here"),
            )
            .hint(format!(
                "set {name} as it is for the gateway, in this shell or in {}",
                root.join(".env").display()
            )));
        }
    }
    for section in FILLED_IN {
        if let Some(section) = config.get_mut(section) {
            fill_in(section, &look_up);
        }
    }
    Ok(config)
}

type LookUp<'a> = &'a dyn Fn(&str) -> Option<String>;

fn first_unset(text: &str, look_up: LookUp) -> Option<String> {
    if !text.contains("${") {
        return None;
    }
    let mut variables = VARIABLE.captures_iter(text);
    let unset = variables.find(|found| found[1].is_empty() && look_up(&found[2]).is_none())?;
    Some(unset[2].to_owned())
}

fn fill_in(value: &mut Value, look_up: LookUp) {
    match value {
        Value::String(text) if text.contains("${") => {
            let filled = VARIABLE.replace_all(text, |found: &Captures| match &found[1] {
                "$" => found[0][1..].to_owned(),
                _ => look_up(&found[2]).unwrap_or_else(|| found[0].to_owned()),
            });
            *text = filled.into_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(item, look_up)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| fill_in(field, look_up)),
        _ => {}
    }
}

#[derive(Default)]
struct Includes {
    files_read: usize,
}

impl Includes {
    fn read(&mut self, path: &Path, level: usize) -> Result<Value> {
        self.files_read += 1;
        if level > MOST_LEVELS || self.files_read > MOST_FILES {
            let message = format!(
                "$include goes in a circle, over {MOST_LEVELS} levels deep or through over {MOST_FILES} files"
            );
            return Err(Problem::new(path, message).hint("correct the config"));
        }
        // An empty file is what a cut-off write leaves, not a config with no settings.
        let value = read_json5(path)?.filter(|value: &Value| level > 0 || value.is_object());
        let mut value = value.ok_or_else(|| {
            Problem::new(path, "cannot use it: it is empty, or no JSON object")
                .hint("put back its copy, such as openclaw.json.bak")
        })?;
        self.resolve(&mut value, path, level)?;
        Ok(value)
    }

    fn resolve(&mut self, value: &mut Value, path: &Path, level: usize) -> Result<()> {
        let fields = match value {
            Value::Array(items) => {
                return items
                    .iter_mut()
                    .try_for_each(|item| self.resolve(item, path, level));
            }
            Value::Object(fields) => fields,
            _ => return Ok(()),
        };
        let included = fields.shift_remove("$include");
        for field in fields.values_mut() {
            self.resolve(field, path, level)?;
        }
        let names = match included {
            None => return Ok(()),
            Some(Value::Array(names)) => names,
            Some(name) => vec![name],
        };
        let mut whole = Value::Null;
        for name in names {
            let file = folder_of(path).join(name.as_str().unwrap_or_default());
            if !file.is_file() {
                return Err(Problem::new(
                    path,
                    format!("it includes {name}, which is no file here"),
                )
                .hint("name it relative to the file that includes it"));
            }
            merge(&mut whole, self.read(&file, level + 1)?);
        }
        if !fields.is_empty() {
            merge(&mut whole, value.take());
        }
        *value = whole;
        Ok(())
    }
}

/// Objects merge, lists join, and otherwise the later value wins.
fn merge(into: &mut Value, later: Value) {
    match (into, later) {
        (Value::Object(fields), Value::Object(more)) => {
            for (name, value) in more {
                merge(fields.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (into, later) => *into = later,
    }
}

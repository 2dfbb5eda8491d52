//! Puts the plugin in OpenClaw, and takes it out. OpenClaw's config is only ever changed by `openclaw` itself.
use std::{
    fs, io,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    apply::disk,
    openclaw::{
        gateway::Gateway,
        plugin::{self, ID, Plugin, SelfTestResult},
        program,
        store::Attributes,
    },
    support::{
        error::{At, Problem, Result},
        mask,
    },
};

/// How long a running gateway gets to load it.
const LOAD_WITHIN: Duration = Duration::from_secs(20);

/// Returns what is left for the user to do, if anything.
pub fn install(plugin: &Plugin) -> Result<Option<String>> {
    let state = &plugin.state;
    ensure_ours(plugin)?;
    let source = state.ocm_dir().join("plugin");
    write_files(plugin, &source)?;
    let folder = source.to_string_lossy();
    let words = [
        "plugins",
        "install",
        &folder,
        "--force",
        "--accept-capabilities",
    ];
    let installed = openclaw(plugin, &words);
    remove_folder(&source)?;
    if !installed? {
        write_files(plugin, &plugin.folder())?;
        return Ok(Some(format!(
            "where the gateway runs, run `openclaw plugins enable {ID} --accept-capabilities`, then restart the gateway"
        )));
    }
    if Gateway::of(state, &plugin.env).holds_state {
        let started = Instant::now();
        while !runs_this_version(plugin) && started.elapsed() < LOAD_WITHIN {
            sleep(Duration::from_millis(100));
        }
    }
    if runs_this_version(plugin) {
        return Ok(None);
    }
    let restart = state.openclaw_command(&["gateway", "restart"]);
    Ok(Some(format!(
        "the gateway loads it when it next starts: `{restart}`"
    )))
}

/// Returns what is left for the user to do, if anything.
pub fn remove(plugin: &Plugin) -> Result<Option<String>> {
    let state = &plugin.state;
    ensure_ours(plugin)?;
    let is_configured = !state.openclaw["plugins"]["entries"][ID].is_null();
    let setting = format!("plugins.entries.{ID}");
    let mut step = None;
    if is_configured {
        // OpenClaw uninstalls only what it has installed itself.
        let has_openclaw = openclaw(plugin, &["plugins", "uninstall", ID, "--force"])
            .or_else(|_| openclaw(plugin, &["config", "unset", &setting]))?;
        if !has_openclaw {
            step = Some(format!(
                "where the gateway runs, run `openclaw config unset {setting}`, then restart the gateway"
            ));
        }
    }
    remove_folder(&plugin.folder())?;
    disk::remove(&SelfTestResult::path(state))?;
    if step.is_none() && plugin.link().is_ok() {
        let restart = state.openclaw_command(&["gateway", "restart"]);
        step = Some(format!(
            "the gateway unloads it when it next starts: `{restart}`"
        ));
    }
    Ok(step)
}

fn runs_this_version(plugin: &Plugin) -> bool {
    plugin
        .announced()
        .is_some_and(|versions| versions.plugin == *plugin::VERSION)
}

/// Another program is called `ocm` too.
fn ensure_ours(plugin: &Plugin) -> Result<()> {
    let folder = plugin.folder();
    if folder.join("openclaw.plugin.json").exists() && !folder.join("mailbox.js").exists() {
        return Err(Problem::new(&folder, "another plugin has the name ocm")
            .hint("it was left as it is; remove it with `openclaw plugins uninstall ocm` if you do not need it"));
    }
    Ok(())
}

fn write_files(plugin: &Plugin, folder: &Path) -> Result<()> {
    let owner = plugin.state.owner;
    disk::ensure_folder(folder)?;
    // The manifest comes last: it makes the folder a plugin.
    let mut files: Vec<_> = plugin::files().collect();
    files.sort_by_key(|(name, _)| name.ends_with(".json"));
    files.iter().try_for_each(|(name, text)| {
        disk::replace(
            &folder.join(name),
            text.as_bytes(),
            Attributes::private(owner),
        )
    })
}

fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(folder, "remove it"),
    }
}

/// `false` where `openclaw` is not on the `PATH`.
fn openclaw(plugin: &Plugin, words: &[&str]) -> Result<bool> {
    let output = match program::openclaw(&plugin.state, &plugin.env)
        .args(words)
        .output()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        output => output.at("", "run openclaw")?,
    };
    if output.status.success() {
        return Ok(true);
    }
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let last_line = printed.lines().rfind(|line| !line.trim().is_empty());
    let message = format!(
        "`openclaw {}` failed ({}): {}",
        words[..2].join(" "),
        output.status,
        mask::masked(last_line.unwrap_or_default().trim())
    );
    let doctor = plugin.state.openclaw_command(&["doctor"]);
    Err(Problem::new("", message).hint(format!("`{doctor}` checks OpenClaw's config")))
}

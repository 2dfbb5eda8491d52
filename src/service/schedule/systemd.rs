//! A systemd user timer, one for each state folder.
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::Serialize;

use super::{as_caller, cron_env::Invocation};
use crate::{
    apply::disk,
    openclaw::owner,
    support::{
        env::Env,
        error::{At, Problem, Result},
        paths::{folder_of, name_of},
        text,
    },
};

#[derive(Debug, Serialize)]
pub struct UnitFile {
    pub path: PathBuf,
    pub text: String,
}

impl UnitFile {
    fn is_in_place(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|text| text == self.text)
    }

    fn write(&self) -> Result<()> {
        let folder = folder_of(&self.path);
        fs::create_dir_all(folder).at(folder, "create the folder")?;
        fs::write(&self.path, &self.text).at(&self.path, "write it")
    }
}

pub struct Timer {
    service: PathBuf,
    pub path: PathBuf,
}

impl Timer {
    pub fn of(root: &Path, env: &Env) -> Self {
        let config = env
            .var("XDG_CONFIG_HOME")
            .map_or_else(|| env.home.join(".config"), PathBuf::from);
        let hash = xxhash_rust::xxh3::xxh3_64(root.as_os_str().as_encoded_bytes()) as u32;
        let path = config.join(format!("systemd/user/ocm-schedule-{hash:08x}.timer"));
        Self {
            service: path.with_extension("service"),
            path,
        }
    }

    pub fn exists(&self) -> bool {
        as_caller(|| Ok(self.path.exists())).unwrap_or(false)
    }

    pub fn units(&self, call: &Invocation) -> Result<[UnitFile; 2]> {
        let program = call.program.to_string_lossy();
        if program.contains(['"', '\'', '\\', '$']) {
            return Err(Problem::new(
                &call.program,
                "systemd runs no program whose path holds a quote, a backslash or a dollar sign",
            )
            .hint("move the program, or use --with cron"));
        }
        let root = call.root.to_string_lossy();
        let arguments =
            call.arguments
                .iter()
                .map(String::as_str)
                .chain(["--state-dir", &root, "--run"]);
        let mut command = word(&program)?;
        for argument in arguments {
            command = command + " " + &word(&argument.replace('$', "$$"))?;
        }
        let mut variables = String::new();
        for (name, value) in &call.variables {
            variables += &format!("Environment={}\n", word(&format!("{name}={value}"))?);
        }
        let description = "Description=ocm: look after OpenClaw's sessions";
        let service = format!(
            "[Unit]\n{description}\n\n[Service]\nType=oneshot\n{variables}ExecStart={command}\n\
             # Exit code 3 means that something was found, not that the run failed.\nSuccessExitStatus=3\n\
             # A gateway that the health check has started must outlive the run.\nKillMode=process\n"
        );
        let timer = format!(
            "[Unit]\n{description}\n\n[Timer]\nOnCalendar=*:0/{}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n",
            call.minutes
        );
        Ok([
            UnitFile {
                path: self.service.clone(),
                text: service,
            },
            UnitFile {
                path: self.path.clone(),
                text: timer,
            },
        ])
    }

    /// Returns whether the units are other than before.
    pub fn install(&self, units: &[UnitFile], dry_run: bool) -> Result<bool> {
        let is_new = !as_caller(|| Ok(units.iter().all(UnitFile::is_in_place)))?;
        if dry_run {
            return Ok(is_new);
        }
        // Nothing is written where there is no systemd to read it.
        systemctl(&["daemon-reload"])?;
        as_caller(|| units.iter().try_for_each(UnitFile::write))?;
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", "--now", name_of(&self.path)])?;
        Ok(is_new)
    }

    /// Returns whether there was a timer.
    pub fn remove(&self, dry_run: bool) -> Result<bool> {
        let exists = self.exists();
        if exists && !dry_run {
            systemctl(&["disable", "--now", name_of(&self.path)])?;
            as_caller(|| disk::remove(&self.service).and_then(|()| disk::remove(&self.path)))?;
            systemctl(&["daemon-reload"])?;
        }
        Ok(exists)
    }

    /// Why it would not fire.
    pub fn warning(&self) -> Option<String> {
        let name = name_of(&self.path);
        if systemctl(&["is-active", name]).is_err() {
            return Some(format!(
                "{name} is not active; run `systemctl --user enable --now {name}`"
            ));
        }
        lingering_warning()
    }
}

/// Without lingering, a user's timers stop when the user logs out.
pub fn enable_lingering() -> Option<String> {
    lingering_warning()?;
    let _ = output_of("loginctl", &["--no-ask-password", "enable-linger", &user()]);
    lingering_warning()
}

fn lingering_warning() -> Option<String> {
    let answer = output_of("loginctl", &["show-user", &user(), "--property=Linger"]);
    if answer.is_ok_and(|text| text.trim() == "Linger=yes") {
        return None;
    }
    Some(format!(
        "the timer stops when you log out; run `sudo loginctl enable-linger {}`",
        user()
    ))
}

fn user() -> String {
    if owner::has_become_owner() {
        "root".to_owned()
    } else {
        rustix::process::geteuid().as_raw().to_string()
    }
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    output_of("systemctl", &[&["--user"], arguments].concat()).map_err(|cause| {
        Problem::new("", format!("`systemctl --user {}` failed: {cause}", arguments.join(" ")))
            .hint("log in as this user, not through su or sudo; or install cron; or keep `schedule --run --every 10m` running")
    })
}

fn output_of(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = owner::as_caller(|| {
        Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
    })
    .map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    Err(text::fit(complaint.trim(), 300).into_owned())
}

/// A word of a unit file, where `%` begins a specifier.
fn word(text: &str) -> Result<String> {
    if text.contains(char::is_control) {
        return Err(Problem::new(
            text,
            "a unit cannot hold a line break or a control character",
        )
        .hint("rename it"));
    }
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/-_.:=@".contains(c))
    {
        return Ok(text.to_owned());
    }
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('%', "%%");
    Ok(format!("\"{escaped}\""))
}

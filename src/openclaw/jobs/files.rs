//! Jobs in `cron/jobs.json` and `cron/jobs/*.json`, and their run logs in `cron/runs/`.
use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Job, JobRun, JobStore, Stored, database, parse};
use crate::{
    config::{ArchiveJob, read_json5},
    openclaw::{
        places::{ensure_folder_is_here, inside_this_state},
        state::State,
    },
    support::{
        bytes::Bytes,
        env::Env,
        error::{At, Problem, Result, partition},
        json::{self, typed::text},
        paths::{exists, name_of},
    },
};

fn list_path(state: &State, env: &Env) -> PathBuf {
    inside_this_state(
        state,
        env,
        text(&state.openclaw["cron"]["store"]).unwrap_or("cron/jobs.json"),
    )
}

pub fn runs_folder(state: &State, env: &Env) -> PathBuf {
    list_path(state, env).with_file_name("runs")
}

pub fn listed(state: &State, env: &Env, errors: &mut Vec<Problem>) -> Vec<Stored> {
    let list = list_path(state, env);
    // Later releases have moved their jobs into the database.
    if !database::path(state).exists() {
        errors.extend(ensure_folder_is_here(state, "cron.store", &list).err());
    }
    let states = read(&list.with_file_name(format!("{}-state.json", stem_of(&list))));
    let states = states
        .map_err(|problem| errors.push(problem))
        .ok()
        .flatten()
        .unwrap_or_default();
    jobs_in(&list, &states)
        .map_err(|problem| errors.push(problem))
        .unwrap_or_default()
}

pub fn singles(state: &State, errors: &mut Vec<Problem>) -> Vec<Stored> {
    let paths = single_files(&state.root.join("cron/jobs")).map_err(|problem| errors.push(problem));
    let (jobs, problems) = partition(
        paths
            .unwrap_or_default()
            .iter()
            .map(|path| jobs_in(path, &Value::Null)),
    );
    errors.extend(problems);
    jobs.into_iter().flatten().collect()
}

/// `None` where it is missing. An empty file is what a cut-off write leaves, not a list of no jobs.
fn read(path: &Path) -> Result<Option<Value>> {
    match read_json5(path)? {
        None if exists(path)? => Err(Problem::new(path, "cannot use it: it is empty")
            .hint("put back its copy, such as jobs.json.bak, or delete it")),
        content => Ok(content),
    }
}

fn single_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let is_job = |path: &PathBuf| {
        let name = name_of(path).to_ascii_lowercase();
        (name.ends_with(".json") || name.ends_with(".json5"))
            && !name.starts_with('.')
            && name != ArchiveJob::FILE_NAME
    };
    let entries = fs::read_dir(folder).at(folder, "list the jobs")?;
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(is_job)
        .collect();
    paths.sort();
    Ok(paths)
}

/// A file holds `{jobs: [...]}`, a bare list or a single job.
fn jobs_in(path: &Path, states: &Value) -> Result<Vec<Stored>> {
    let Some(mut content) = read(path)? else {
        return Ok(Vec::new());
    };
    let is_single = ["schedule", "payload", "tool"]
        .iter()
        .any(|field| content.get(field).is_some());
    let listed = |(at, job)| (format!("{}-{}", stem_of(path), at + 1), job);
    let jobs: Vec<(String, Value)> = match content.get_mut("jobs").map(Value::take) {
        Some(Value::Array(jobs)) => jobs.into_iter().enumerate().map(listed).collect(),
        Some(Value::Object(jobs)) => jobs.into_iter().collect(),
        None if is_single => vec![(stem_of(path).into_owned(), content)],
        None | Some(Value::Null) if content.is_object() => Vec::new(),
        _ => match content {
            Value::Array(jobs) => jobs.into_iter().enumerate().map(listed).collect(),
            _ => {
                return Err(Problem::new(
                    path,
                    "cannot use it: it holds neither a job nor a list of jobs",
                )
                .hint("write it as {\"jobs\": [...]}, or move it away"));
            }
        },
    };
    let stored = |(fallback_id, definition): (String, Value)| Stored {
        path: path.to_owned(),
        layout: JobStore::Files,
        state: states["jobs"][text(&definition["id"]).unwrap_or(&fallback_id)]["state"].clone(),
        definition,
        fallback_id,
    };
    Ok(jobs
        .into_iter()
        .filter(|(_, job)| job.is_object())
        .map(stored)
        .collect())
}

fn stem_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_stem().unwrap_or_default().to_string_lossy()
}

/// Like OpenClaw, it passes over lines that are torn.
pub fn add_runs(folder: &Path, job: &mut Job) -> Result<()> {
    // Such an id names no file in the folder, so OpenClaw keeps no log for it.
    if job.id.contains(['/', '\0']) {
        return Ok(());
    }
    let path = folder.join(format!("{}.jsonl", job.id));
    let log = match Bytes::read(&path) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::InvalidFilename
            ) =>
        {
            return Ok(());
        }
        log => log.at(&path, "read the job's runs")?,
    };
    let lines = json::without_bom(&log).split(|byte| matches!(byte, b'\n' | b'\r'));
    let (entries, others): (Vec<_>, Vec<_>) = lines
        .filter(|line| !line.trim_ascii().is_empty())
        .map(parse)
        .partition(Value::is_object);
    job.runs = entries.iter().filter_map(JobRun::of).collect();
    if others.len() > entries.len() && (others.len() > 1 || !others[0].is_null()) {
        return Err(Problem::new(
            path,
            "most of its lines are not JSON objects, so runs of the job are missing",
        )
        .hint("save it with one object a line, or move it away"));
    }
    Ok(())
}

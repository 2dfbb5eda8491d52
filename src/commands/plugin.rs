use std::{sync::Arc, time::Duration};

use super::Call;
use crate::{
    apply::{
        plugin::{install, self_test},
        state_lock::StateLock,
    },
    cli::plugin::{PluginAction, PluginArgs},
    openclaw::{
        inventory::Inventory,
        jobs::Routing,
        plugin::{self, Plugin},
    },
    report::plugin::{PluginReport, PluginRow, Standing},
    support::{
        error::{Problem, Result},
        exit::Exit,
    },
};

const QUEUE: Duration = Duration::from_secs(30);

pub fn run(call: &Call, flags: &PluginArgs) -> Result<Exit> {
    let mut report = PluginReport {
        action: flags.action,
        dry_run: flags.dry_run,
        version: &plugin::VERSION,
        gateways: Vec::new(),
        errors: Vec::new(),
    };
    for state in call.states(&[])? {
        let plugin = Plugin::of(&Arc::new(state), &call.env);
        let row = match flags.action {
            PluginAction::Install => install(&plugin, flags.dry_run),
            PluginAction::Remove => remove(&plugin, flags.dry_run),
            PluginAction::Status => status(&plugin, flags.dry_run),
        };
        match row {
            Ok(row) => report.gateways.push(row),
            Err(problem) => report.errors.push(problem.in_file(&plugin.state.root)),
        }
    }
    Ok(call.show(&report))
}

fn has_only_files(plugin: &Plugin) -> bool {
    let stores = Inventory::of(plugin.state.clone(), &plugin.env, None).stores;
    let has_files = stores
        .iter()
        .any(|store| store.index_bytes() > 0 && !store.is_superseded);
    has_files && stores.iter().all(|store| store.database().is_none())
}

fn install(plugin: &Plugin, dry_run: bool) -> Result<PluginRow> {
    if has_only_files(plugin) {
        return Ok(PluginRow::of(plugin, Standing::NotNeeded));
    }
    if dry_run {
        return Ok(PluginRow::of(plugin, Standing::Installed));
    }
    if plugin.is_installed() && plugin.link().is_ok() {
        return status(plugin, false);
    }
    match install::install(plugin)? {
        None => status(&Plugin::of(&plugin.state, &plugin.env), false),
        step => Ok(PluginRow {
            step,
            ..PluginRow::of(plugin, Standing::Installed)
        }),
    }
}

fn remove(plugin: &Plugin, dry_run: bool) -> Result<PluginRow> {
    let standing = if plugin.is_installed() {
        Standing::Removed
    } else {
        Standing::NotInstalled
    };
    let mut row = PluginRow::of(plugin, standing);
    if !dry_run {
        let _lock = StateLock::wait_for(&plugin.state, QUEUE)?;
        row.step = install::remove(plugin)?;
    }
    Ok(row)
}

fn status(plugin: &Plugin, dry_run: bool) -> Result<PluginRow> {
    let state = &plugin.state;
    let known = match plugin.verdict() {
        Ok(known) => known,
        Err(_) if has_only_files(plugin) => return Ok(PluginRow::of(plugin, Standing::NotNeeded)),
        Err(problem) => {
            let standing = match plugin.announced() {
                Some(versions) if versions.plugin != *plugin::VERSION => Standing::OtherVersion,
                None if !plugin.is_installed() => Standing::NotInstalled,
                _ => Standing::Silent,
            };
            return Ok(unusable(plugin, standing, problem));
        }
    };
    let verdict = match known {
        Some(verdict) if verdict.frees_room || dry_run => verdict,
        None if dry_run => {
            let test = state.command(&["plugin", "status"]);
            let problem = Problem::new(
                "",
                "ocm's plugin answers, and has yet to pass its self-test",
            );
            return Ok(unusable(
                plugin,
                Standing::Untested,
                problem.hint(format!("`{test}` runs it")),
            ));
        }
        _ => self_test::run(plugin, &Routing::of(&state.openclaw).default_agent)?,
    };
    Ok(match verdict.ensure_passed(state) {
        Err(problem) => unusable(plugin, Standing::Failed, problem),
        Ok(()) if verdict.frees_room => PluginRow::of(plugin, Standing::Ready),
        Ok(()) => PluginRow {
            cause: verdict.cause,
            ..PluginRow::of(plugin, Standing::AppendsOnly)
        },
    })
}

fn unusable(plugin: &Plugin, standing: Standing, problem: Problem) -> PluginRow {
    PluginRow {
        cause: Some(problem.message),
        step: problem.hint,
        ..PluginRow::of(plugin, standing)
    }
}

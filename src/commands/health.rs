use std::time::Duration;

use super::Call;
use crate::{
    apply::audit::{Audit, Log},
    cli::health::HealthArgs,
    history,
    openclaw::state::{State, Tolerate},
    report::health::{Check, HealthReport, Recovery},
    service::health::{
        Condition, Reading, Service,
        outage::{Outage, outage_after, restart_due},
        restart::Restart,
        watch::{self, Watch},
    },
    support::{
        error::{Problem, Result},
        exit::Exit,
        time::{MINUTE, Time},
    },
};

const USUAL_AFTER: Duration = MINUTE.saturating_mul(10);
const USUAL_CONFIRM: Duration = MINUTE;

pub fn run(call: &Call, flags: &HealthArgs) -> Result<Exit> {
    let is_told = flags.url.is_some() || flags.space.is_some();
    if call.global.all_profiles && is_told {
        return Err(Problem::wrong_call("--url and --space name one service")
            .hint("leave out --all-profiles"));
    }
    let states = if is_told {
        call.states_despite(Tolerate::OpenclawsConfig, &[])?
    } else {
        call.states(&[])?
    };
    let run = history::run_id(states.iter(), call.env.started);
    let mut report = HealthReport {
        run,
        dry_run: flags.dry_run,
        checks: Vec::new(),
        errors: Vec::new(),
    };
    let port_variable = call
        .env
        .var("OPENCLAW_GATEWAY_PORT")
        .filter(|_| !call.global.all_profiles);
    let mut back = Vec::new();
    for state in &states {
        match Service::select(
            flags.url.as_ref(),
            flags.space.as_ref(),
            state,
            &call.env,
            port_variable,
        ) {
            Ok(service) => back.extend(
                Checkup {
                    call,
                    flags,
                    state,
                    service,
                    report: &mut report,
                }
                .run(),
            ),
            Err(problem) => report.errors.push(problem),
        }
    }
    // Otherwise the next check tells it again.
    if call.notify(&mut report, &states) {
        report
            .errors
            .extend(back.iter().filter_map(|watch| watch.record(None).err()));
    }
    Ok(call.show(&report))
}

/// The check of one service. A failure is noted in the report, and the rest goes on.
struct Checkup<'a, 'r> {
    call: &'a Call,
    flags: &'a HealthArgs,
    state: &'a State,
    service: Service,
    report: &'r mut HealthReport,
}

impl<'a> Checkup<'a, '_> {
    /// Returns the watch of a service whose outage has ended.
    fn run(mut self) -> Option<Watch<'a>> {
        let taken = if self.flags.dry_run {
            None
        } else {
            self.note(Watch::take(self.state, &self.service))
        };
        let in_other_run = matches!(taken, Some(None));
        let watch = taken.flatten();
        let check = self.check(watch.as_ref(), in_other_run);
        let is_back = check.is_back();
        self.report.checks.push(check);
        if is_back { watch } else { None }
    }

    fn check(&mut self, watch: Option<&Watch>, in_other_run: bool) -> Check {
        let probed = self.service.probe(self.flags.timeout);
        let reading = probed
            .clone()
            .unwrap_or_else(|problem| Reading::unknown(&problem));
        self.note(probed);
        self.log("check", &reading);

        let now = Time::now();
        let earlier = watch::outage(self.state, &self.service);
        let outage = outage_after(earlier, reading.condition, now);
        if let Some(watch) = watch {
            self.note(watch.record(outage.as_ref()));
        }
        let bad_since = outage
            .filter(|outage| !outage.is_over || reading.condition == Condition::Up)
            .map(|outage| outage.since);
        let mut check = Check {
            service: self.service.name(),
            reading,
            bad_since,
            recovery: None,
            restart_due: None,
        };

        let (Some(outage), Some(_), Condition::Down) =
            (outage, &self.flags.recover, check.reading.condition)
        else {
            return check;
        };
        let due = restart_due(&outage, self.after());
        if in_other_run {
            check.recovery = Some(Recovery::InOtherRun);
        } else if now < due {
            check.recovery = Some(if outage.restarts == 0 {
                Recovery::Waiting
            } else {
                Recovery::BackingOff
            });
            check.restart_due = Some(due);
        } else if self.flags.dry_run {
            check.recovery = Some(Recovery::WouldRestart);
        } else if let Some(watch) = watch {
            self.restart(&mut check, outage, watch);
        }
        check
    }

    fn restart(&mut self, check: &mut Check, mut outage: Outage, watch: &Watch) {
        outage.restarts = outage.restarts.saturating_add(1);
        outage.last_restart = Some(Time::now());
        // A restart that is not on record could be repeated without end.
        if self.note(watch.record(Some(&outage))).is_none() {
            return;
        }
        self.log("recovery_triggered", &check.reading);
        let configured = self.state.settings.health.confirm.map(|span| span.0);
        let restart = Restart {
            command: self.flags.recover.as_ref().and_then(Option::as_deref),
            confirm: self.flags.confirm.or(configured).unwrap_or(USUAL_CONFIRM),
            timeout: self.flags.timeout,
        };
        let mut logged = check.reading.clone();
        match restart.run(&self.service, self.state, &self.call.env) {
            Ok(reading) => {
                logged = reading.clone();
                check.reading = reading;
            }
            Err(problem) => {
                logged.detail = problem.message.clone();
                self.report.errors.push(problem);
            }
        }
        if check.reading.condition == Condition::Up {
            check.recovery = Some(Recovery::Succeeded);
            self.note(watch.record(Some(&outage.over())));
            self.log("recovery_success", &logged);
        } else {
            check.recovery = Some(Recovery::Failed);
            check.restart_due = Some(restart_due(&outage, self.after()));
            self.log("recovery_failed", &logged);
        }
    }

    fn after(&self) -> Duration {
        self.flags
            .after
            .or(self.state.settings.health.after.map(|span| span.0))
            .unwrap_or(USUAL_AFTER)
    }

    fn log(&mut self, action: &str, reading: &Reading) {
        let mut audit = Audit::new(Log::Health, &self.report.run);
        let fields = serde_json::json!({
            "job_id": self.service.name(),
            "stage": reading.status,
            "detail": reading.detail,
            "dry_run": self.flags.dry_run,
        });
        audit.add(action, &reading.status, fields);
        let written = audit.write(self.state);
        self.note(written);
    }

    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result
            .map_err(|problem| self.report.errors.push(problem))
            .ok()
    }
}

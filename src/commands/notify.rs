//! Sends a command's outcome to whoever asked to be told.
use serde::Serialize;
use serde_json::json;

use super::Call;
use crate::{
    openclaw::state::{State, Tolerate},
    report::{self, Notice, unattended::Unattended},
    service::notify::{self, Notification},
    support::{error::Problem, exit::Exit},
};

impl Call {
    /// As [`Call::show`], for a command that takes `--notify`.
    pub fn notify_and_show<'a>(
        &self,
        report: &mut (impl Notice + Unattended),
        states: impl IntoIterator<Item = &'a State>,
    ) -> Exit {
        self.notify(report, states);
        self.show(report)
    }

    /// Returns whether all who asked have been told. A failed delivery is added to the report's errors.
    pub fn notify<'a>(
        &self,
        report: &mut (impl Notice + Unattended),
        states: impl IntoIterator<Item = &'a State>,
    ) -> bool {
        if let Some(kept) = &self.kept {
            *kept.lock() = report.task_result();
            return true;
        }
        let news = report.news();
        let known = report.errors().len();
        if !news.is_empty() || known > 0 {
            let undelivered = self.send(Vec::from_iter(states), report, news, report.errors());
            report.errors_mut().extend(undelivered);
        }
        report.errors().len() == known
    }

    /// For a problem that stopped a command before it had a report: that is when nobody else would tell.
    pub fn notify_and_show_failure(&self, problem: Problem) -> Exit {
        let mut problems = vec![problem];
        // Whoever made a wrong call by hand is there to read the answer.
        if self.notify.is_some()
            && (problems[0].exit() != Exit::WrongCall || self.global.scheduled.is_some())
        {
            let states = self
                .states_despite(Tolerate::BothConfigs, &[])
                .unwrap_or_default();
            problems.extend(self.send(
                states.iter().collect(),
                &json!({ "errors": problems }),
                Vec::new(),
                &problems,
            ));
        }
        report::show_failures(&problems, &self.global)
    }

    fn send(
        &self,
        states: Vec<&State>,
        report: &impl Serialize,
        news: Vec<String>,
        errors: &[Problem],
    ) -> Vec<Problem> {
        let Some((command, flags)) = self.notify.as_ref().filter(|(_, flags)| !flags.no_notify)
        else {
            return Vec::new();
        };

        let message = Notification::new(command, &states, report, news, errors);
        let targets = notify::targets(&flags.notify, &states).into_iter();
        targets
            .filter_map(|(target, state)| notify::deliver(target, &message, state, &self.env).err())
            .collect()
    }
}

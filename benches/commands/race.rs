//! Times `ocm`, as a table and as JSON, in turn with its rivals, each from the same start.
use crate::{
    common::Home,
    measure::{self, DATA_LIMIT, Watched, ocm, shell, succeed, verdict},
    settings::SETTINGS,
};

pub struct Rival<'a> {
    pub name: &'a str,
    /// Runs once, and gives the seconds taken.
    pub run: Box<dyn Fn() -> f64 + 'a>,
}

impl<'a> Rival<'a> {
    pub fn shell(home: &'a Home, name: &'a str, line: &'a str) -> Self {
        Self {
            name,
            run: Box::new(move || measure::seconds(home, shell(home, line))),
        }
    }
}

pub struct Race<'a> {
    pub home: &'a Home,
    pub args: &'a [&'a str],
    pub rivals: Vec<Rival<'a>>,
    /// The most that `ocm` may take, as a multiple of the fastest rival.
    pub goal: f64,
    /// For a command that writes: checks that it did, and has the start put back before each run.
    pub effect: Option<&'a dyn Fn() -> bool>,
}

impl Race<'_> {
    /// Leaves the state folder as `ocm` made it.
    pub fn run(self) {
        let Self {
            home,
            args,
            rivals,
            goal,
            effect,
        } = self;
        let start = effect.map(|_| Start::save(home));
        let restart = || start.iter().for_each(Start::restore);
        let own = |name, args: Vec<_>| Rival {
            name,
            run: Box::new(move || {
                let seconds = measure::seconds(home, ocm(home, &args));
                assert!(
                    effect.is_none_or(|happened| happened()),
                    "ocm {args:?} did not do its work"
                );
                seconds
            }),
        };
        let all: Vec<_> = [
            own("ocm", args.to_vec()),
            own("ocm --json", [args, &["--json"]].concat()),
        ]
        .into_iter()
        .chain(rivals)
        .collect();
        succeed(shell(home, "sync"));
        let mut times = vec![Vec::new(); all.len()];
        for _ in 0..SETTINGS.runs {
            for (runner, times) in all.iter().zip(&mut times) {
                restart();
                times.push((runner.run)());
            }
        }

        times
            .iter_mut()
            .for_each(|times| times.sort_by(f64::total_cmp));
        let median = |times: &Vec<f64>| times[times.len() / 2];
        let fastest_rival = times[2..].iter().map(median).min_by(f64::total_cmp);
        for (at, (runner, times)) in all.iter().zip(&times).enumerate() {
            print!(
                "  {:<34}{:>9.3} s ({:.3} to {:.3})",
                runner.name,
                median(times),
                times[0],
                times[times.len() - 1]
            );
            if let Some(ratio) = fastest_rival
                .filter(|_| at < 2)
                .map(|rival| median(times) / rival)
            {
                print!("  {ratio:.2}x, goal {goal}x: {}", verdict(ratio <= goal));
            }
            println!();
        }
        restart();
        println!(
            "  under ulimit -d {DATA_LIMIT}: {}",
            Watched::run(home, args, DATA_LIMIT)
        );
    }
}

/// A copy of the state folder. Restoring it leaves the files in the page cache and nothing waiting for the disk.
pub struct Start<'a>(&'a Home);

impl<'a> Start<'a> {
    pub fn save(home: &'a Home) -> Self {
        succeed(shell(home, "rm -rf start; cp -pR .openclaw start"));
        Self(home)
    }

    pub fn restore(&self) {
        succeed(shell(
            self.0,
            "rm -rf .openclaw out; mkdir out; cp -pR start .openclaw; sync",
        ));
    }
}

//! One `ocm` writes to a state folder at a time, and stops cleanly when asked.
use std::{
    fs::{File, TryLockError},
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ},
    flag,
};

use crate::{
    openclaw::state::State,
    support::error::{At, Problem, ProblemKind, Result},
};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Held until dropped. The lock is on the folder itself, so it needs no room and dies with the process.
pub struct StateLock(#[expect(dead_code, reason = "closing it unlocks")] File);

impl StateLock {
    pub fn wait_for(state: &State, patience: Duration) -> Result<Self> {
        let folder = File::open(&state.root).at(&state.root, "open the state folder")?;
        let started = Instant::now();
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Self(folder)),
                Err(TryLockError::Error(error)) => {
                    return Err(error).at(&state.root, "lock the state folder");
                }
                Err(TryLockError::WouldBlock) if started.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                Err(TryLockError::WouldBlock) => {
                    let problem = Problem::new(
                        &state.root,
                        "another ocm is already running on this state folder, so nothing was changed",
                    );
                    return Err(problem.of_kind(ProblemKind::Locked).hint(
                        "run the command again once it has finished, or wait longer with --queue",
                    ));
                }
            }
        }
    }
}

/// After this a first signal stops the run between sessions, and a second ends it at once, which is just as safe.
pub fn catch_signals() {
    // A second set of handlers would take the first signal for the second.
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(install_handlers);
}

fn install_handlers() {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let _ = flag::register_conditional_default(signal, INTERRUPTED.clone());
        let _ = flag::register(signal, INTERRUPTED.clone());
    }
    // A file over `ulimit -f` then fails like one on a full disk.
    let _ = flag::register(SIGXFSZ, Arc::default());
}

pub fn carry_on() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) {
        return Err(Problem::new("", "interrupted")
            .hint("run the command again")
            .needing_attention());
    }
    Ok(())
}

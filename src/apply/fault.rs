//! Lets tests fail or kill the Nth write. Release builds hold none of it.
//!
//! `MAINTENANCE_FAULT=7:error` fails the seventh point; `7:die` dies there as
//! under SIGKILL. Either prints `injected fault`, so a sweep knows when it has passed the last point.
use std::io;

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn point() -> io::Result<()> {
    Ok(())
}

#[cfg(debug_assertions)]
pub fn point() -> io::Result<()> {
    use std::sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    };

    use rustix::process::{Signal, getpid, kill_process};

    static PASSED: AtomicUsize = AtomicUsize::new(0);
    static FAULT: LazyLock<Option<(usize, bool)>> = LazyLock::new(|| {
        let fault = std::env::var("MAINTENANCE_FAULT").ok()?;
        let (nth, kind) = fault.split_once(':')?;
        Some((nth.parse().ok()?, kind == "die"))
    });

    match *FAULT {
        Some((nth, dies)) if PASSED.fetch_add(1, Ordering::SeqCst) + 1 == nth => {
            eprintln!("injected fault");
            if dies {
                kill_process(getpid(), Signal::KILL)?;
            }
            Err(io::Error::other("injected fault"))
        }
        _ => Ok(()),
    }
}

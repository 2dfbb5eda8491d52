//! Lets tests fail or kill the Nth write. Release builds hold none of it.
//!
//! `MAINTENANCE_FAULT=7:error` fails the seventh point; `7:die` dies there as under SIGKILL; `7:stop`
//! waits there for SIGCONT. Each prints `injected fault`, so a sweep knows when it has passed the last point.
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
    static FAULT: LazyLock<Option<(usize, String)>> = LazyLock::new(|| {
        let fault = std::env::var("MAINTENANCE_FAULT").ok()?;
        let (nth, kind) = fault.split_once(':')?;
        Some((nth.parse().ok()?, kind.to_owned()))
    });

    match &*FAULT {
        Some((nth, kind)) if PASSED.fetch_add(1, Ordering::SeqCst) + 1 == *nth => {
            eprintln!("injected fault");
            match kind.as_str() {
                "die" => Ok(kill_process(getpid(), Signal::KILL)?),
                "stop" => Ok(kill_process(getpid(), Signal::STOP)?),
                _ => Err(io::Error::other("injected fault")),
            }
        }
        _ => Ok(()),
    }
}

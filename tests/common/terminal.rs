//! Runs the binary with a terminal as its stdout.
use std::{
    fs::File,
    io::Read,
    os::{fd::FromRawFd, unix::process::CommandExt},
    ptr::null_mut,
};

use super::{Home, Run};

impl Home {
    /// What a run that must exit 0 prints on a terminal of this width, without colour.
    pub fn on_terminal(&self, columns: u16, args: &[&str]) -> String {
        self.on_terminal_exiting(0, columns, args)
    }

    /// The program is called `ocm`, so that its commands are as wide as a user's.
    pub fn on_terminal_exiting(&self, code: i32, columns: u16, args: &[&str]) -> String {
        let mut size = libc::winsize {
            ws_row: 24,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: the pointers are valid for the call, and nothing else owns the two descriptors that it opens.
        let (mut screen, device) = unsafe {
            assert_eq!(
                libc::openpty(
                    &mut ours,
                    &mut theirs,
                    null_mut(),
                    null_mut(),
                    &raw mut size
                ),
                0
            );
            // The copies are closed on exec, so the children of other tests do not keep the terminal open.
            (
                File::from_raw_fd(ours).try_clone().unwrap(),
                File::from_raw_fd(theirs).try_clone().unwrap(),
            )
        };
        let child = self
            .command(args)
            .arg0("ocm")
            .env("NO_COLOR", "1")
            .stdout(device)
            .spawn()
            .unwrap();
        let mut printed = Vec::new();
        // Linux reports the end of a terminal as an error.
        let _ = screen.read_to_end(&mut printed);
        Run::from(child.wait_with_output().unwrap()).exits(code);
        String::from_utf8(printed).unwrap().replace("\r\n", "\n")
    }
}

//! Child processes.

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub use linux::{Limit, forked};

use std::process::Command;
use std::{env, thread};

const IN_CHILD: &str = "WARPFOLD_TEST_CHILD";
const FINISHED: &str = "the child ran to its end";

/// Starts the current test again, alone in a process, and there runs `test`. `start` gets to choose the program, which
/// must be a copy of this one, and its environment. What it returns with them lives until the process ends.
pub fn restarted<Kept>(start: impl FnOnce() -> (Command, Kept), test: impl FnOnce()) {
    if env::var_os(IN_CHILD).is_some() {
        test();
        return println!("{FINISHED}");
    }
    let (mut child, _kept) = start();
    child.args([
        "--exact",
        thread::current().name().expect("the test's name"),
        "--nocapture",
        "--include-ignored",
    ]);
    let output = child.env(IN_CHILD, "1").env_remove("WARPFOLD_DEVICE").output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains(FINISHED), "{}\n{report}", output.status);
}

/// Runs the current test's body in a process that has done nothing else.
pub fn alone(test: impl FnOnce()) {
    restarted(|| (Command::new(env::current_exe().unwrap()), ()), test);
}

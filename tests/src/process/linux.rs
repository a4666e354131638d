//! Forks, and limits on a process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fs, thread};

/// A forked child that takes longer has hung.
const MOST_SECONDS: u32 = 120;
/// The user and group that own nothing.
const NOBODY: u32 = 65_534;

/// Runs `test` in a fork, and returns its answer. It panics if the child panics, crashes or hangs.
#[track_caller]
pub fn forked(test: impl FnOnce() -> bool) -> bool {
    const PANICKED: i32 = 2;
    let mut status = 0;
    // SAFETY: the child never returns from here. That what it calls is safe after a fork is what the tests check.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0, "cannot fork");
        if child == 0 {
            libc::alarm(MOST_SECONDS);
            libc::_exit(catch_unwind(AssertUnwindSafe(test)).map_or(PANICKED, i32::from));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert!(libc::WIFEXITED(status), "the child hung or crashed, by signal {}", libc::WTERMSIG(status));
    assert_ne!(libc::WEXITSTATUS(status), PANICKED, "the child panicked");
    libc::WEXITSTATUS(status) == 1
}

/// A limit on this process, which is lifted on drop.
pub struct Limit {
    resource: i32,
    before: libc::rlimit,
}

impl Limit {
    /// Allows this many bytes of addresses beyond those that are mapped now.
    pub fn more_addresses(bytes: usize) -> Self {
        Self::set(libc::RLIMIT_AS as i32, (mapped_bytes() + bytes) as u64)
    }

    /// It also gives up root, for good, since the limit does not hold for root.
    pub fn no_more_threads() -> Self {
        // SAFETY: these calls touch no memory.
        assert!(unsafe { libc::geteuid() != 0 || libc::setuid(NOBODY) == 0 }, "cannot give up root");
        let limit = Self::set(libc::RLIMIT_NPROC as i32, 0);
        assert!(thread::Builder::new().spawn(|| ()).is_err(), "the limit does not hold");
        limit
    }

    fn set(resource: i32, most: u64) -> Self {
        let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: one call writes an `rlimit`, and the other reads one.
        unsafe {
            assert_eq!(libc::getrlimit(resource as _, &mut before), 0);
            assert_eq!(libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: most, ..before }), 0);
        }
        Self { resource, before }
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        // SAFETY: reads an `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(self.resource as _, &self.before) }, 0);
    }
}

fn mapped_bytes() -> usize {
    let text = fs::read_to_string("/proc/self/status").unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    value.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
}

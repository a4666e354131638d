//! Runs a test in a process of its own, whose driver is the fake.

use libloading::Library;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::process::Command;
use std::{env, fs};
use warpfold_tests::process::restarted;

pub const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// The fake's file.
pub fn library_bytes() -> Vec<u8> {
    let path =
        env::current_exe().unwrap().with_file_name(libloading::library_filename("warpfold_fake_driver"));
    fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

/// A command that starts this program so that it looks for the driver in a `folder` first.
#[cfg(unix)]
pub fn looking_in(folder: &Path) -> Command {
    let mut child = Command::new(env::current_exe().unwrap());
    child.env("LD_LIBRARY_PATH", folder);
    child
}

/// Only the program's own folder comes before the system's, where a real driver would be.
#[cfg(windows)]
pub fn looking_in(folder: &Path) -> Command {
    let copy = folder.join("program.exe");
    fs::copy(env::current_exe().unwrap(), &copy).unwrap();
    fs::write(folder.join("warpfold_fake_driver.dll"), library_bytes()).unwrap();
    Command::new(copy)
}

/// The fake starts as the oldest driver that has Hopper's kernels, with one Hopper of 1 GiB. `test` must leave nothing
/// in it.
pub fn with_fake(test: impl FnOnce(&Fake)) {
    let start = || {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(DRIVER), library_bytes()).unwrap();
        (looking_in(folder.path()), folder)
    };
    restarted(start, || {
        // SAFETY: the fake has no initialisers but Rust's own.
        let fake = Fake(unsafe { Library::new(DRIVER) }.unwrap());
        let card = [("capability", 90), ("shared", 227 << 10), ("memory", 1 << 30), ("pools", 1)];
        [("version", 12_030), ("gpus", 1)]
            .iter()
            .chain(&card)
            .for_each(|&(name, value)| fake.set(name, value));
        test(&fake);
        fake.assert_clean();
    });
}

/// The library's `control.rs` lists the names.
pub struct Fake(Library);

impl Fake {
    pub fn set(&self, name: &str, value: usize) {
        let name = CString::new(name).unwrap();
        // SAFETY: the function's type, and a C string.
        unsafe {
            self.0.get::<unsafe extern "C" fn(*const c_char, usize)>(b"fake_set").unwrap()(
                name.as_ptr(),
                value,
            )
        }
    }

    pub fn get(&self, name: &str) -> usize {
        let name = CString::new(name).unwrap();
        // SAFETY: the function's type, and a C string.
        unsafe {
            self.0.get::<unsafe extern "C" fn(*const c_char) -> usize>(b"fake_get").unwrap()(name.as_ptr())
        }
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(
            (self.get("live"), self.get("contexts")),
            (0, 0),
            "leaked objects, and contexts left current"
        );
    }
}

//! A driver's library that is absent means the CPU. One that is there and cannot be loaded is an error.

use crate::fake::library_bytes;
use crate::opening::assert_falls_back;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use warpfold::{Device, Error};
use warpfold_tests::check::assert_refused;
use warpfold_tests::process::{forked, restarted};

/// As long as the driver's true name.
const NAME: &str = "libnone.so.1";
/// Where an ELF file has its class.
const CLASS: usize = 4;

/// Runs `test` in a copy of this program whose driver is called [`NAME`], so that the loader cannot go on to a real
/// one. It gets the place for that library, where there is no file yet.
fn with_no_driver(test: impl FnOnce(&Path)) {
    let start = || {
        let folder = tempfile::tempdir().unwrap();
        let (this, copy) = (env::current_exe().unwrap(), folder.path().join("program"));
        // Other programs write it: it could not be run while a child of another thread had our descriptor of it.
        assert!(Command::new("cp").arg(&this).arg(&copy).status().unwrap().success());
        let rename = format!(r"s/libcuda\.so\.1/{NAME}/g");
        assert!(
            Command::new("sed")
                .env("LC_ALL", "C")
                .args(["-i", &rename])
                .arg(&copy)
                .status()
                .unwrap()
                .success()
        );
        fs::write(folder.path().join("libwarpfold_fake_driver.so"), library_bytes()).unwrap();
        let mut child = Command::new(copy);
        child.env("LD_LIBRARY_PATH", folder.path());
        (child, folder)
    };
    restarted(start, || test(&PathBuf::from(env::var_os("LD_LIBRARY_PATH").unwrap()).join(NAME)));
}

#[track_caller]
fn assert_cannot_load(reason: &str) {
    let words = [reason, "WARPFOLD_DEVICE=cpu"];
    assert!(matches!(Device::auto(), Err(Error::Driver { .. })));
    assert_refused(Device::auto(), &words);
    assert_refused(Device::cuda(0), &words);
    assert_refused(Device::list(), &words);
}

#[test]
fn no_driver_means_the_cpu() {
    with_no_driver(|_| {
        assert_falls_back(&["install an NVIDIA driver", "CUDA 12.0", NAME]);
        assert!(forked(|| !Device::auto().unwrap().is_gpu() && Device::list().unwrap().len() == 1));
    });
}

#[test]
fn a_broken_library_is_an_error_until_it_is_mended() {
    with_no_driver(|file| {
        let whole = library_bytes();
        let patched = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
        let dependency = whole.windows(10).position(|bytes| bytes == b"libc.so.6\0").unwrap();
        let broken = [
            (Vec::new(), "file too short"),
            (whole[..30].to_vec(), "file too short"),
            (whole[..100].to_vec(), "cannot read file data"),
            (vec![b'x'; 5000], "invalid ELF header"),
            (patched(CLASS, &[1]), "wrong ELF class"),
            (patched(dependency, b"libQ"), "libQ.so.6: cannot open shared object file"),
        ];
        for (bytes, reason) in broken {
            fs::write(file, bytes).unwrap();
            assert_cannot_load(reason);
        }
        // The fake has no GPU until it is given one.
        fs::write(file, whole).unwrap();
        assert_falls_back(&["finds none"]);
    });
}

//! On Windows too, a driver that is absent means the CPU, and one that cannot be loaded is an error.

use crate::fake::{DRIVER, library_bytes, looking_in};
use crate::opening::assert_falls_back;
use std::{env, fs};
use warpfold::Device;
use warpfold_tests::check::assert_refused;
use warpfold_tests::process::restarted;

/// `test` runs in a copy of this program that has no driver beside it.
fn in_a_new_folder(test: impl FnOnce()) {
    let start = || {
        let folder = tempfile::tempdir().unwrap();
        (looking_in(folder.path()), folder)
    };
    restarted(start, test);
}

#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn no_driver_means_the_cpu() {
    in_a_new_folder(|| assert_falls_back(&["install an NVIDIA driver", DRIVER]));
}

#[test]
fn a_broken_library_is_an_error_until_it_is_mended() {
    in_a_new_folder(|| {
        let file = env::current_exe().unwrap().with_file_name(DRIVER);
        fs::write(&file, [b'x'; 5000]).unwrap();
        assert_refused(Device::auto(), &[DRIVER, "WARPFOLD_DEVICE=cpu"]);
        // The fake has no GPU until it is given one.
        fs::write(&file, library_bytes()).unwrap();
        assert_falls_back(&["finds none"]);
    });
}

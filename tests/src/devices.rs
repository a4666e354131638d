//! The devices that tests run on.

use proptest::prelude::*;
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;
use warpfold::testing::{self, Preference};
use warpfold::{Architecture, Device, DeviceOptions};

pub const ARCHITECTURES: [Architecture; 3] = [Architecture::Sm52, Architecture::Sm80, Architecture::Sm90];

/// `Device::auto()`, shared by all tests, which must leave its settings alone.
pub fn plain() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let device = Device::auto().expect("the device for the tests");
        // Straight to the terminal: the test harness hides what `eprintln!` writes.
        std::io::stderr().write_all(format!("warpfold's tests run on: {device}\n").as_bytes()).unwrap();
        device
    });
    &DEVICE
}

/// The settings of a device for one case.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub architecture: Architecture,
    /// Whether the emulator runs each block's threads last to first.
    pub reverse: bool,
    pub scratch_limit: usize,
    pub preference: Preference,
}

impl Setup {
    pub fn new(architecture: Architecture) -> Self {
        Self { architecture, reverse: false, scratch_limit: 256 << 20, preference: Preference::default() }
    }

    pub fn any() -> impl Strategy<Value = Self> {
        let limit = prop_oneof![4 => Just(256 << 20), 1 => Just(64 << 10), 1 => Just(8 << 10)];
        (prop::sample::select(&ARCHITECTURES[..]), any::<bool>(), limit).prop_map(
            |(architecture, reverse, scratch_limit)| Self {
                reverse,
                scratch_limit,
                ..Self::new(architecture)
            },
        )
    }

    /// A device of this thread's own: the GPU if it has the architecture's kernels, and otherwise the emulator.
    pub fn device(&self) -> Device {
        thread_local! {
            static DEVICES: RefCell<HashMap<(Architecture, bool), Device>> = RefCell::default();
        }
        let on_gpu = plain().is_gpu() && plain().architecture() >= self.architecture;
        let options =
            testing::reverse_threads(DeviceOptions::new().architecture(self.architecture), self.reverse);
        let open = || if on_gpu { options.auto().unwrap() } else { options.cpu() };
        let key = (self.architecture, self.reverse && !on_gpu);
        let device = DEVICES.with_borrow_mut(|devices| devices.entry(key).or_insert_with(open).clone());
        device.set_scratch_limit(self.scratch_limit).unwrap();
        testing::prefer(&device, self.preference);
        device
    }
}

/// A default set-up for each architecture.
pub fn each_architecture() -> impl Iterator<Item = Device> {
    ARCHITECTURES.into_iter().map(|architecture| Setup::new(architecture).device())
}

//! The devices that tests run on.

use proptest::prelude::*;
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;
use warpfold::testing::{self, Preference};
use warpfold::{Architecture, Device, DeviceOptions};

pub const ARCHITECTURES: [Architecture; 4] =
    [Architecture::Sm52, Architecture::Sm75, Architecture::Sm80, Architecture::Sm90];

/// A new device: the GPU, or else the emulator.
pub fn open() -> Device {
    Some(Device::auto().expect("the device for the tests")).filter(Device::is_gpu).unwrap_or_else(Device::cpu)
}

/// One of those, shared by all tests, which must leave its settings alone.
pub fn plain() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let device = open();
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
    /// Whether the fast CPU device stands in for `Sm52`, unless a kernel is asked for.
    pub is_native: bool,
    pub scratch_limit: usize,
    pub preference: Preference,
}

impl Setup {
    pub fn new(architecture: Architecture) -> Self {
        Self {
            architecture,
            reverse: false,
            is_native: false,
            scratch_limit: 256 << 20,
            preference: Preference::default(),
        }
    }

    pub fn fast_cpu() -> Self {
        Self { is_native: true, ..Self::new(Architecture::Sm52) }
    }

    pub fn any() -> impl Strategy<Value = Self> {
        let limit = prop_oneof![4 => Just(256 << 20), 1 => Just(64 << 10), 1 => Just(8 << 10)];
        let [sm52, sm75, sm80, sm90] = ARCHITECTURES.map(|architecture| Just(Self::new(architecture)));
        // Sm75 differs from Sm52 in only a few kernels.
        let device = prop_oneof![2 => sm52, 1 => sm75, 3 => sm80, 3 => sm90, 2 => Just(Self::fast_cpu())];
        (device, any::<bool>(), limit).prop_map(|(device, reverse, scratch_limit)| Self {
            reverse,
            scratch_limit,
            ..device
        })
    }

    /// A device of this thread's own: the GPU if it has the architecture's kernels, and otherwise the emulator.
    pub fn device(&self) -> Device {
        thread_local! {
            static DEVICES: RefCell<HashMap<(Architecture, bool), Device>> = RefCell::default();
            static FAST_CPU: Device = Device::fast_cpu();
        }
        let on_gpu = plain().is_gpu() && plain().architecture() >= self.architecture;
        let options =
            testing::reverse_threads(DeviceOptions::new().architecture(self.architecture), self.reverse);
        let new = || if on_gpu { options.auto().unwrap() } else { options.cpu() };
        let key = (self.architecture, self.reverse && !on_gpu);
        let device = match self.is_native
            && self.architecture == Architecture::Sm52
            && self.preference.kernel.is_none()
        {
            true => FAST_CPU.with(Device::clone),
            false => DEVICES.with_borrow_mut(|devices| devices.entry(key).or_insert_with(new).clone()),
        };
        device.set_scratch_limit(self.scratch_limit).unwrap();
        testing::prefer(&device, self.preference);
        device
    }
}

/// A default set-up for each architecture, and the fast CPU device.
pub fn each_architecture() -> impl Iterator<Item = Device> {
    ARCHITECTURES.map(Setup::new).into_iter().chain([Setup::fast_cpu()]).map(|setup| setup.device())
}

//! The CPU device in a process that is short of threads or addresses, or that forks. Each test has a process of its
//! own.

#![cfg(target_os = "linux")]

mod forks;
mod limits;

use warpfold::ndarray::{Array2, Ix2};
use warpfold::{Device, DeviceArray, Matmul, Result};

const SIDE: usize = 160;
const UNTOUCHED: f32 = 5.0;

/// A product of several blocks. Making it launches nothing.
struct Product {
    ones: DeviceArray<f32, Ix2>,
    out: DeviceArray<f32, Ix2>,
}

impl Product {
    fn on(device: &Device) -> Self {
        let [ones, out] =
            [1.0, UNTOUCHED].map(|value| device.upload(&Array2::from_elem((SIDE, SIDE), value)).unwrap());
        Self { ones, out }
    }

    fn run(&mut self) -> Result<()> {
        Matmul::new().run_into(&self.ones, &self.ones, &mut self.out)
    }

    #[track_caller]
    fn assert_works(&mut self) {
        self.run().unwrap();
        assert_all(&self.out, SIDE as f32);
    }
}

#[track_caller]
fn assert_all(array: &DeviceArray<f32, Ix2>, value: f32) {
    assert_eq!(array.to_host().unwrap(), Array2::from_elem(array.dim(), value));
}

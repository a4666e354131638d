//! Other crates' work, in order with ours and in graphs.

use ndarray::{Array1, Ix1};
use std::ffi::c_void;
use std::sync::Arc;
use warpfold::{Device, DeviceArray, Error, ForeignWork, Result};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// # Safety
/// Both addresses start `bytes` of the memory of the stream's device.
unsafe fn copy_bytes(from: u64, to: u64, bytes: usize, stream: Option<*mut c_void>) -> Result<(), Failure> {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    if let Some(stream) = stream {
        // SAFETY: as the caller promises.
        let code = unsafe { cust::sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream.cast()) };
        return if code == cust::sys::CUresult::CUDA_SUCCESS {
            Ok(())
        } else {
            Err(format!("{code:?}").into())
        };
    }
    assert!(stream.is_none());
    // SAFETY: with no stream, they are the host's addresses.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) };
    Ok(())
}

fn foreign_copy(from: &DeviceArray<f32, Ix1>) -> Result<DeviceArray<f32, Ix1>> {
    let mut to = from.device().zeros(from.len())?;
    let (source, target, bytes) = (from.device_ptr(), to.device_ptr(), from.len() * size_of::<f32>());
    let work = ForeignWork::new(from.device()).reads(from).writes(&mut to);
    // SAFETY: it touches only the two arrays, which are contiguous.
    unsafe { work.run(move |stream| copy_bytes(source, target, bytes, stream)) }?;
    Ok(to)
}

#[test]
fn it_runs_between_our_operations() {
    let x = devices::plain().full(10_000, 2.0f32).unwrap();
    let y = foreign_copy(&x.mul(3.0).unwrap()).unwrap().add(1.0).unwrap();
    assert_eq!(y.to_host().unwrap(), Array1::from_elem(10_000, 7.0));
}

#[test]
fn a_graph_replays_it_and_keeps_its_arrays_in_place() {
    let device = Device::auto().unwrap();
    let mut x = device.zeros::<f32, _>(1000).unwrap();
    // Both of its arrays are made and dropped inside the recording.
    let (graph, y) = device.record(|| foreign_copy(&x.mul(3.0)?)?.add(1.0)?.add(1.0)).unwrap();
    assert_eq!(y.max().unwrap(), 0.0);
    device.trim().unwrap();
    let bystanders = [(); 4].map(|()| device.full(1000, -1.0f32).unwrap());
    for value in [1.0, 5.0] {
        x.fill(value).unwrap();
        graph.replay().unwrap();
        assert_eq!(y.to_host().unwrap(), Array1::from_elem(1000, 3.0 * value + 2.0));
    }
    assert!(bystanders.iter().all(|array| array.sum().unwrap() == -1000.0));
}

#[test]
fn a_graph_owns_what_the_work_owns() {
    let (device, module) = (devices::plain(), Arc::new("a module"));
    let owned = Arc::clone(&module);
    let queue = move |_| if owned.is_empty() { Err("no module".into()) } else { Ok(()) };
    // SAFETY: it touches nothing.
    let (graph, ()) = device.record(|| unsafe { ForeignWork::new(device).run(queue) }).unwrap();
    assert_eq!(Arc::strong_count(&module), 2);
    drop(graph);
    assert_eq!(Arc::strong_count(&module), 1);
}

#[test]
fn its_failure_or_panic_reaches_the_caller_and_the_device_carries_on() {
    let device = Device::auto().unwrap();
    let replayed = |work: &dyn Fn() -> Result<()>| device.record(work)?.0.replay();
    // SAFETY: it touches nothing.
    let fail = || unsafe { ForeignWork::new(&device).run(|_| Err("no such peer".into())) };
    assert!(matches!(fail(), Err(Error::Foreign(_))));
    assert_refused(replayed(&fail), &["foreign work failed: no such peer"]);
    // SAFETY: nor does this.
    let panic = || unsafe { ForeignWork::new(&device).run(|_| panic!("as the test means it to")) };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| replayed(&panic))).is_err());

    let mut x = device.zeros::<f32, _>(3).unwrap();
    device.record(|| x.fill(2.0)).unwrap().0.replay().unwrap();
    assert_eq!(x.sum().unwrap(), 6.0);
}

#[test]
fn its_arrays_must_be_on_its_device() {
    let elsewhere = Device::cpu().zeros::<f32, _>(3).unwrap();
    // SAFETY: it is refused before it runs.
    let outcome = unsafe { ForeignWork::new(devices::plain()).reads(&elsewhere).run(|_| unreachable!()) };
    assert_refused(outcome, &["foreign work of [3]", "different devices"]);
}

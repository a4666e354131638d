//! Memory and streams that are shared with other crates.

use ndarray::array;
use warpfold::{Device, Matmul};
use warpfold_tests::check::assert_refused;

#[test]
fn the_cpu_device_borrows_host_memory() {
    let (device, mut values) = (Device::cpu(), vec![1.0f32, 2.0, 3.0, 4.0]);
    let address = values.as_mut_ptr() as u64;
    // SAFETY: `values` outlives the array, and is not touched meanwhile.
    let mut borrowed = unsafe { device.borrow_buffer::<f32, _>(address, (2, 2)) }.unwrap();
    assert_eq!(
        (borrowed.device_ptr(), borrowed.slice(ndarray::s![1, 1..]).device_ptr()),
        (address, address + 12)
    );
    Matmul::new()
        .run_into(
            &borrowed.to_owned().unwrap(),
            &device.upload(&array![[0.0, 1.0], [1.0, 0.0]]).unwrap(),
            &mut borrowed,
        )
        .unwrap();
    drop(borrowed);
    assert_eq!(values, [2.0, 1.0, 4.0, 3.0]);
    assert!(device.stream().is_none());
    for wrong in [0, address + 2] {
        // SAFETY: it is refused before any use.
        assert_refused(
            unsafe { device.borrow_buffer::<f32, _>(wrong, 1) },
            &["borrow_buffer", "not the address"],
        );
    }
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod with_cust {
    use cust::memory::{AsyncCopyDestination, CopyDestination, DeviceBuffer, DevicePointer, DeviceSlice};
    use cust::stream::{Stream, StreamFlags};
    use ndarray::Array2;
    use warpfold::half::bf16;
    use warpfold::{Device, DeviceOptions};

    fn context() -> cust::context::Context {
        cust::init(cust::CudaFlags::empty()).unwrap();
        cust::context::Context::new(cust::device::Device::get_device(0).unwrap()).unwrap()
    }

    /// Nothing waits between cust's copies and our product, so only the stream orders them.
    #[test]
    #[ignore = "needs a GPU"]
    fn we_work_on_its_buffers_and_its_stream() {
        let (_context, side) = (context(), 1001);
        let stream = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
        let ones = DeviceBuffer::from_slice(&vec![bf16::ONE.to_bits(); side * side]).unwrap();
        let [mut input, mut copy] =
            [(); 2].map(|()| DeviceBuffer::from_slice(&vec![0u16; side * side]).unwrap());
        let output = DeviceBuffer::from_slice(&vec![0u16; side * side]).unwrap();
        // SAFETY: the stream and the buffers outlive the device and its arrays, and all work is on that stream.
        unsafe {
            let device = DeviceOptions::new().cuda_on_stream(0, stream.as_inner().cast()).unwrap();
            assert_eq!(device.stream(), Some(stream.as_inner().cast()));
            let borrow = |buffer: &DeviceBuffer<u16>| {
                device.borrow_buffer::<bf16, _>(buffer.as_device_ptr().as_raw(), (side, side))
            };
            let (x, mut y) = (borrow(&input).unwrap(), borrow(&output).unwrap());
            input.async_copy_from(&*ones, &stream).unwrap();
            x.dot_into(&x.t(), &mut y).unwrap();
            copy.async_copy_from(&*output, &stream).unwrap();
        }
        // Dropping the device has destroyed neither the stream nor the buffers.
        stream.synchronize().unwrap();
        assert_eq!(copy.as_host_vec().unwrap(), vec![bf16::from_f32(side as f32).to_bits(); side * side]);
        assert_eq!(input.as_host_vec().unwrap()[0], bf16::ONE.to_bits());
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn it_works_on_our_arrays_and_our_stream() {
        let (device, _context) = (Device::cuda(0).unwrap(), context());
        let x = device.full((2000, 2000), 0.5f32).unwrap();
        let product = x.dot(&x).unwrap();
        let mut host = vec![0.0f32; product.len()];
        // SAFETY: the stream is live, and the array outlives the slice and is not written meanwhile.
        unsafe {
            assert_eq!(
                cust::sys::cuStreamSynchronize(device.stream().unwrap().cast()),
                cust::sys::CUresult::CUDA_SUCCESS
            );
            DeviceSlice::from_raw_parts(DevicePointer::from_raw(product.device_ptr()), host.len())
                .copy_to(&mut host)
                .unwrap();
        }
        assert_eq!(
            Array2::from_shape_vec(product.dim(), host).unwrap(),
            Array2::from_elem(product.dim(), 500.0)
        );
    }
}

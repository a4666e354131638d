//! Launches a kernel of your own through `cust`, between two of warpfold's operations, and records all three as one
//! graph.
//!
//! It needs a GPU: `cargo run --release --example foreign`.

#[cfg(cuda)]
fn main() -> anyhow::Result<()> {
    let device = warpfold::Device::cuda(0)?;
    let cube = own_kernel::Cube::load()?;

    let mut x = device.zeros::<f32, _>(4)?;
    let (graph, y) = device.record(|| {
        let mut shifted = x.add(1.0)?;
        cube.run(&mut shifted)?;
        shifted.mul(10.0)
    })?;
    for start in [0.0, 1.0] {
        let input = warpfold::ndarray::Array1::range(start, start + 4.0, 1.0);
        x.assign_host(&input)?;
        graph.replay()?;
        let output = y.to_host()?;
        println!("10 * ({input} + 1)^3 = {output}");
        anyhow::ensure!(output == (input + 1.0).powi(3) * 10.0, "that is wrong");
    }
    Ok(())
}

#[cfg(not(cuda))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("this example needs Linux or Windows, and the `cuda` feature")
}

#[cfg(cuda)]
mod own_kernel {
    use cust::context::Context;
    use cust::module::Module;
    use cust::sys::{CUresult, cuLaunchKernel};
    use std::ptr::null_mut;
    use std::sync::Arc;
    use warpfold::ndarray::Ix1;
    use warpfold::{DeviceArray, ForeignWork};

    /// Each block of one thread cubes one element.
    const PTX: &str = "
        .version 7.0
        .target sm_52
        .address_size 64
        .visible .entry cube(.param .u64 values) {
            .reg .u32 %index;
            .reg .u64 %address;
            .reg .f32 %x, %power;
            ld.param.u64 %address, [values];
            mov.u32 %index, %ctaid.x;
            mad.wide.u32 %address, %index, 4, %address;
            ld.f32 %x, [%address];
            mul.f32 %power, %x, %x;
            mul.f32 %power, %power, %x;
            st.f32 [%address], %power;
            ret;
        }";

    pub struct Cube {
        module: Arc<Module>,
        /// The primary context, which warpfold uses too.
        _context: Context,
    }

    impl Cube {
        pub fn load() -> cust::error::CudaResult<Self> {
            let _context = cust::quick_init()?;
            Ok(Self { module: Arc::new(Module::from_ptx(PTX, &[])?), _context })
        }

        pub fn run(&self, values: &mut DeviceArray<f32, Ix1>) -> warpfold::Result<()> {
            assert!(values.is_standard_layout());
            let (device, address) = (values.device().clone(), values.device_ptr());
            let blocks = u32::try_from(values.len()).expect("a grid's worth at most");
            // The closure owns a share of the module, so a graph keeps that loaded.
            let module = Arc::clone(&self.module);
            let launch = move |stream: Option<*mut std::ffi::c_void>| {
                let stream = stream.ok_or("the CPU device cannot run PTX")?.cast();
                let (function, mut address) = (module.get_function("cube")?.to_raw(), address);
                let mut params = [(&raw mut address).cast()];
                // SAFETY: the kernel takes this one parameter, and the array has an element for each block.
                match unsafe {
                    cuLaunchKernel(
                        function,
                        blocks,
                        1,
                        1,
                        1,
                        1,
                        1,
                        0,
                        stream,
                        params.as_mut_ptr(),
                        null_mut(),
                    )
                } {
                    CUresult::CUDA_SUCCESS => Ok(()),
                    code => Err(format!("the launch gave {code:?}").into()),
                }
            };
            // SAFETY: the kernel touches only `values`, and runs on the stream that it is given.
            unsafe { ForeignWork::new(&device).writes(values).run(launch) }
        }
    }
}

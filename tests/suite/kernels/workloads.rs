//! From a kernel's name to a call that launches it.
//!
//! Operands are uploaded whole and outputs start as NaN, so nothing reads memory that was never written.

use crate::catalog::{architecture_of, needs_of};
use crate::conv::Layer;
use ndarray::{ArrayD, Axis, Ix3, IxDyn, Slice};
use warpfold::half::{bf16, f16};
use warpfold::testing::{self, Cluster, Preference};
use warpfold::{
    Algorithm, Device, DeviceArray, Error, Float, Matmul, Number, Real, Reduce, Solver, Zip, reduction,
};
use warpfold_tests::devices::Setup;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::reference::{Slide, shape};
use warpfold_tests::scalar::{Scalar, normal};

#[derive(Clone, Copy)]
pub enum Size {
    /// A block or two, with more turns than a pipeline has stages.
    Small,
    /// More blocks than a large card holds at once.
    FillsAGpu,
}

/// An output on the host, whatever its type.
pub trait Output {
    fn bytes(&self) -> &[u8];
    fn is_finite(&self) -> bool;
}

impl<T: Scalar> Output for ArrayD<T> {
    fn bytes(&self) -> &[u8] {
        let values = self.as_slice_memory_order().unwrap();
        // SAFETY: no element type has padding.
        unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
    }

    fn is_finite(&self) -> bool {
        self.iter().all(|value| value.to_f64().is_finite())
    }
}

pub type Run = Box<dyn Fn() -> Box<dyn Output>>;
pub type Array<T> = DeviceArray<T, IxDyn>;

pub struct Workload {
    pub setup: Setup,
    pub run: Run,
}

/// What a workload is built on.
pub struct Builder {
    pub kernel: &'static str,
    size: Size,
    setup: Setup,
    pub device: Device,
}

impl Workload {
    pub fn new(kernel: &'static str, size: Size, reverse: bool) -> Self {
        Self::on(kernel, size, reverse, Setup::device)
    }

    /// The same, on the device that `open` gives for its settings.
    pub fn on(kernel: &'static str, size: Size, reverse: bool, open: impl Fn(&Setup) -> Device) -> Self {
        // Packing and the reduction of split-K are parts of a product.
        let (product, splits) = match kernel {
            "pack_2" => ("mma_f16_64x64", 1),
            "pack_4" => ("mma_tf32_64x64", 1),
            "pack_8" => ("mma_f64_32x64", 1),
            "pack_bf16x3" => ("hopper_f32_64x128", 1),
            _ => (kernel, if kernel.starts_with("splitk") || kernel.starts_with("merge") { 3 } else { 1 }),
        };
        // The Hopper kernels take turns at the shapes of cluster, and at storing columns.
        let number = testing::product_kernels().iter().position(|&other| other == kernel);
        let cluster = number.map(|number| Cluster::ALL[number % Cluster::ALL.len()]);
        let is_transposed = number.filter(|_| kernel.starts_with("hopper")).map(|number| number % 3 == 0);
        let preference = Preference { cluster, is_transposed, ..Preference::of(product, splits) };
        let setup = Setup { reverse, preference, ..Setup::new(architecture_of(kernel)) };
        Self { setup, run: Builder { kernel, size, setup, device: open(&setup) }.build() }
    }
}

/// Calls a generic method with the type that a word of a kernel's name stands for.
macro_rules! with_type {
    ($word:expr, $this:ident.$method:ident $arguments:tt $(, $name:pat => $ty:ty)*) => {
        match $word {
            "f32" | "tf32" | "4" | "bf16x3" => $this.$method::<f32> $arguments,
            "f64" | "8" => $this.$method::<f64> $arguments,
            "f16" | "2" => $this.$method::<f16> $arguments,
            "bf16" => $this.$method::<bf16> $arguments,
            $($name => $this.$method::<$ty> $arguments,)*
            _ => panic!("{} has no known element type", $this.kernel),
        }
    };
}

impl Builder {
    fn build(&self) -> Run {
        let words: Vec<&str> = self.kernel.split('_').collect();
        let [element, variant] = [1, 2].map(|i| words.get(i).copied().unwrap_or_default());
        match words[0] {
            _ if testing::product_kernels().contains(&self.kernel) => with_type!(element, self.product()),
            _ if testing::convolution_kernels().contains(&self.kernel) => with_type!(element, self.layer()),
            "pack" | "splitk" => with_type!(element, self.product()),
            "copy" | "fill" => self.move_units(element.parse().unwrap()),
            "scatter" => self.scatter(),
            "transpose" => with_type!(element, self.transpose(), "1" => u8),
            "map" => self.map(),
            "softmax" => with_type!(element, self.softmax(variant == "grad")),
            "logsumexp" => with_type!(element, self.log_sum_exp(variant)),
            "normalize" => with_type!(element, self.layer_norm(variant == "grad")),
            "attend" => with_type!(element, self.attention(variant.parse().unwrap())),
            "merge" => with_type!(element, self.attention(32)),
            "columns" => self.columns(element),
            "sumpair" => with_type!(element, self.batch_norm_grad()),
            "fold" if element == "sumpair" => with_type!(variant, self.batch_norm_grad()),
            "cumsum" | "cumprod" => with_type!(element, self.scan(words[0]), "i32" => i32, "u64" => u64),
            "bitonic" | "digits" | "distribute" | "select" => {
                with_type!(element, self.sort(words[0]), "1" => u8)
            }
            "transfer" => self.take_and_assign(element.parse().unwrap()),
            "survey" | "report" => self.take_and_assign(4),
            "runs" => {
                with_type!(element, self.index_add(variant.parse().unwrap()), "i32" => i32, "u64" => u64)
            }
            "draw" => with_type!(element, self.draw()),
            "fold" | "sum" if words.contains(&"u64") => self.count(),
            "fold" if matches!(element, "variance" | "norm") => {
                with_type!(variant, self.statistic(element, "fold"))
            }
            "fold" => with_type!(variant, self.reduction(element, "fold"), "i32" => i32),
            "im2col" | "pool" | "spread" | "taps" => {
                with_type!(element, self.window(words[0], variant != "1"))
            }
            "sweep" | "residual" | "control" if element == "f64" => self.solve::<f64>(),
            "sweep" | "residual" | "control" => self.solve::<f32>(),
            "variance" | "norm" => with_type!(element, self.statistic(words[0], variant)),
            "sum" | "product" | "max" | "argmax" => {
                with_type!(element, self.reduction(words[0], variant), "i32" => i32)
            }
            _ => panic!("no workload is known to launch {}", self.kernel),
        }
    }

    pub fn sized<T>(&self, small: T, large: T) -> T {
        match self.size {
            Size::Small => small,
            Size::FillsAGpu => large,
        }
    }

    /// Wide enough apart that integers differ too.
    pub fn random<T: Scalar>(&self, shape: &[usize], seed: u64) -> Array<T> {
        let scale = if T::ROUNDING == 0.0 { 100.0 } else { 1.0 };
        self.device.upload(&normal(shape, seed).mapv(|value| T::from_f64(scale * value))).unwrap()
    }

    /// Has `call` write to a fresh output of this shape.
    pub fn writing<T: Scalar>(
        &self,
        shape: &[usize],
        call: impl Fn(&mut Array<T>) -> warpfold::Result<()> + 'static,
    ) -> Run {
        let (device, shape) = (self.device.clone(), shape.to_vec());
        Box::new(move || {
            let mut out = device.full(&shape[..], T::POISON).unwrap();
            call(&mut out).unwrap();
            Box::new(out.to_host().unwrap())
        })
    }

    fn product<T: Scalar + Float>(&self) -> Run {
        let is_vector = self.kernel.starts_with("dots") || self.kernel.starts_with("axpy");
        let k = 832 / size_of::<T>() - usize::from(self.kernel.starts_with("pack"));
        let [m, n, k] = match is_vector {
            true => self.sized([1, 136, 1040], [1, 9000, 520]),
            false => self.sized([72, 72, k], [2312, 2056, k]),
        };
        let (a, b) = (self.random::<T>(&[m, k], 1), self.random::<T>(&[k, n], 2));
        let matmul = Matmul::new().precision(needs_of(self.setup.preference.kernel.unwrap()).1);
        self.writing::<T>(&[m, n], move |c| matmul.run_into(&a, &b, c))
    }

    fn layer<T: Scalar + Float>(&self) -> Run {
        let (images, side) = self.sized((1, 8), (24, 48));
        let counts = match self.kernel.split('_').next() {
            Some("grouped") if self.kernel.ends_with("mixing") => [images, 8, 8, 4],
            Some("grouped") => [images, 64, 1, 1],
            Some("tiled") => [images, 4, 3, 6],
            _ => [images, 1, 32, 40],
        };
        let layer = Layer::new(counts, Geometry::square(side, 3, 1, 1), self.setup).suited_to(self.kernel);
        let [x, w, y] = layer.shapes().map(|shape| channels_last(&shape));
        let (x, w) = (self.random::<T>(&x, 1), self.random::<T>(&w, 2));
        let conv = layer.conv().precision(layer.epilogue.precision);
        self.writing::<T>(&y, move |y| {
            conv.run_into(&x.permuted_axes(NCHW), &w.permuted_axes(NCHW), &mut y.permuted_axes_mut(NCHW))
        })
    }

    fn len(&self) -> usize {
        self.sized(1035, 1_500_001)
    }

    /// An odd number of units, so that no wider one will do.
    fn move_units(&self, unit: usize) -> Run {
        let (x, fills) = (self.random::<u8>(&[unit * self.len()], 1), self.kernel.starts_with("fill"));
        self.writing(&[x.len()], move |out| if fills { out.fill(7) } else { out.assign(&x) })
    }

    fn transpose<T: Scalar>(&self) -> Run {
        let [rows, columns] = self.sized([70, 80], [2100, 2000]);
        let x = self.random::<T>(&[rows, columns], 1);
        self.writing(&[columns, rows], move |out| out.assign(&x.t()))
    }

    fn scatter(&self) -> Run {
        let shape = vec![3; self.sized(8, 14)];
        let x = self.random::<f32>(&shape, 1);
        self.writing(&shape, move |out| out.assign(&x.t()))
    }

    /// A reversed operand goes element by element, beside the others' vectors.
    fn map(&self) -> Run {
        let [x, y] = [1, 2].map(|seed| self.random::<f32>(&[4 * self.len()], seed));
        let reversed = Slice::new(0, None, -1);
        self.writing::<f32>(&[x.len()], move |out| x.mul_add_into(&y.slice_axis(Axis(0), reversed), &x, out))
    }

    fn count(&self) -> Run {
        let mask = self.random::<u8>(&[self.sized(41_200, 2_000_000)], 1);
        self.writing::<u64>(&[1], move |out| out.fill(mask.count_nonzero()?))
    }

    /// Channels-last, with channels that come in runs or do not.
    fn window<T: Scalar + Float>(&self, operation: &str, has_runs: bool) -> Run {
        let (images, side) = self.sized((2, 9), (3, 300));
        let (geometry, planes) = (Geometry::square(side, 3, 2, 1), [images, if has_runs { 16 } else { 3 }]);
        let [input, pooled] = [|slide: &Slide| slide.input, Slide::outputs]
            .map(|length| channels_last(&shape(planes, &geometry.slides, length)));
        let (window, matrix) = (geometry.window(), [images, 9 * planes[1], pooled[1] * pooled[2]]);
        let x = self.random::<T>(&input, 1).into_permuted_axes(NCHW);
        match operation {
            "im2col" => self.writing(&matrix, move |out| {
                window.im2col_into(&x, &mut out.view_mut().into_dimensionality::<Ix3>()?)
            }),
            "spread" if self.kernel.ends_with("from_f32") => {
                let dy = self.random::<T>(&pooled, 2).into_permuted_axes(NCHW);
                let w = self.random::<T>(&[planes[1], planes[1], 3, 3], 3);
                let conv = geometry.conv().algorithm(Algorithm::Im2col);
                self.writing::<T>(&input, move |dx| {
                    conv.input_grad_into(&dy, &w, &mut dx.permuted_axes_mut(NCHW))
                })
            }
            "taps" => {
                let dy = self.random::<T>(&pooled, 2).into_permuted_axes(NCHW);
                let conv = geometry.conv().groups(planes[1]);
                self.writing::<T>(&[planes[1], 1, 3, 3], move |dw| conv.weight_grad_into(&x, &dy, dw))
            }
            "pool" => {
                self.writing(&pooled, move |y| window.mean_pool_into(&x, &mut y.permuted_axes_mut(NCHW)))
            }
            _ => {
                let dy = self.random::<T>(&pooled, 2).into_permuted_axes(NCHW);
                self.writing(&input, move |dx| {
                    window.max_pool_grad_into(&x, &dy, &mut dx.permuted_axes_mut(NCHW))
                })
            }
        }
    }

    /// One step, on the smallest matrix that is swept.
    fn solve<T: Scalar + Real>(&self) -> Run {
        let rows = 8 * self.device.info().unwrap().multiprocessors as usize + 3;
        let a = self.random::<T>(&[rows, (12 << 10) / size_of::<T>()], 1).into_dimensionality().unwrap();
        let b = self.random::<T>(&[rows], 2).into_dimensionality().unwrap();
        Box::new(move || match Solver::new().max_iterations(1).run(&a, &b) {
            Err(Error::NotConverged { last, .. }) => Box::new(last.into_dyn()),
            other => panic!("one step should not be enough: {other:?}"),
        })
    }

    /// A matrix whose rows are reduced by the kernel of this stage.
    pub fn reduced_shape(&self, stage: &str) -> [usize; 2] {
        match stage {
            "short" => [self.sized(1100, 300_000), 7],
            "combine" => [2, self.sized(20_600, 1_000_000)],
            _ => [self.sized(3, 3000), 600],
        }
    }

    /// The values are near 1, so that their product stays in range.
    fn reduce<T: Scalar, F: reduction::Of<T, Output: Scalar> + Clone + 'static>(
        &self,
        reduce: Reduce<F>,
        stage: &str,
    ) -> Run {
        let [outputs, len] = self.reduced_shape(stage);
        let spread = if T::ROUNDING == 0.0 { 100.0 } else { (len as f64).sqrt().recip() };
        let values = normal(&[outputs, len], 1).mapv(|value| T::from_f64(1.0 + spread * value));
        let (x, reduce) = (self.device.upload(&values).unwrap(), reduce.axes(&[1]));
        if stage == "fold" {
            return self.writing(&[outputs, 1], move |out| {
                Zip::from(&x).map_reduce_into(reduce.clone(), out, |x| *x)
            });
        }
        self.writing(&[outputs, 1], move |out| reduce.run_into(&x, out))
    }

    fn reduction<T: Scalar + Number>(&self, operation: &str, stage: &str) -> Run {
        match operation {
            // The sum of a million halves near 1 would overflow, and a mean has the same kernels.
            "sum" => self.reduce::<T, _>(Reduce::mean(), stage),
            "product" => self.reduce::<T, _>(Reduce::product(), stage),
            "max" => self.reduce::<T, _>(Reduce::max(), stage),
            _ => self.reduce::<T, _>(Reduce::argmax(), stage),
        }
    }

    fn statistic<T: Scalar + Float>(&self, operation: &str, stage: &str) -> Run {
        self.reduce::<T, _>(if operation == "norm" { Reduce::norm_l2() } else { Reduce::var(1.0) }, stage)
    }
}

/// Permutes an array that is stored [`channels_last`] back.
const NCHW: &[usize] = &[0, 3, 1, 2];

fn channels_last(shape: &[usize]) -> [usize; 4] {
    [0, 2, 3, 1].map(|axis| shape[axis])
}

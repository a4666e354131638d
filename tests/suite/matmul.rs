//! Products against `ndarray`.

use crate::catalog::{check_on, suited_to};
use ndarray::{Array1, Array2, ArrayD, Axis, array};
use proptest::prelude::*;
use warpfold::testing::{self, Cluster, Preference};
use warpfold::{Architecture, Float, Matmul, OutputOf};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::epilogue::{ACTIVATIONS, Epilogue, activate};
use warpfold_tests::placement::Placement;
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::{config, length, reference, run_fused, with_output};

#[derive(Clone, Debug)]
pub struct Product {
    pub element: FloatType,
    pub sizes: [usize; 3],
    /// For each batch axis, its lengths in `a` and `b`.
    pub batch: Vec<[usize; 2]>,
    /// Whether `a` and `b` are vectors. Their m or n is then 1, and there is no batch.
    pub vectors: [bool; 2],
    pub operands: [Placement; 2],
    pub epilogue: Epilogue,
    pub setup: Setup,
}

impl Product {
    pub fn new(element: FloatType, sizes: [usize; 3], setup: Setup) -> Self {
        let (batch, vectors, operands, epilogue) = Default::default();
        Self { element, sizes, batch, vectors, operands, epilogue, setup }
    }

    fn any(sizes: impl Strategy<Value = [usize; 3]>) -> impl Strategy<Value = Self> {
        let element = prop::sample::select(&FLOAT_TYPES[..]);
        (element, sizes, [Placement::any(), Placement::any()], Epilogue::any(), Setup::any()).prop_map(
            |(element, sizes, operands, epilogue, setup)| Self {
                operands,
                epilogue,
                ..Self::new(element, sizes, setup)
            },
        )
    }

    pub fn check(&self) {
        with_output!(self.element, self.epilogue.wide, self.check_as());
    }

    fn check_as<T: Scalar + Float, U: Scalar + OutputOf<T>>(&self) {
        let (device, [m, n, k]) = (self.setup.device(), self.sizes);
        let operand = |side: usize, matrix: [usize; 2]| {
            let shape: Vec<usize> = self.batch.iter().map(|lens| lens[side]).chain(matrix).collect();
            let placed = self.operands[side].input::<T>(
                &device,
                &normal(if self.vectors[side] { std::slice::from_ref(&k) } else { &shape }, 10 + side as u64),
            );
            let matrices = placed.values.to_shape(shape).unwrap().to_owned();
            (placed, matrices)
        };
        let ((a, left), (b, right)) = (operand(0, [m, k]), operand(1, [k, n]));
        let multiply = |left: ArrayD<f64>, right: ArrayD<f64>| {
            let product = reference::matmul(left.view(), right.view());
            [1, 0]
                .into_iter()
                .filter(|&side| self.vectors[side])
                .fold(product, |p, side| p.remove_axis(Axis(side)))
        };
        let magnitudes = multiply(left.abs(), right.abs());
        let mut sums = Expected::sums(multiply(left, right), magnitudes.clone(), k, T::SUM_ROUNDING);
        sums.slack += &(magnitudes * self.epilogue.operand_rounding::<T>());

        let mut outputs =
            self.epilogue.outputs::<U>(&device, sums.values.shape(), sums.values.ndim().saturating_sub(1));
        run_fused!(Matmul::new(), self.epilogue, &a.view(), &b.view(), outputs).unwrap();
        self.epilogue.check(sums, &outputs);
    }
}

fn batch_axis() -> impl Strategy<Value = [usize; 2]> {
    (1..4usize, 0..4).prop_map(|(len, broadcast)| [0, 1].map(|side| if side == broadcast { 1 } else { len }))
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn matrices(product in Product::any([length(200), length(200), length(150)])) {
        product.check();
    }

    #[test]
    fn batches(
        product in Product::any([length(40), length(40), length(40)]),
        batch in prop::collection::vec(batch_axis(), 1..4),
    ) {
        Product { batch, ..product }.check();
    }

    #[test]
    fn long_inner_axes(product in Product::any([length(20), length(20), length(4000)])) {
        product.check();
    }

    #[test]
    fn vectors(
        product in Product::any([length(300), length(300), length(1500)]),
        vectors in prop::sample::select(&[[true, false], [false, true], [true, true]][..]),
    ) {
        let [m, n, k] = product.sizes;
        Product { vectors, sizes: [if vectors[0] { 1 } else { m }, if vectors[1] { 1 } else { n }, k], ..product }.check();
    }

    /// The planner would choose only small tiles for small products.
    #[test]
    fn any_kernel_and_split(
        product in Product::any([length(280), length(280), length(200)]),
        kernel in prop::sample::select(testing::product_kernels()),
        (splits, cluster, is_transposed) in (1..4u32, prop::sample::select(&Cluster::ALL[..]), any::<Option<bool>>()),
    ) {
        let mut product = suited_to(kernel, product);
        product.setup.preference = Preference { cluster: Some(cluster), is_transposed, ..Preference::of(kernel, splits) };
        product.check();
    }

    #[test]
    fn batches_on_any_kernel_and_split(
        product in Product::any([length(40), length(40), length(150)]),
        batch in prop::collection::vec(batch_axis(), 1..3),
        kernel in prop::sample::select(testing::product_kernels()),
        (splits, cluster, is_transposed) in (1..4u32, prop::sample::select(&Cluster::ALL[..]), any::<Option<bool>>()),
    ) {
        let mut product = suited_to(kernel, Product { batch, ..product });
        product.setup.preference = Preference { cluster: Some(cluster), is_transposed, ..Preference::of(kernel, splits) };
        product.check();
    }
}

/// The gaps keep the two batch axes from merging, and the splits must not land among them.
#[test]
fn a_split_product_with_two_batch_axes() {
    for kernel in [
        "fma_f32_32x32_any",
        "dots_f32_4",
        "axpy_f32_4",
        "mma_f16_64x64",
        "hopper_f16_64x64",
        "hopper_f32_64x128",
    ] {
        let mut product = Product::new(FloatType::F32, [9, 16, 192], Setup::new(Architecture::Sm52));
        (product.batch, product.epilogue.out) = (vec![[3, 3], [2, 2]], Placement::surrounded(&[1, 0, 0]));
        check_on(kernel, 3, product);
    }
}

/// With no tail of k, vector loads reach the very end of the matrix, and must stop at a ragged edge there.
#[test]
fn a_vector_product_with_whole_stretches_and_a_ragged_edge() {
    let is_vector = |kernel: &&str| kernel.starts_with("dots") || kernel.starts_with("axpy");
    for kernel in testing::product_kernels().into_iter().filter(is_vector) {
        for n in 5..8 {
            let mut product = Product::new(FloatType::F32, [1, n, 128], Setup::new(Architecture::Sm52));
            let order = Placement::ordered(&[kernel.starts_with("dots").into(), 0]);
            product.operands[1] = Placement { aligned: true, ..order };
            check_on(kernel, 1, product);
        }
    }
}

#[test]
fn dot_has_the_types_and_values_of_ndarray() {
    let (matrix, vector) = (array![[1.0f32, 2.0], [3.0, 4.0], [5.0, 6.0]], array![1.0f32, -2.0]);
    let (m, v) = (devices::plain().upload(&matrix).unwrap(), devices::plain().upload(&vector).unwrap());
    assert_eq!(v.dot(&v).unwrap(), vector.dot(&vector));
    assert_eq!(m.dot(&v).unwrap().to_host().unwrap(), matrix.dot(&vector));
    assert_eq!(v.dot(&m.t()).unwrap().to_host().unwrap(), vector.dot(&matrix.t()));
    assert_eq!(m.dot(&m.t()).unwrap().to_host().unwrap(), matrix.dot(&matrix.t()));
    let mut out = devices::plain().full(3, f32::NAN).unwrap();
    m.dot_into(&v, &mut out).unwrap();
    assert_eq!(out.to_host().unwrap(), matrix.dot(&vector));
}

#[test]
fn tiles_past_the_first_band_are_each_done_once() {
    for architecture in devices::ARCHITECTURES {
        for element in [FloatType::F32, FloatType::Bf16] {
            Product::new(element, [4400, 300, 8], Setup::new(architecture)).check();
        }
    }
}

/// TMA stores whole 16-byte pieces, so it must not be used for a row that ends inside one.
#[test]
fn nothing_is_stored_past_a_ragged_row() {
    for (kernel, n) in [("hopper_f16_64x64", 29), ("hopper_bf16_128x128", 68), ("hopper_tf32_64x64", 30)] {
        let mut product = Product::new(FloatType::F32, [20, n, 16], Setup::new(Architecture::Sm90));
        product.epilogue.out.aligned = true;
        product.setup.preference.kernel = Some(kernel);
        suited_to(kernel, product).check();
    }
}

/// Hopper has a path of its own for these.
#[test]
fn a_bias_a_residual_and_relu_on_aligned_rows() {
    let kernels = testing::product_kernels().into_iter().filter(|kernel| kernel.starts_with("hopper"));
    for (i, kernel) in kernels.enumerate() {
        let mut product = Product::new(FloatType::F32, [70, 264, 24], Setup::new(Architecture::Sm90));
        let (bias, activation) =
            ((i % 3 != 0).then(Placement::default), ACTIVATIONS[usize::from(i % 3 != 1)]);
        let (residual, wide) = ((i % 4 < 2).then(Placement::default), i % 2 == 0);
        product.epilogue = Epilogue { alpha: -0.75, bias, residual, activation, wide, ..Epilogue::default() };
        check_on(kernel, 1, product);
    }
}

#[test]
fn activations_hold_at_the_extremes() {
    let inputs = array![f32::NAN, -1e30, -200.0, -1e-20, 0.0, 1e-20, 200.0, 1e30, f32::INFINITY];
    let x = devices::plain().upload(&inputs.view().insert_axis(Axis(1))).unwrap();
    let one = devices::plain().upload(&Array1::ones(1)).unwrap();
    for activation in ACTIVATIONS {
        let got = Matmul::new().activation(activation).run(&x, &one).unwrap().to_host().unwrap();
        let values = inputs.mapv(|x| activate(activation, x.into())).into_dyn();
        Expected { slack: values.abs() * 1e-6, values }.check::<f32>(&got.mapv(f64::from).into_dyn());
    }
}

#[test]
fn a_split_product_gives_the_same_bits_each_time() {
    let values: Array2<f32> = normal(&[24, 6000], 1).mapv(|x| x as f32).into_dimensionality().unwrap();
    for device in devices::each_architecture() {
        let a = device.upload(&values).unwrap();
        let bits = || a.dot(&a.t()).unwrap().to_host().unwrap().mapv(f32::to_bits);
        let first = bits();
        assert!((0..3).all(|_| bits() == first));
    }
}

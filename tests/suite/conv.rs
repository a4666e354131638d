//! Convolution, its gradients and its transpose against the references, by every algorithm.

use ndarray::ArrayD;
use proptest::prelude::*;
use warpfold::testing::{self, Cluster, Preference};
use warpfold::{Activation, Algorithm, Architecture, Conv, Float, OutputOf, Precision};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::Setup;
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::placement::Placement;
use warpfold_tests::reference::{self, Slide, shape};
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::{config, run_fused, with_output};

pub const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::Auto, Algorithm::Implicit, Algorithm::Direct, Algorithm::Im2col];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    Forward,
    InputGradient,
    WeightGradient,
    Transposed,
}

pub const PASSES: [Pass; 4] = [Pass::Forward, Pass::InputGradient, Pass::WeightGradient, Pass::Transposed];

#[derive(Clone, Debug)]
pub struct Layer {
    pub pass: Pass,
    pub algorithm: Algorithm,
    pub element: FloatType,
    /// Images, groups, and each group's channels and filters.
    pub counts: [usize; 4],
    pub geometry: Geometry,
    pub operands: [Placement; 2],
    pub epilogue: Epilogue,
    pub setup: Setup,
}

impl Layer {
    pub fn new(counts: [usize; 4], geometry: Geometry, setup: Setup) -> Self {
        let (algorithm, operands, epilogue) = Default::default();
        Self {
            pass: Pass::Forward,
            algorithm,
            element: FloatType::F32,
            counts,
            geometry,
            operands,
            epilogue,
            setup,
        }
    }

    /// Puts the operands, the output and any residual in one memory order.
    pub fn placed(mut self, at: &Placement) -> Self {
        (self.operands, self.epilogue.out) = ([at.clone(), at.clone()], at.clone());
        self.epilogue.residual = self.epilogue.residual.map(|_| at.clone());
        self
    }

    /// With the element type, precision, architecture and algorithm that a kernel's name calls for.
    pub fn suited_to(mut self, kernel: &'static str) -> Self {
        (self.element, self.epilogue.precision, self.setup.architecture) = crate::catalog::needs_of(kernel);
        let is_direct = kernel.starts_with("tiled") || kernel.starts_with("grouped");
        self.algorithm = if is_direct { Algorithm::Direct } else { Algorithm::Implicit };
        self.setup.preference.kernel = Some(kernel);
        self
    }

    /// Half the cases are channels-last throughout, as the vector loads need.
    pub fn any(counts: impl Strategy<Value = [usize; 4]>) -> impl Strategy<Value = Self> {
        let choices = (
            prop::sample::select(&PASSES[..]),
            prop::sample::select(&ALGORITHMS[..]),
            prop::sample::select(&FLOAT_TYPES[..]),
        );
        let placements = ([Placement::any(), Placement::any()], any::<bool>());
        (
            choices,
            counts,
            Geometry::any(),
            placements,
            Epilogue::any(),
            Setup::any(),
            (
                prop::option::of(1..5u32),
                prop::option::of(prop::sample::select(&Cluster::ALL[..])),
                any::<Option<bool>>(),
            ),
        )
            .prop_map(
                |(
                    (pass, algorithm, element),
                    counts,
                    geometry,
                    (operands, is_last),
                    epilogue,
                    mut setup,
                    (splits, cluster, is_transposed),
                )| {
                    setup.preference = Preference { splits, cluster, is_transposed, ..Preference::default() };
                    let layer =
                        Self { pass, algorithm, element, counts, geometry, operands, epilogue, setup };
                    if is_last { layer.placed(&Placement::channels_last()) } else { layer }
                },
            )
    }

    pub fn check(&self) {
        with_output!(self.element, self.epilogue.wide, self.check_as());
    }

    /// The shapes of the input, the filters and the result of the forward convolution.
    pub fn shapes(&self) -> [Vec<usize>; 3] {
        let ([images, groups, channels, filters], slides) = (self.counts, &self.geometry.slides);
        [
            shape([images, groups * channels], slides, |slide| slide.input),
            shape([groups * filters, channels], slides, |slide| slide.window),
            shape([images, groups * filters], slides, Slide::outputs),
        ]
    }

    pub fn conv(&self) -> Conv {
        self.geometry.conv().groups(self.counts[1]).algorithm(self.algorithm)
    }

    fn check_as<T: Scalar + Float, U: Scalar + OutputOf<T>>(&self) {
        let (device, slides, groups, [x, w, y]) =
            (self.setup.device(), &self.geometry.slides, self.counts[1], self.shapes());
        type Reference = fn(&ArrayD<f64>, &ArrayD<f64>, &[Slide], usize) -> ArrayD<f64>;
        let (shapes, exact, terms): (_, Reference, usize) = match self.pass {
            Pass::Forward => ([&x, &w], reference::conv, w[1..].iter().product()),
            Pass::WeightGradient => ([&x, &y], reference::weight_grad, y.iter().product::<usize>() / y[1]),
            _ => ([&y, &w], reference::input_grad, self.counts[3] * w[2..].iter().product::<usize>()),
        };
        let [a, b] = [0, 1].map(|i| self.operands[i].input::<T>(&device, &normal(shapes[i], 10 + i as u64)));
        let magnitudes = exact(&a.values.abs(), &b.values.abs(), slides, groups);
        let mut sums = Expected::sums(
            exact(&a.values, &b.values, slides, groups),
            magnitudes.clone(),
            terms,
            T::SUM_ROUNDING,
        );
        sums.slack += &(magnitudes * self.epilogue.operand_rounding::<T>());

        let mut epilogue = self.epilogue.clone();
        if matches!(self.pass, Pass::InputGradient | Pass::WeightGradient) {
            (epilogue.activation, epilogue.bias, epilogue.residual) = (Activation::Identity, None, None);
        }
        let (mut outputs, a, b) =
            (epilogue.outputs::<U>(&device, sums.values.shape(), 1), &a.view(), &b.view());
        let conv = self.conv().alpha(epilogue.alpha).beta(epilogue.beta).precision(epilogue.precision);
        match self.pass {
            Pass::Forward => run_fused!(conv, epilogue, a, b, outputs),
            Pass::InputGradient => conv.input_grad_into(a, b, &mut outputs.out.view_mut()),
            Pass::WeightGradient => conv.weight_grad_into(a, b, &mut outputs.out.view_mut()),
            Pass::Transposed => {
                let unreached =
                    self.geometry.list(|s| (s.input + s.padding.0 + s.padding.1 - s.span()) % s.stride);
                let conv =
                    conv.padding(Geometry::explicit(slides.clone()).padding).output_padding(&unreached);
                run_fused!(conv, epilogue, a, b, outputs, transposed_into)
            }
        }
        .unwrap();
        epilogue.check(sums, &outputs);
    }
}

fn dense() -> impl Strategy<Value = [usize; 4]> {
    let width = || prop_oneof![3 => 1..12usize, 2 => prop::sample::select(&[8, 16, 32][..])];
    (1..4usize, prop::sample::select(&[1, 1, 1, 2, 3][..]), width(), width()).prop_map(Into::into)
}

fn depthwise() -> impl Strategy<Value = [usize; 4]> {
    let few = || prop::sample::select(&[1, 1, 1, 2][..]);
    (1..4usize, prop::sample::select(&[1, 4, 5, 8, 12][..]), few(), few()).prop_map(Into::into)
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn dense_layers(layer in Layer::any(dense())) {
        layer.check();
    }

    #[test]
    fn depthwise_layers(layer in Layer::any(depthwise())) {
        layer.check();
    }

    /// The planner would keep layers this small away from most kernels.
    #[test]
    fn dense_layers_on_each_kernel(layer in Layer::any(dense()), kernel in prop::sample::select(testing::convolution_kernels())) {
        let mut layer = layer.suited_to(kernel);
        // With less, thousands of pieces may each cost the emulator a whole tile of `wgmma`s.
        if layer.setup.architecture == Architecture::Sm90 && !layer.setup.device().is_gpu() {
            layer.setup.scratch_limit = layer.setup.scratch_limit.max(64 << 10);
        }
        layer.check();
    }

    /// The three passes are one trilinear form: `<conv(x, w), dy> = <x, input_grad(dy, w)> = <w, weight_grad(x, dy)>`.
    /// On small integers every precision is exact.
    #[test]
    fn the_gradients_are_adjoints(layer in Layer::any(prop_oneof![dense(), depthwise()])) {
        let (device, conv) = (layer.setup.device(), layer.conv().precision(layer.epilogue.precision));
        let [x, w, dy] = layer.shapes().map(|shape| layer.operands[0].input::<f32>(&device, &normal(&shape, shape[0] as u64).round()));
        let results = [
            (conv.run(&x.view(), &w.view()), &dy),
            (conv.input_grad(&dy.view(), &w.view(), x.values.shape()), &x),
            (conv.weight_grad(&x.view(), &dy.view(), w.values.shape()), &w),
        ];
        let forms = results.map(|(result, other)| (result.unwrap().to_host().unwrap().mapv(f64::from) * &other.values).sum());
        prop_assert_eq!(forms, [forms[0]; 3]);
    }
}

/// Not even one window fits, so sums must carry from one stretch of it to the next.
#[test]
fn a_filter_larger_than_the_scratch_limit_still_rounds_once() {
    let orders = [Placement::default(), Placement::channels_last()];
    for (element, order) in FLOAT_TYPES.into_iter().zip(orders.iter().cycle()) {
        let setup = Setup { scratch_limit: 4 << 10, ..Setup::new(Architecture::Sm52) };
        for algorithm in ALGORITHMS {
            let layer = Layer::new([2, 1, 3, 5], Geometry::square(41, 40, 1, 1), setup);
            Layer { element, algorithm, epilogue: Epilogue::full(), ..layer }.placed(order).check();
        }
    }
}

/// im2col cuts the depth into stretches, and packing cuts each stretch again. Both levels carry sums.
#[test]
fn sums_carry_through_two_levels_of_stretches() {
    let mut setup = Setup { scratch_limit: 16 << 10, ..Setup::new(Architecture::Sm90) };
    setup.preference.kernel = Some("hopper_f32_128x128");
    let layer = Layer::new([1, 1, 1, 5], Geometry::square(32, 30, 1, 0), setup);
    Layer { algorithm: Algorithm::Im2col, epilogue: Epilogue::full(), ..layer }.check();
}

/// Strides so long that runs of phases share a launch, as filters and as groups.
#[test]
fn a_transposed_layer_with_thousands_of_phases() {
    let slide = |window, stride, dilation| Slide { input: 90, window, stride, dilation, padding: (3, 1) };
    let setup = Setup::new(Architecture::Sm90);
    for (i, slides) in
        [[slide(40, 40, 1); 2], [slide(47, 38, 1), slide(33, 45, 1)], [slide(35, 37, 2), slide(41, 36, 1)]]
            .into_iter()
            .enumerate()
    {
        let layer = Layer::new([2, 1 + i % 2, 2, 3], Geometry::explicit(slides.to_vec()), setup);
        let layer = Layer { pass: Pass::Transposed, epilogue: Epilogue::full(), ..layer };
        for algorithm in ALGORITHMS {
            let kernels = crate::catalog::launched(setup, || Layer { algorithm, ..layer.clone() }.check());
            assert!(kernels.len() < 1000, "{} launches for {layer:?}", kernels.len());
        }
    }
}

/// The windows are larger than a stage of the direct kernel, and have few positions or many.
#[test]
fn large_windows() {
    for (counts, geometry) in
        [([2, 1, 2, 7], Geometry::square(130, 120, 1, 0)), ([1, 2, 1, 1], Geometry::square(70, 61, 1, 30))]
    {
        for pass in &PASSES[..if counts[3] > 1 { 1 } else { 3 }] {
            let layer = Layer::new(counts, geometry.clone(), Setup::new(Architecture::Sm52));
            Layer { pass: *pass, algorithm: Algorithm::Direct, ..layer }.check();
        }
    }
}

/// TMA has few bits for padding, strides and taps, and fewer with more axes. Past them, another kernel must take over.
#[test]
fn windows_at_and_past_the_limits_of_tma() {
    let slide = |input, window, stride, dilation, padding| Slide {
        input,
        window,
        stride,
        dilation,
        padding: (padding, padding - padding.min(1)),
    };
    let plain = slide(2, 1, 1, 1, 0);
    for past in [0, 1] {
        let all = [
            vec![slide(40, 2, 8 + past, 1, 0)],
            vec![slide(3, 2, 1, 1, 128 + past), plain],
            vec![plain, slide(140, 2, 1, 255 + past, 128)],
            vec![plain, slide(3, 2, 1, 1, 16 + past), plain],
            vec![slide(20, 2, 1, 31 + past, 16), plain, plain],
        ];
        for slides in all {
            let layer = Layer::new([1, 1, 64, 8], Geometry::explicit(slides), Setup::new(Architecture::Sm90));
            let layer = layer.placed(&Placement::channels_last()).suited_to("hopper_bf16_64x64");
            let kernels = crate::catalog::launched(layer.setup, || layer.check());
            assert!(past == 1 || kernels.contains(&"hopper_bf16_64x64"), "{layer:?} ran {kernels:?}");
        }
    }
}

#[test]
fn a_split_convolution_keeps_subnormal_values() {
    for (channels, splits) in [(3, 1), (40, 3)] {
        let mut layer =
            Layer::new([2, 1, channels, 6], Geometry::square(9, 3, 1, 1), Setup::new(Architecture::Sm90));
        layer.setup.preference.splits = Some(splits);
        let layer = layer.suited_to("hopper_f32_128x128");
        let (device, conv) = (layer.setup.device(), layer.conv().precision(Precision::Full));
        let ([x, w, dy], tiny) = (layer.shapes().map(|shape| normal(&shape, 1).round()), 2f64.powi(-140));
        let up = |host: &ArrayD<f64>, scale: f64| {
            device.upload(&host.mapv(|value| (value * scale) as f32)).unwrap()
        };
        let results = [
            (conv.run(&up(&x, tiny), &up(&w, 1.0)), reference::conv(&x, &w, &layer.geometry.slides, 1)),
            (
                conv.weight_grad(&up(&x, 1.0), &up(&dy, tiny), w.shape()),
                reference::weight_grad(&x, &dy, &layer.geometry.slides, 1),
            ),
        ];
        for (got, exact) in results {
            assert_eq!(got.unwrap().to_host().unwrap().mapv(f64::from), exact * tiny);
        }
    }
}

//! Convolution, im2col and col2im against the references.

use ndarray::{Array4, Ix3};
use proptest::prelude::*;
use warpfold::{Architecture, Conv, Float, OutputOf, Padding, Window};
use warpfold_tests::check::Expected;
use warpfold_tests::devices::{self, Setup};
use warpfold_tests::epilogue::Epilogue;
use warpfold_tests::placement::Placement;
use warpfold_tests::reference::{self, Slide, shape};
use warpfold_tests::scalar::{FLOAT_TYPES, FloatType, Scalar, normal};
use warpfold_tests::{config, run_fused, with_float, with_output};

/// A window's movement, and the padding option that asks for it.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub slides: Vec<Slide>,
    pub padding: Padding,
}

impl Geometry {
    pub fn explicit(slides: Vec<Slide>) -> Self {
        Self {
            padding: Padding::explicit(&slides.iter().map(|slide| slide.padding).collect::<Vec<_>>()),
            slides,
        }
    }

    fn any() -> impl Strategy<Value = Self> {
        let slide = |longest: usize, widest: usize| {
            (1..=longest, 1..=widest, 1..4usize, 1..4usize, (0..3usize, 0..3usize)).prop_map(
                |(input, window, stride, dilation, padding)| Slide {
                    input,
                    window,
                    stride,
                    dilation,
                    padding,
                },
            )
        };
        let axes = |count: usize, longest, widest| prop::collection::vec(slide(longest, widest), count);
        let named = prop::option::weighted(
            0.4,
            prop::sample::select(&[Padding::Same, Padding::SameLower, Padding::Full][..]),
        );
        (prop_oneof![axes(1, 150, 9), axes(2, 14, 4), axes(3, 5, 3)], named).prop_map(
            |(mut slides, named)| {
                for slide in &mut slides {
                    let same = ((slide.input.div_ceil(slide.stride) - 1) * slide.stride + slide.span())
                        .saturating_sub(slide.input);
                    slide.padding = match named {
                        Some(Padding::Same) => (same / 2, same - same / 2),
                        Some(Padding::SameLower) => (same - same / 2, same / 2),
                        Some(_) => (slide.span() - 1, slide.span() - 1),
                        None => (
                            slide.padding.0,
                            slide.padding.1.max(slide.span().saturating_sub(slide.input + slide.padding.0)),
                        ),
                    };
                }
                named.map_or(Self::explicit(slides.clone()), |padding| Self { slides, padding })
            },
        )
    }

    fn list(&self, value: impl Fn(&Slide) -> usize) -> Vec<usize> {
        self.slides.iter().map(value).collect()
    }

    pub fn window(&self) -> Window {
        let window = Window::new(&self.list(|slide| slide.window)).padding(self.padding);
        window.stride(&self.list(|slide| slide.stride)).dilation(&self.list(|slide| slide.dilation))
    }

    pub fn conv(&self) -> Conv {
        Conv::new()
            .padding(self.padding)
            .stride(&self.list(|slide| slide.stride))
            .dilation(&self.list(|slide| slide.dilation))
    }
}

#[derive(Clone, Debug)]
struct Layer {
    element: FloatType,
    /// Images, groups, and each group's channels and filters.
    counts: [usize; 4],
    geometry: Geometry,
    operands: [Placement; 2],
    epilogue: Epilogue,
    setup: Setup,
}

impl Layer {
    fn any() -> impl Strategy<Value = Self> {
        let (element, counts) = (prop::sample::select(&FLOAT_TYPES[..]), [1..3usize, 1..4, 1..10, 1..12]);
        (
            element,
            counts,
            Geometry::any(),
            [Placement::any(), Placement::any()],
            Epilogue::any(),
            Setup::any(),
        )
            .prop_map(|(element, counts, geometry, operands, epilogue, setup)| Self {
                element,
                counts,
                geometry,
                operands,
                epilogue,
                setup,
            })
    }

    fn check(&self) {
        with_output!(self.element, self.epilogue.wide, self.check_as());
    }

    fn check_as<T: Scalar + Float, U: Scalar + OutputOf<T>>(&self) {
        let (device, slides) = (self.setup.device(), &self.geometry.slides);
        let [images, groups, channels, filters] = self.counts;
        let x = self.operands[0]
            .input::<T>(&device, &normal(&shape([images, groups * channels], slides, |s| s.input), 10));
        let w = self.operands[1]
            .input::<T>(&device, &normal(&shape([groups * filters, channels], slides, |s| s.window), 11));
        let magnitudes = reference::conv(&x.values.abs(), &w.values.abs(), slides, groups);
        let values = reference::conv(&x.values, &w.values, slides, groups);
        let mut sums =
            Expected::sums(values, magnitudes.clone(), w.values.len() / (groups * filters), T::SUM_ROUNDING);
        sums.slack += &(magnitudes * self.epilogue.operand_rounding::<T>());

        let mut outputs = self.epilogue.outputs::<U>(&device, sums.values.shape(), 1);
        run_fused!(self.geometry.conv().groups(groups), self.epilogue, &x.view(), &w.view(), outputs)
            .unwrap();
        self.epilogue.check(sums, &outputs);
    }
}

/// Checks im2col on random images, and col2im on random columns.
pub fn check_window<T: Scalar + Float>(
    geometry: &Geometry,
    planes: [usize; 2],
    at: &[Placement; 2],
    setup: Setup,
) {
    let (device, slides, window) = (setup.device(), &geometry.slides, geometry.window());
    let x = at[0].input::<T>(&device, &normal(&shape(planes, slides, |slide| slide.input), 10));
    let expected = reference::im2col(&x.values, slides);
    let mut columns = at[1].blank::<T>(&device, expected.shape());
    window.im2col_into(&x.view(), &mut columns.view_mut().into_dimensionality::<Ix3>().unwrap()).unwrap();
    assert_eq!(columns.read(), expected);

    let columns = at[1].input::<T>(&device, &normal(expected.shape(), 11));
    let mut image = at[0].blank::<T>(&device, x.values.shape());
    window.col2im_into(&columns.view().into_dimensionality::<Ix3>().unwrap(), &mut image.view_mut()).unwrap();
    let [values, magnitudes] =
        [columns.values.clone(), columns.values.abs()].map(|c| reference::col2im(&c, slides));
    Expected::sums(values, magnitudes, expected.shape()[1] / planes[1], T::SUM_ROUNDING)
        .check::<T>(&image.read());
}

proptest! {
    #![proptest_config(config(160))]

    #[test]
    fn convolutions(layer in Layer::any()) {
        layer.check();
    }

    #[test]
    fn im2col_and_col2im(
        element in prop::sample::select(&FLOAT_TYPES[..]),
        geometry in Geometry::any(),
        planes in [1..4usize, 1..6],
        placements in [Placement::any(), Placement::any()],
        setup in Setup::any(),
    ) {
        with_float!(element, check_window(&geometry, planes, &placements, setup));
    }
}

/// Not even one column of this im2col matrix fits, so sums must carry from one stretch of it to the next.
#[test]
fn a_filter_larger_than_the_scratch_limit_still_rounds_once() {
    let slide = Slide { input: 42, window: 40, stride: 1, dilation: 1, padding: (1, 0) };
    let orders = [[0, 1, 2, 3], [0, 3, 1, 2]].map(|ranks| Placement::ordered(&ranks));
    for (element, order) in FLOAT_TYPES.into_iter().zip(orders.iter().cycle()) {
        let setup = Setup { scratch_limit: 4 << 10, ..Setup::new(Architecture::Sm52) };
        let (geometry, operands) = (Geometry::explicit(vec![slide; 2]), [order.clone(), order.clone()]);
        Layer { element, counts: [2, 1, 3, 5], geometry, operands, epilogue: Epilogue::full(), setup }
            .check();
    }
}

/// im2col cuts the depth into stretches, and packing cuts each stretch again. Both levels carry sums.
#[test]
fn sums_carry_through_two_levels_of_stretches() {
    let slide = Slide { input: 32, window: 30, stride: 1, dilation: 1, padding: (0, 0) };
    let mut setup = Setup { scratch_limit: 16 << 10, ..Setup::new(Architecture::Sm90) };
    setup.preference.kernel = Some("hopper_f32_128x128");
    let (geometry, operands) = (Geometry::explicit(vec![slide; 2]), Default::default());
    Layer {
        element: FloatType::F32,
        counts: [1, 1, 1, 5],
        geometry,
        operands,
        epilogue: Epilogue::full(),
        setup,
    }
    .check();
}

#[test]
fn the_result_keeps_the_memory_order_of_the_input() {
    let device = devices::plain();
    for channels in [1, 3] {
        let w = device.upload(&Array4::<f32>::ones((4, channels, 3, 3))).unwrap();
        let first = device.upload(&Array4::ones((2, channels, 6, 7))).unwrap();
        assert!(Conv::new().run(&first, &w).unwrap().is_standard_layout());
        let last = device.upload(&Array4::ones((2, 6, 7, channels))).unwrap();
        let y = Conv::new().run(&last.permuted_axes([0, 3, 1, 2]), &w).unwrap();
        assert!(y.permuted_axes([0, 2, 3, 1]).is_standard_layout());
        assert_eq!(y.to_host().unwrap(), Array4::from_elem((2, 4, 4, 5), 9.0 * channels as f32));
    }
}

#[test]
fn empty_axes_give_empty_results_or_the_bias() {
    let device = devices::plain();
    let zeros = |shape: [usize; 3]| device.zeros::<f32, _>(shape).unwrap();
    assert_eq!(Conv::new().run(&zeros([0, 2, 5]), &zeros([3, 2, 2])).unwrap().shape(), [0, 3, 4]);
    assert_eq!(Conv::new().run(&zeros([1, 2, 5]), &zeros([0, 2, 2])).unwrap().shape(), [1, 0, 4]);
    assert_eq!(Window::new(2).im2col(&zeros([1, 0, 5])).unwrap().shape(), [1, 0, 4]);
    let bias = device.full(3, 7.0f32).unwrap();
    for (x, w) in [([1, 0, 3], [3, 0, 2]), ([1, 2, 0], [3, 2, 2])] {
        let y = Conv::new().padding(1).bias(&bias).run(&zeros(x), &zeros(w)).unwrap();
        assert_eq!((y.min().unwrap(), y.max().unwrap()), (7.0, 7.0));
    }
}

//! Windows of every shape, as the references and as warpfold take them.

use crate::reference::Slide;
use proptest::prelude::*;
use warpfold::{Conv, Padding, Window};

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

    /// The same movement on two axes.
    pub fn square(input: usize, window: usize, stride: usize, padding: usize) -> Self {
        Self::explicit(vec![Slide { input, window, stride, dilation: 1, padding: (padding, padding) }; 2])
    }

    pub fn any() -> impl Strategy<Value = Self> {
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

    pub fn list(&self, value: impl Fn(&Slide) -> usize) -> Vec<usize> {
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

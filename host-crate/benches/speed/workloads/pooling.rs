//! The shape of a pooling layer.

use super::{Array, Mode, Order, Sliding, Stored};
use warpfold::{Float, Window};

#[derive(Clone)]
pub struct Pooling {
    pub mode: Mode,
    /// Or else it is a mean, in which the padding counts.
    pub is_max: bool,
    pub is_gradient: bool,
    pub images: usize,
    pub channels: usize,
    pub sliding: Sliding,
    pub order: Order,
}

impl Pooling {
    /// Reads `max` or `mean`, and then `:images,channels,side,window,stride,padding:order`. `:dx` asks for the
    /// gradient.
    pub fn parse(mode: Mode, fields: &[&str]) -> Option<Self> {
        let (&[function @ ("max" | "mean"), sizes, order], pass @ ([] | ["dx"])) =
            fields.split_first_chunk()?
        else {
            return None;
        };
        let [images, channels, sides, window, stride, padding] = sizes.split(',').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (order, rank) = Order::named(order)?;
        Some(Self {
            mode,
            is_max: function == "max",
            is_gradient: !pass.is_empty(),
            images: images.parse().ok()?,
            channels: channels.parse().ok()?,
            sliding: Sliding::parse(rank, [sides, window, stride, padding, "1"])?,
            order,
        })
    }

    pub fn function(&self) -> &'static str {
        if self.is_max { "max" } else { "mean" }
    }

    pub fn name(&self) -> String {
        let Self { mode, images, channels, sliding: Sliding { stride, .. }, .. } = *self;
        let ([sides, window, padding], order) = (self.sliding.show(), self.order.name(self.sliding.rank()));
        let (mode, function, pass) =
            (mode.name(), self.function(), if self.is_gradient { " dx" } else { "" });
        format!(
            "{mode} {function} pool {images},{channels},{sides},{window},{stride},{padding} {order}{pass}"
        )
    }

    /// Of the forward pass's input and output.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        [self.sliding.sides.clone(), self.sliding.out_sides()]
            .map(|sides| [vec![self.images, self.channels], sides].concat())
    }

    /// The operands, and then the result.
    pub fn arrays(&self) -> Vec<Stored> {
        let [x, y] = self.shapes().map(|shape| self.order.store(&shape));
        match (self.is_gradient, self.is_max) {
            (false, _) => vec![x, y],
            (true, false) => vec![y, x],
            (true, true) => vec![x.clone(), y, x],
        }
    }

    pub fn run<T: Float>(&self, operands: &[&Array<T>], out: &mut Array<T>) -> warpfold::Result<()> {
        let Sliding { window, padding, stride, .. } = &self.sliding;
        let window = Window::new(&window[..]).stride(*stride).padding(&padding[..]);
        match (self.is_gradient, self.is_max) {
            (false, true) => window.max_pool_into(operands[0], out),
            (false, false) => window.mean_pool_into(operands[0], out),
            (true, true) => window.max_pool_grad_into(operands[0], operands[1], out),
            (true, false) => window.mean_pool_grad_into(operands[0], out),
        }
    }
}

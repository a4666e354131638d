//! One stock of normal random numbers, on the host and the device, that every row cuts its operands from.

use crate::peer::Peer;
use crate::workloads::Stored;
use anyhow::{Result, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;
use warpfold::half::{bf16, f16};
use warpfold::ndarray::{Array1, Array2, ArrayView, Axis, Dimension, IntoDimension, Ix1, Ix2, IxDyn, s};
use warpfold::{Data, Device, DeviceArray, DeviceArrayBase, Element, Float, Precision};

pub struct Noise {
    host: Array1<f32>,
    device: DeviceArray<f32, Ix1>,
}

impl Noise {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        let mut host = vec![0.0; len];
        host.par_chunks_mut(1 << 20).enumerate().for_each(|(seed, chunk)| {
            let mut random = SmallRng::seed_from_u64(seed as u64);
            chunk.fill_with(|| random.sample(StandardNormal));
        });
        let host = Array1::from(host);
        Ok(Self { device: device.upload(&host)?, host })
    }

    pub fn device(&self) -> &Device {
        self.device.device()
    }

    pub fn host(&self) -> &[f32] {
        self.host.as_slice().expect("it is contiguous")
    }

    /// Hands the first `len` numbers to the peer, through a file.
    pub fn share(&self, peer: &mut Peer, len: usize) -> Result<()> {
        let path = std::env::temp_dir().join(format!("warpfold-noise-{}", std::process::id()));
        let bytes: Vec<[u8; 4]> = self.host()[..len].iter().map(|value| value.to_ne_bytes()).collect();
        std::fs::write(&path, bytes.as_flattened())?;
        let loaded = peer.load(&path, len);
        std::fs::remove_file(path)?;
        loaded
    }

    /// A row-major matrix of `f` of the numbers from `start` on.
    pub fn mapped(
        &self,
        start: usize,
        shape: [usize; 2],
        f: impl Fn(f32) -> f32 + Sync,
    ) -> Result<DeviceArray<f32, Ix2>> {
        let values = (start..start + shape[0] * shape[1]).into_par_iter().map(|i| f(self.host[i])).collect();
        Ok(self.device().upload(&Array2::from_shape_vec(shape, values)?)?)
    }

    /// A row-major array of the numbers from `start` on, and the same numbers before they were rounded to `T`.
    pub fn cut<T: Float, E: IntoDimension>(&self, start: usize, shape: E) -> Result<Operand<'_, T, E::Dim>> {
        let shape = shape.into_dimension();
        let range = s![start..start + shape.size()];
        let device = self.device.slice(range).cast()?.into_shape(shape.clone())?;
        Ok(Operand { device, host: self.host.slice(range).into_shape_with_order(shape)? })
    }

    /// As [`Self::cut`], in another memory order.
    pub fn cut_as<T: Float>(
        &self,
        start: usize,
        Stored { shape, axes }: &Stored,
    ) -> Result<Operand<'_, T, IxDyn>> {
        let Operand { device, host } = self.cut(start, &shape[..])?;
        Ok(Operand { device: device.into_permuted_axes(&axes[..]), host: host.permuted_axes(&axes[..]) })
    }
}

pub struct Operand<'a, T, D> {
    pub device: DeviceArray<T, D>,
    pub host: ArrayView<'a, f32, D>,
}

pub trait Real: Float {
    /// The most relative error in rounding to this type.
    const ROUNDING: f64;
    fn from_f32(value: f32) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! real {
    ($($ty:ty: $bits:literal, $from:expr;)*) => {$(
        impl Real for $ty {
            const ROUNDING: f64 = 1.0 / (1u64 << $bits) as f64;

            fn from_f32(value: f32) -> Self {
                $from(value)
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

real! { f32: 24, f32::from; f64: 53, f64::from; f16: 11, f16::from_f32; bf16: 8, bf16::from_f32; }

pub fn bytes_of<T: Element>(array: &DeviceArray<T, impl Dimension>) -> usize {
    array.len() * size_of::<T>()
}

/// An element of an output.
pub struct Sample {
    pub index: Vec<usize>,
    pub value: f64,
}

/// The first, the last and some random elements of an output that began as NaN, once all of it has been written.
pub fn samples<T: Real, D: Dimension>(out: &DeviceArrayBase<impl Data, T, D>) -> Result<Vec<Sample>> {
    ensure!(!out.max()?.to_f64().is_nan(), "some of the output was not written");
    let mut random = SmallRng::seed_from_u64(1);
    let sample = |number: usize| {
        let pick =
            |&len: &usize| [0, len - 1].get(number).copied().unwrap_or_else(|| random.random_range(0..len));
        let index: Vec<usize> = out.shape().iter().map(pick).collect();
        let element = index.iter().fold(out.view().into_dyn(), |view, &i| view.index_axis_move(Axis(0), i));
        Ok(Sample { index, value: element.into_shape(())?.to_host()?.into_scalar().to_f64() })
    };
    (0..32).map(sample).collect()
}

/// Checks that each of the [`samples`] is what `want` gives for its index, up to a few roundings of that or of 1.
pub fn check_values<T: Real, D: Dimension>(
    out: &DeviceArrayBase<impl Data, T, D>,
    want: impl Fn(&[usize]) -> f64 + Sync,
) -> Result<()> {
    samples(out)?.par_iter().try_for_each(|Sample { index, value }| {
        let want = want(index);
        let bound = (2.0 * T::ROUNDING + 8.0 * f32::ROUNDING) * want.abs().max(1.0);
        ensure!((value - want).abs() <= bound, "element {index:?} is {value}, and should be {want}");
        Ok(())
    })
}

/// Checks that each of the [`samples`] is `finish` of the sum of the products that `terms` gives for its index.
pub fn check_sums<T: Real, D: Dimension, I: Iterator<Item = (f32, f32)>>(
    out: &DeviceArrayBase<impl Data, T, D>,
    precision: Precision,
    finish: impl Fn(f64) -> f64 + Sync,
    terms: impl Fn(&[usize]) -> I + Sync,
) -> Result<()> {
    samples(out)?.par_iter().try_for_each(|Sample { index, value }| {
        let products = terms(index).map(|(a, b)| rounded::<T>(a) * rounded::<T>(b));
        let (sum, squares, count) =
            products.fold((0.0, 0.0, 0.0), |(s, q, n), p| (s + p, q + p * p, n + 1.0));
        let (want, accumulator) = (finish(sum), T::ROUNDING.min(f32::ROUNDING));
        // Rounding errors add as a random walk does, but tensor cores truncate, which adds up in one direction.
        let summing = accumulator * (8.0 * f64::sqrt(count) + count / 8.0).min(4096.0);
        let operands = if precision == Precision::Tf32 { 8.0 * f16::ROUNDING } else { 0.0 };
        // An epilogue rounds its addends, and has an activation's error.
        let finishing = if want == sum { 0.0 } else { 16.0 * accumulator * want.abs().max(1.0) };
        let bound = T::ROUNDING * want.abs() + (summing + operands) * f64::sqrt(squares) + finishing;
        ensure!(
            (value - want).abs() <= bound,
            "element {index:?} is {value}, and should be {want} within {bound}"
        );
        Ok(())
    })
}

/// Checks an output's last row against the peer's, within a `bound` that is given the largest magnitude there.
pub fn check_last_row<T: Real>(
    out: &DeviceArray<T, Ix2>,
    theirs: &[f64],
    bound: impl FnOnce(f64) -> f64,
) -> Result<()> {
    let bound = bound(theirs.iter().fold(0.0, |largest: f64, value| largest.max(value.abs())));
    let ours = out.index_axis(Axis(0), out.nrows() - 1).to_host()?;
    let agrees = ours.iter().zip(theirs).all(|(ours, theirs)| (ours.to_f64() - theirs).abs() <= bound);
    ensure!(agrees && theirs.len() == ours.len(), "the last row is not within {bound} of the peer's");
    Ok(())
}

/// A number of the stock, as an operand of this type holds it.
pub fn rounded<T: Real>(value: f32) -> f64 {
    T::from_f32(value).to_f64()
}

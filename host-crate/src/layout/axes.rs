//! Axes that run through several arrays at once, and their merging into as few as possible.

use super::PerAxis;
use warpfold_kernels::index::Layout;

/// A length, and a stride in each of `N` arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis<const N: usize> {
    pub len: u64,
    pub strides: [i64; N],
}

/// Fastest first.
pub type Axes<const N: usize> = PerAxis<Axis<N>>;

impl<const N: usize> Axis<N> {
    pub const UNIT: Self = Self { len: 1, strides: [0; N] };

    pub fn new(len: usize, strides: [isize; N]) -> Self {
        Self { len: len as u64, strides: strides.map(|stride| stride as i64) }
    }

    /// One axis that does the work of this one and a slower one, if there is such.
    pub fn merge(self, slower: Self) -> Option<Self> {
        let continues = |i: usize| self.strides[i].checked_mul(self.len as i64) == Some(slower.strides[i]);
        match (self.len, slower.len) {
            (1, _) => Some(slower),
            (_, 1) => Some(self),
            _ => (0..N).all(continues).then(|| Self { len: self.len * slower.len, ..self }),
        }
    }

    /// The offsets of position `index`.
    pub fn at(&self, index: u64) -> [i64; N] {
        self.strides.map(|stride| stride.wrapping_mul(index as i64))
    }

    /// Turns the axis round, and moves the `origin` to its other end.
    pub fn reverse(&mut self, origin: &mut [i64; N]) {
        *origin = add(*origin, self.at(self.len - 1));
        self.strides = self.strides.map(|stride| -stride);
    }
}

pub fn add<const N: usize>(a: [i64; N], b: [i64; N]) -> [i64; N] {
    std::array::from_fn(|i| a[i].wrapping_add(b[i]))
}

/// Sorts axes into the memory order of array `key`, broadcast ones last, and merges those that it can.
pub fn simplify<const N: usize>(axes: impl IntoIterator<Item = Axis<N>>, key: usize) -> Axes<N> {
    let mut sorted: Axes<N> = axes.into_iter().filter(|axis| axis.len != 1).collect();
    sorted.sort_by_key(|axis| axis.strides[key].unsigned_abs().wrapping_sub(1));
    let mut merged = Axes::new();
    for axis in sorted {
        match merged.last_mut().and_then(|last: &mut Axis<N>| Some((last.merge(axis)?, last))) {
            Some((both, last)) => *last = both,
            None => merged.push(axis),
        }
    }
    merged
}

/// Reverses the axes that run backwards in array `key`, and returns the offsets of the new first element.
pub fn make_ascending<const N: usize>(axes: &mut [Axis<N>], key: usize) -> [i64; N] {
    let mut origin = [0; N];
    axes.iter_mut().filter(|axis| axis.strides[key] < 0).for_each(|axis| axis.reverse(&mut origin));
    origin
}

pub fn size<const N: usize>(axes: &[Axis<N>]) -> u64 {
    axes.iter().fold(1, |size, axis| size.saturating_mul(axis.len))
}

/// For a kernel, which can usually walk [`MAX_AXES`](warpfold_kernels::index::MAX_AXES).
pub fn layout<const N: usize, const INNER: usize>(axes: &[Axis<N>]) -> Layout<N, INNER> {
    Layout::new(&axes.iter().map(|axis| (axis.len, axis.strides)).collect::<PerAxis<_>>())
}

/// The `most` longest axes, in their order, and the others, which the host can loop over.
pub fn peel<const N: usize>(mut axes: Axes<N>, most: usize) -> (Axes<N>, Axes<N>) {
    let mut others = Axes::new();
    while axes.len() > most {
        let shortest =
            (0..axes.len()).rev().min_by_key(|&i| axes[i].len).expect("there are over `most` axes");
        others.push(axes.remove(shortest));
    }
    (axes, others)
}

/// The offsets of every position along some axes.
pub fn positions<const N: usize>(axes: &[Axis<N>]) -> impl Iterator<Item = [i64; N]> {
    (0..size(axes)).map(move |mut index| {
        axes.iter().fold([0; N], |offsets, axis| {
            let coordinate = index % axis.len;
            index /= axis.len;
            add(offsets, axis.at(coordinate))
        })
    })
}

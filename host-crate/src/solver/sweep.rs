//! Both of a step's products in one pass over the matrix, where its shape allows.

use crate::error::Call;
use crate::plan::{Plan, entry};
use crate::{DeviceArray, DeviceView, Real, Result};
use ndarray::{Axis, Ix1, Ix2, s};
use warpfold_kernels::catalog::SWEEP;
use warpfold_kernels::solver::sweep::{LONGEST_ROW_BYTES, SweepParams};

/// A block waits once for each row, and the loads of a shorter one would not cover that.
const SHORTEST_ROW_BYTES: usize = 12 << 10;
/// A block adds its rows up serially, and a longer sum would drift.
const MOST_BLOCK_ROWS: usize = 256;

pub struct Sweep<T> {
    blocks: usize,
    /// The blocks' shares, and then `y`.
    written: DeviceArray<T, Ix1>,
    /// `-A^T f(y)` and `-A^T r`.
    sums: DeviceArray<T, Ix2>,
}

/// What a sweep takes. These are arrays of their own, so they are contiguous and aligned. `None` stands for zeros.
pub struct SweepVectors<'a, T> {
    pub x: &'a DeviceArray<T, Ix1>,
    pub b: Option<&'a DeviceArray<T, Ix1>>,
    pub r: Option<&'a DeviceArray<T, Ix1>>,
}

/// What a sweep gives: `y = A x + b`, `-A^T f(y)` and `-A^T r`.
pub struct Swept<'a, T> {
    pub y: DeviceView<'a, T, Ix1>,
    pub back_from_y: DeviceView<'a, T, Ix1>,
    pub back_from_r: DeviceView<'a, T, Ix1>,
}

impl<T: Real> Sweep<T> {
    /// `None` unless `a` has aligned rows of a length that suits, and so many that the blocks' shares are small beside it.
    pub fn new(a: &DeviceView<'_, T, Ix2>) -> Result<Option<Self>> {
        let (device, (rows, columns)) = (a.device(), a.dim());
        let wave = device.properties().multiprocessors as usize;
        let blocks = rows.div_ceil(MOST_BLOCK_ROWS).next_multiple_of(wave);
        // The shares of a broadcast row could be far larger than it is.
        let suits = a.operand().tensor.has_vectors(1, 16 / size_of::<T>())
            && a.strides()[0] != 0
            && (SHORTEST_ROW_BYTES..=LONGEST_ROW_BYTES).contains(&(columns * size_of::<T>()))
            && (8 * wave..1 << 31).contains(&rows);
        let allocate = || {
            Ok(Self {
                blocks,
                written: device.zeros(2 * blocks * columns + rows)?,
                sums: device.zeros((2, columns))?,
            })
        };
        suits.then(allocate).transpose()
    }

    /// With `A = scale * a`, and an `f` that zeroes what is within `dead_zone`.
    pub fn run(
        &mut self,
        a: &DeviceView<'_, T, Ix2>,
        scale: f64,
        SweepVectors { x, b, r }: SweepVectors<'_, T>,
        dead_zone: f64,
    ) -> Result<Swept<'_, T>> {
        let ((rows, columns), address) =
            (a.dim(), |vector: Option<&DeviceArray<T, Ix1>>| vector.map_or(0, DeviceArray::device_ptr));
        let shares = self.written.slice(s![..2 * self.blocks * columns]);
        let params = SweepParams {
            a: a.device_ptr(),
            row_stride: a.strides()[0] as i64,
            rows: rows as u32,
            row_vectors: (columns * size_of::<T>() / 16) as u32,
            x: x.device_ptr(),
            b: address(b),
            r: address(r),
            scale,
            dead_zone,
            y: self.swept().y.device_ptr(),
            shares: shares.device_ptr(),
        };
        let inputs: Vec<_> =
            [Some(x), b, r].into_iter().flatten().map(DeviceArray::operand).chain([a.operand()]).collect();
        let build = |plan: &mut Plan| plan.launch(entry(SWEEP, T::DTYPE), self.blocks as u64, params);
        a.device().execute(
            Call { name: "solve", shapes: &[a.shape()] },
            &inputs,
            self.written.operand(),
            &build,
        )?;
        shares.into_shape((self.blocks, 2, columns))?.sum_axis_into(Axis(0), &mut self.sums)?;
        Ok(self.swept())
    }

    /// What the last sweep gave.
    pub fn swept(&self) -> Swept<'_, T> {
        Swept {
            y: self.written.slice(s![self.blocks * self.sums.len()..]),
            back_from_y: self.sums.index_axis(Axis(0), 0),
            back_from_r: self.sums.index_axis(Axis(0), 1),
        }
    }
}

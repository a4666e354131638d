//! k-means and nearest neighbours. Each point is a row.

use warpfold::ndarray::{Axis, Ix1, Ix2, s};
use warpfold::{DeviceArray, Matmul, Reduce, Result, Zip};

pub type Points = DeviceArray<f32, Ix2>;

/// The squared distance from each query to each point, less the query's squared length, which changes no order.
fn distances(queries: &Points, points: &Points) -> Result<DeviceArray<f32, Ix2>> {
    let squares = Zip::from(points).map_reduce(Reduce::sum().axes(&[1]), |&x| x * x)?;
    Matmul::new().alpha(-2.0).bias(&squares.slice(s![.., 0])).run(queries, &points.t())
}

/// The ids of each query's `k` nearest points, from the nearest.
pub fn nearest(queries: &Points, points: &Points, k: usize) -> Result<DeviceArray<u64, Ix2>> {
    Ok(distances(queries, points)?.bottom_k(k, Axis(1))?.1)
}

/// Gives each point to its nearest centre, and moves each centre that has points to their mean.
pub fn step(points: &Points, centres: &mut Points) -> Result<DeviceArray<u64, Ix1>> {
    let (device, owners) = (points.device(), distances(points, centres)?.argmin_axis(Axis(1))?);
    let (mut sums, mut counts) = (centres.zeros_like()?, device.zeros((centres.nrows(), 1))?);
    sums.index_add(Axis(0), &owners, points)?;
    counts.index_add(Axis(0), &owners, &device.full((), 1)?)?;
    Zip::from(centres).and(&sums).and_broadcast(&counts).for_each(|centre, &sum, &count| {
        *centre = count.greater(0).select(sum / count.cast::<f32>(), *centre);
    })?;
    Ok(owners)
}

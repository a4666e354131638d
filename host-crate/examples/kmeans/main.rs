//! Finds the clusters in generated points by k-means, and then each centre's nearest points.

mod clusters;

use warpfold::ndarray::{Axis, s};
use warpfold::{Device, Random, Reduce, Zip};

const POINTS: usize = 4000;
const DIMENSIONS: usize = 16;
const CLUSTERS: usize = 8;

fn main() -> warpfold::Result<()> {
    let device = Device::auto()?;
    let mut random = Random::new(&device, 0)?;
    let sources = random.normal::<f32, _>((CLUSTERS, DIMENSIONS))?.mul(2.0)?;
    let origins = random.uniform::<f32, _>(POINTS)?.mapv(|u| (u * CLUSTERS as f32).cast::<u64>())?;
    let points = sources.take(Axis(0), &origins)?.add(&random.normal((POINTS, DIMENSIONS))?)?;

    let mut centres = points.slice(s![..CLUSTERS, ..]).to_owned()?;
    let (step, owners) = device.record(|| clusters::step(&points, &mut centres))?;
    for round in 1..=8 {
        step.replay()?;
        let own_centres = centres.take(Axis(0), &owners)?;
        let error =
            Zip::from(&points).and(&own_centres).map_reduce(Reduce::mean(), |&x, &c| (x - c).powi(2))?;
        println!("step {round}: mean squared error {:.3}", error.sum()?);
    }
    println!("the points nearest to each centre:\n{}", clusters::nearest(&centres, &points, 5)?);
    Ok(())
}

//! The program of `docs/guide.md`, line for line.

use warpfold::ndarray::{Ix1, Ix2, array};
use warpfold::{Data, DataMut, Device, DeviceArray, DeviceArrayBase, Float, Random, Result, Zip, from_f64, to_f64};

fn main() -> Result<()> {
    let device = Device::auto()?;
    let truth = device.upload(&array![2.0f32, -3.0])?;
    let mut random = Random::new(&device, 1)?;
    let x = random.normal((1000, 2))?;
    let y = x.dot(&truth)?.add(&random.normal(1000)?.mul(0.1)?)?;
    println!("{:.2}", fit(&x, &y)?.to_host()?);
    Ok(())
}

/// One step of gradient descent on the mean squared error.
fn step<T: Float>(
    weights: &mut DeviceArrayBase<impl DataMut, T, Ix1>,
    x: &DeviceArrayBase<impl Data, T, Ix2>,
    y: &DeviceArrayBase<impl Data, T, Ix1>,
) -> Result<()> {
    let errors = x.dot(&*weights)?.sub(y)?;
    let gradient = x.t().dot(&errors)?;
    let rate = from_f64::<T>(0.5 / x.nrows() as f64);
    Zip::from(weights).and(&gradient).for_each(|weight, &slope| *weight -= slope * rate)
}

fn fit<T: Float>(x: &DeviceArray<T, Ix2>, y: &DeviceArray<T, Ix1>) -> Result<DeviceArray<T, Ix1>> {
    let mut weights = x.device().zeros(x.ncols())?;
    let (graph, error) = x.device().record(|| {
        step(&mut weights, x, y)?;
        x.dot(&weights)?.sub(y)
    })?;
    for round in 1..=3 {
        (0..10).try_for_each(|_| graph.replay())?;
        println!("after {} steps the error is {:.3}", 10 * round, to_f64(error.norm_l2()?));
    }
    Ok(weights)
}

#[test]
fn it_runs_and_finds_the_line() -> Result<()> {
    main()?;
    let device = warpfold_tests::devices::plain();
    let (x, truth) = (Random::new(device, 2)?.normal((100, 2))?, device.upload(&array![5.0f64, 7.0])?);
    assert!(fit(&x, &x.dot(&truth)?)?.sub(&truth)?.norm_l2()? < 1e-4);
    Ok(())
}

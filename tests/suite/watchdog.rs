//! On a card with a display, long launches go in slices, and give the same bits.

use ndarray::{ArrayD, Axis};
use warpfold::half::f16;
use warpfold::testing::{self, Card, DeviceProperties};
use warpfold::{Architecture, Conv, Device, DeviceOptions, Random, Reduce, Result, Window, Zip};

/// A second of a T4's clock.
const SECOND: f64 = 1.59e9;

#[test]
fn no_slice_is_expected_to_take_over_a_second() -> Result<()> {
    let device =
        testing::planning_device(DeviceProperties { watchdog: Some(SECOND), ..Card::T4.properties() });
    let largest_share = || {
        let log = testing::take_launch_log(&device);
        log.iter()
            .map(|launch| f64::from(launch.slice.unwrap_or(launch.blocks)) / f64::from(launch.blocks))
            .fold(0.0, f64::max)
    };
    let (large, small) = (device.zeros::<f64, _>((16_384, 16_384))?, device.zeros::<f64, _>((1024, 1024))?);
    largest_share();
    large.dot(&large)?;
    let cycles = testing::last_estimate(&device);
    assert!(cycles > 10.0 * SECOND && largest_share() * cycles <= SECOND);
    small.dot(&small)?;
    assert_eq!(largest_share(), 1.0);

    // Every pair of a million bodies, which takes little memory and much time.
    let places = device.zeros::<f32, _>(1 << 20)?;
    let (all, each) = (places.broadcast((1 << 20, 1 << 20))?, places.view().insert_axis(Axis(1)));
    largest_share();
    Zip::from(&all).and_broadcast(&each).map_reduce(Reduce::sum().axes(&[1]), |&a, &b| (a - b).recip())?;
    assert!(largest_share() < 0.5);
    Ok(())
}

/// A kernel of each kind that reads its place in the grid differently.
fn results(device: &Device) -> Result<Vec<ArrayD<f32>>> {
    let mut random = Random::new(device, 1)?;
    let (a, images) = (random.normal::<f32, _>((3000, 3000))?, random.normal::<f32, _>((32, 16, 96, 96))?);
    let (halves, filters) = (a.cast::<f16>()?, random.normal::<f32, _>((24, 16, 3, 3))?);
    Ok(vec![
        a.dot(&a.t())?.to_host()?.into_dyn(),
        halves.dot(&halves)?.cast::<f32>()?.to_host()?.into_dyn(),
        Conv::new().padding(1).run(&images, &filters)?.to_host()?.into_dyn(),
        Window::new(3).max_pool(&images)?.to_host()?.into_dyn(),
        a.mapv(|x| x.sin() * 3.0)?.to_host()?.into_dyn(),
        images.sum_axis(Axis(3))?.to_host()?.into_dyn(),
        Zip::from(&images).map_reduce(Reduce::sum().axes(&[2]), |&x| x * x)?.to_host()?.into_dyn(),
    ])
}

#[test]
#[ignore = "needs a GPU"]
fn slices_give_the_same_bits() -> Result<()> {
    for architecture in [Architecture::Sm52, Architecture::Sm75, Architecture::Sm80] {
        let options = DeviceOptions::new().architecture(architecture);
        let (plain, watched) = (options.cuda(0)?, testing::with_watchdog(options, 1000.0).cuda(0)?);
        testing::take_launch_log(&watched);
        assert!(results(&watched)? == results(&plain)?, "on {architecture}");
        assert!(
            testing::take_launch_log(&watched).iter().filter(|launch| launch.slice.is_some()).count() >= 7
        );
    }
    Ok(())
}

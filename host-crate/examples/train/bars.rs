//! Teaches a small network which way a noisy bar points.

use super::adam::Adam;
use super::model::{Design, Images, Labels, Model, Score};
use warpfold::ndarray::{NewAxis, s};
use warpfold::{Device, Precision, Random, Result, Zip};

const SIDE: usize = 10;
const CLASSES: usize = 4;

/// Makes images on the device. Each class is an eighth of a turn from the one before.
fn generate(random: &mut Random, count: usize) -> Result<(Images, Labels)> {
    let labels = random.uniform::<f32, _>(count)?.mapv(|u| (u * CLASSES as f32).cast::<u64>())?;
    let (mut images, offsets) =
        (random.normal::<f32, _>((count, 1, SIDE, SIDE))?, random.normal::<f32, _>((count, 1, 1, 1))?);
    let arrays = Zip::indexed(&mut images).and_broadcast(labels.slice(s![.., NewAxis, NewAxis, NewAxis]));
    arrays.and_broadcast(&offsets).for_each(|(_, _, y, x), pixel, &label, &offset| {
        let [y, x] = [y, x].map(|index| index.cast::<f32>() - SIDE as f32 / 2.0);
        let (sine, cosine) = (label.cast::<f32>() * std::f32::consts::FRAC_PI_4).sin_cos();
        *pixel = 0.25 * *pixel + (y * cosine - x * sine - offset).abs().less(0.7).cast::<f32>();
    })?;
    Ok((images, labels))
}

/// Trains on fresh batches, and now and then reports the step and the score on images that it never learns from.
pub fn train(device: &Device, steps: u64, mut report: impl FnMut(u64, Score)) -> Result<()> {
    let design = Design { channels: 1, widths: &[8, 16], classes: CLASSES, precision: Precision::Full };
    let (mut model, mut adam, mut random) =
        (Model::new(device, design)?, Adam::new(device, 0.02)?, Random::new(device, 1)?);
    let (unseen, unseen_labels) = generate(&mut random, 128)?;
    // Each replay draws a new batch.
    let (learn, ()) = device.record(|| {
        let (images, labels) = generate(&mut random, 16)?;
        model.learn(&images, &labels, &mut adam)
    })?;
    for step in 0..=steps {
        if step % 20 == 0 {
            report(step, model.evaluate(&unseen, &unseen_labels)?);
        }
        learn.replay()?;
    }
    Ok(())
}

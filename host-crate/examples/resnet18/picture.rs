//! Prepares an image as timm does for this model.

use anyhow::Result;
use image::imageops::FilterType;
use image::{DynamicImage, ImageReader};
use std::path::Path;
use warpfold::ndarray::Array4;

const SIDE: u32 = 224;
/// The crop keeps 95% of the shorter side, and timm rounds 224 / 0.95 down.
const SHORTER_SIDE: u32 = 235;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// The middle of the image, at the size and in the units that the model was trained on.
pub fn read(path: &Path) -> Result<Array4<f32>> {
    let image = middle(&ImageReader::open(path)?.with_guessed_format()?.decode()?)?.to_rgb32f();
    Ok(Array4::from_shape_fn((1, 3, SIDE as usize, SIDE as usize), |(_, c, y, x)| {
        (image[(x as u32, y as u32)][c] - MEAN[c]) / DEVIATION[c]
    }))
}

fn middle(image: &DynamicImage) -> Result<DynamicImage> {
    let shorter = u64::from(image.width().min(image.height()).max(1));
    let scaled = |side: u32| u32::try_from(u64::from(side) * u64::from(SHORTER_SIDE) / shorter);
    let (width, height) = (scaled(image.width())?, scaled(image.height())?);
    let margin = |side: u32| (f64::from(side.saturating_sub(SIDE)) / 2.0).round_ties_even() as u32;
    Ok(image.resize_exact(width, height, FilterType::CatmullRom).crop_imm(
        margin(width),
        margin(height),
        SIDE,
        SIDE,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use image::{Rgb, RgbImage};

    /// These sizes need no resizing, so each pixel tells where it came from.
    #[test]
    fn the_crop_is_timms() {
        for (width, height, left, top) in [(235, 235, 6, 6), (313, 235, 44, 6), (235, 315, 6, 46)] {
            let image = RgbImage::from_fn(width, height, |x, y| Rgb([x as u8, y as u8, 0]));
            let expected = RgbImage::from_fn(SIDE, SIDE, |x, y| image[(left + x, top + y)]);
            assert!(middle(&image.into()).unwrap().to_rgb8() == expected, "{width} by {height}");
        }
    }
}

//! Blurs an image and finds its edges.
//!
//! `cargo run --release --example edges -- [INPUT [OUTPUT]]` reads a PNG or JPEG, or else draws a scene. It writes the
//! image, its blur and its edges side by side, to `edges.png` unless told otherwise.

use anyhow::{Context, Result, ensure};
use image::{GrayImage, ImageFormat, ImageReader, Luma};
use std::path::{Path, PathBuf};
use warpfold::ndarray::{Array1, Array2, Axis, array, s};
use warpfold::{Border, Device, Filter, Reduce};

fn main() -> Result<()> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let (input, output) = (paths.next(), paths.next().unwrap_or("edges.png".into()));
    let is_input = |input: &PathBuf| {
        input.canonicalize().is_ok_and(|path| output.canonicalize().is_ok_and(|out| out == path))
    };
    ensure!(!input.as_ref().is_some_and(is_input), "{} is the input; name another output", output.display());
    let picture = input.map_or_else(|| Ok(draw()), |path| read(&path))?;
    let (height, width) = picture.dim();

    let device = Device::auto()?;
    let (image, filter) = (device.upload(&picture)?, Filter::new().border(Border::Nearest));
    // A Gaussian is separable: one pass along the rows, and one down the columns.
    let bell = device.upload(&gaussian(2.0).insert_axis(Axis(0)))?;
    let blurred = filter.convolve(&filter.convolve(&image, &bell)?, &bell.t())?;

    let sobel = device.upload(&array![[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])?;
    let mut slopes = device.zeros((2, height, width))?;
    filter.correlate_into(&blurred, &sobel, &mut slopes.index_axis_mut(Axis(0), 0))?;
    filter.correlate_into(&blurred, &sobel.t(), &mut slopes.index_axis_mut(Axis(0), 1))?;
    let edges = Reduce::norm_l2().axes(&[0]).run(&slopes)?;

    let steepest = edges.max()?.max(1e-3);
    let panels = [picture, blurred.to_host()?, edges.slice(s![0, .., ..]).to_host()? / steepest];
    let sheet = GrayImage::from_fn(3 * width as u32, height as u32, |x, y| {
        let (x, y) = (x as usize, y as usize);
        Luma([(255.0 * panels[x / width][(y, x % width)]).round() as u8])
    });
    sheet
        .save_with_format(&output, ImageFormat::Png)
        .with_context(|| format!("cannot write {}", output.display()))?;
    println!("filtered {width} by {height} pixels on {device}, and wrote {}", output.display());
    Ok(())
}

/// Brightness from 0 to 1.
fn read(path: &Path) -> Result<Array2<f32>> {
    let decode = || anyhow::Ok(ImageReader::open(path)?.with_guessed_format()?.decode()?.to_luma32f());
    let image = decode().with_context(|| format!("cannot read {} as a PNG or JPEG", path.display()))?;
    Ok(Array2::from_shape_vec((image.height() as usize, image.width() as usize), image.into_raw())?)
}

/// A sun over hills, and a chequered field.
fn draw() -> Array2<f32> {
    Array2::from_shape_fn((256, 320), |(row, column)| {
        let (x, y) = (column as f32, row as f32);
        if y > 190.0 {
            if (row / 32 + column / 32) % 2 == 0 { 0.1 } else { 0.7 }
        } else if y > 140.0 + 22.0 * (x / 35.0).sin() {
            0.3
        } else if (x - 230.0).hypot(y - 60.0) < 34.0 {
            1.0
        } else {
            0.5 + y / 700.0
        }
    })
}

fn gaussian(sigma: f32) -> Array1<f32> {
    let reach = (3.0 * sigma).ceil();
    let bell = Array1::range(-reach, reach + 1.0, 1.0).mapv(|x| (-0.5 * (x / sigma).powi(2)).exp());
    &bell / bell.sum()
}

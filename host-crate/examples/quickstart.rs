//! A convolution, a product and a reduction on the best device there is, each checked against `ndarray`.

use warpfold::ndarray::{Array2, ArrayRef, Axis, Dimension, array};
use warpfold::{Conv, Device};

fn main() -> anyhow::Result<()> {
    let device = Device::auto()?;
    println!("Device: {device}");

    // A bright square, and a filter that finds its left and right edges.
    let image = Array2::from_shape_fn((5, 6), |(y, x)| f32::from((1..4).contains(&y) && (2..4).contains(&x)));
    let sobel = array![[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];
    println!("\nInput:\n{image:2}\n\nFilter:\n{sobel:2}");

    // A convolution takes [images, channels, height, width] and [filters, channels, height, width].
    let x = device.upload(&image)?.into_shape((1, 1, 5, 6))?;
    let w = device.upload(&sobel)?.into_shape((1, 1, 3, 3))?;
    let edges = Conv::new().run(&x, &w)?.into_shape((3, 4))?;
    let expected = Array2::from_shape_vec(
        (3, 4),
        image.windows((3, 3)).into_iter().map(|w| (&w * &sobel).sum()).collect(),
    )?;
    show("Convolution", &edges.to_host()?, &expected)?;

    let gram = edges.dot(&edges.t())?;
    let expected = expected.dot(&expected.t());
    show("Product of that with its transpose", &gram.to_host()?, &expected)?;

    show("Sum of each row of the product", &gram.sum_axis(Axis(1))?.to_host()?, &expected.sum_axis(Axis(1)))?;
    println!("\nAll three agree with ndarray.");
    Ok(())
}

/// The values are small integers, so the results must be exact.
fn show<D: Dimension>(
    title: &str,
    ours: &ArrayRef<f32, D>,
    expected: &ArrayRef<f32, D>,
) -> anyhow::Result<()> {
    println!("\n{title}:\n{ours:2}");
    anyhow::ensure!(ours == expected, "ndarray gives\n{expected}");
    Ok(())
}

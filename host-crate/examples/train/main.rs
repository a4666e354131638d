//! Trains a small network on generated images, with each step replayed as one graph.

mod model;

fn main() -> warpfold::Result<()> {
    let device = warpfold::Device::auto()?;
    println!("training on {device}");
    model::train(&device, 200, |step, loss, accuracy| {
        println!("step {step:>3}: loss {loss:.3}, {:.0}% right", 100.0 * accuracy);
    })
}

//! Trains a small residual network on generated images, with each step replayed as one graph.

mod adam;
mod bars;
mod model;

fn main() -> warpfold::Result<()> {
    let device = warpfold::Device::auto()?;
    println!("training on {device}");
    bars::train(&device, 100, |step, model::Score { loss, accuracy }| {
        println!("step {step:>3}: loss {loss:.3}, {:.0}% right", 100.0 * accuracy);
    })
}

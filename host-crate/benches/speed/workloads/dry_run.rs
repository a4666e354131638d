//! Plans a workload on a [planning device](testing::planning_device), which needs no GPU and no data.

use super::{Array, Mode, Stored, Workload, for_mode};
use warpfold::testing;
use warpfold::{Device, Float, Result};

impl Workload {
    /// Gives the cost model's estimate in cycles, if it makes one, and leaves only the workload's launches in the
    /// device's log.
    pub fn dry_run(&self, device: &Device) -> Result<Option<f64>> {
        for_mode!(self.mode(), plan(self, device))?;
        Ok((self.multiply_adds() > 0).then(|| testing::last_estimate(device)))
    }
}

fn plan<T: Float>(workload: &Workload, device: &Device) -> Result<()> {
    let zeros = |stored: &Stored| stored.full::<T>(device, 0.0);
    let mut arrays: Vec<Array<T>> = workload.arrays().iter().map(zeros).collect::<Result<_>>()?;
    let (mut out, operands) = (arrays.pop().expect("there is a result"), Vec::from_iter(&arrays));
    let addends = if let Workload::Product(product) = workload { product.addends() } else { [None, None] };
    let [bias, residual] = addends.map(|addend| addend.as_ref().map(zeros).transpose());
    testing::take_launch_log(device);
    match workload {
        Workload::Product(product) => product.run([operands[0], operands[1]], &[bias?, residual?], &mut out),
        Workload::Convolution(layer) => layer.run([operands[0], operands[1]], &mut out),
        Workload::Pooling(pooling) => pooling.run(&operands, &mut out),
        Workload::Reduction(reduction) => reduction.run(operands[0], &mut out),
    }
}

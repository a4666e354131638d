//! What the examples of pretrained models share.

mod hub;

pub use hub::fetch;

use anyhow::{Context, Result};
use ndarray::ArrayD;
use safetensors::{Dtype, SafeTensors};
use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// The `f32` tensors of a safetensors file, by name.
pub fn read_weights(path: &Path) -> Result<HashMap<String, ArrayD<f32>>> {
    let read = || {
        let bytes = fs::read(path)?;
        let tensors = SafeTensors::deserialize(&bytes)?.tensors().into_iter();
        let floats = tensors.filter(|(_, tensor)| tensor.dtype() == Dtype::F32).map(|(name, tensor)| {
            let values = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            anyhow::Ok((name, ArrayD::from_shape_vec(tensor.shape(), values.collect())?))
        });
        floats.collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot read {} as safetensors", path.display()))
}

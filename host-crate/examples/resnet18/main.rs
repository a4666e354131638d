//! Classifies an image with ResNet-18.
//!
//! `cargo run --release --example resnet18 -- IMAGE [WEIGHTS [DUMP]]` reads a PNG or JPEG. With no safetensors file of
//! weights, it fetches `timm/resnet18.a1_in1k` and the classes' names from the Hugging Face hub. `DUMP` is a file for
//! the network's input and logits, which `compare.py` checks against PyTorch.

mod network;
mod picture;

use anyhow::{Context, Result, bail};
use network::Network;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::{env, fs};
use warpfold::{Device, Reduce};
use warpfold_examples::{fetch, read_weights};

const MODEL: &str = "timm/resnet18.a1_in1k";
/// timm's models do not carry ImageNet's names, and this one does.
const MODEL_WITH_NAMES: &str = "microsoft/resnet-50";

fn main() -> Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let (Some(image), weights, dump) = (paths.next(), paths.next(), paths.next()) else {
        bail!("usage: resnet18 IMAGE [WEIGHTS [DUMP]]");
    };
    let pixels =
        picture::read(&image).with_context(|| format!("cannot read {} as a PNG or JPEG", image.display()))?;
    let (weights, names) = match weights {
        Some(path) => (path, Value::Null),
        None => (
            fetch(MODEL, "model.safetensors")?,
            serde_json::from_slice(&fs::read(fetch(MODEL_WITH_NAMES, "config.json")?)?)?,
        ),
    };
    let weights = read_weights(&weights)?;

    let device = Device::auto()?;
    let logits =
        Network::<f32>::new(&device, &weights, true)?.logits(&network::upload(&device, &pixels, true)?)?;
    let odds = logits.sub(&Reduce::max().run(&logits)?)?.exp()?;
    let mut ranking: Vec<(usize, f32)> =
        odds.div(&Reduce::sum().run(&odds)?)?.to_host()?.into_iter().enumerate().collect();
    ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
    println!("{} on {device}:", image.display());
    for (class, probability) in ranking.into_iter().take(5) {
        let name = names["id2label"][class.to_string()].as_str().unwrap_or_default();
        println!("{:5.1}%  class {class:<3}  {name}", 100.0 * probability);
    }
    if let Some(path) = dump {
        let record =
            json!({ "input": pixels.flatten().to_vec(), "logits": logits.to_host()?.flatten().to_vec() });
        fs::write(&path, record.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

//! Classifies an image with ResNet-18.
//!
//! `cargo run --release --example resnet18 -- IMAGE [WEIGHTS [DUMP]]` reads a PNG or JPEG. With no safetensors file of
//! weights, it fetches `timm/resnet18.a1_in1k` and the classes' names from the Hugging Face hub. `DUMP` is a file for
//! the network's input and logits, which `compare.py` checks against PyTorch.

mod network;

use anyhow::{Context, Result, bail};
use image::ImageReader;
use image::imageops::FilterType;
use network::{Network, Weights};
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use warpfold::ndarray::{Array4, ArrayD};
use warpfold::{Device, Reduce};

const MODEL: &str = "timm/resnet18.a1_in1k";
/// timm's models do not carry ImageNet's names, and this one does.
const MODEL_WITH_NAMES: &str = "microsoft/resnet-50";

fn main() -> Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let (Some(image), weights, dump) = (paths.next(), paths.next(), paths.next()) else {
        bail!("usage: resnet18 IMAGE [WEIGHTS [DUMP]]");
    };
    let pixels =
        read_image(&image).with_context(|| format!("cannot read {} as a PNG or JPEG", image.display()))?;
    let (weights, names) = match weights {
        Some(path) => (path, Value::Null),
        None => (
            fetch(MODEL, "model.safetensors")?,
            serde_json::from_slice(&fs::read(fetch(MODEL_WITH_NAMES, "config.json")?)?)?,
        ),
    };
    let weights = read_weights(&weights)
        .with_context(|| format!("cannot read {} as safetensors", weights.display()))?;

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

/// Downloads a file from the hub, or from `$HF_ENDPOINT`, unless it is in `~/.cache/warpfold/models` already.
fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    let folder = env::home_dir().unwrap_or_default().join(".cache/warpfold/models").join(model);
    let url = format!(
        "{}/{model}/resolve/main/{file}",
        env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into())
    );
    let (path, partial) = (folder.join(file), folder.join(format!("{file}.{}", std::process::id())));
    let download = || {
        fs::create_dir_all(&folder)?;
        io::copy(&mut ureq::get(&url).call()?.into_reader(), &mut fs::File::create(&partial)?)?;
        anyhow::Ok(fs::rename(&partial, &path)?)
    };
    if !path.exists() {
        download().with_context(|| format!("cannot fetch {url}; name a file of weights instead"))?;
    }
    Ok(path)
}

/// The file's `f32` tensors.
fn read_weights(path: &Path) -> Result<Weights> {
    let bytes = fs::read(path)?;
    let tensors = SafeTensors::deserialize(&bytes)?.tensors().into_iter();
    let floats = tensors.filter(|(_, tensor)| tensor.dtype() == Dtype::F32).map(|(name, tensor)| {
        let values = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        Ok((name, ArrayD::from_shape_vec(tensor.shape(), values.collect())?))
    });
    floats.collect()
}

/// The middle of the image, at the size and in the units that the model was trained on.
fn read_image(path: &Path) -> Result<Array4<f32>> {
    const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
    const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
    let image = ImageReader::open(path)?.with_guessed_format()?.decode()?;
    let image = image.resize_to_fill(236, 236, FilterType::CatmullRom).crop_imm(6, 6, 224, 224).to_rgb32f();
    Ok(Array4::from_shape_fn((1, 3, 224, 224), |(_, c, y, x)| {
        (image[(x as u32, y as u32)][c] - MEAN[c]) / DEVIATION[c]
    }))
}

//! Prints how alike some sentences are, by `sentence-transformers/all-MiniLM-L6-v2`.
//!
//! `cargo run --release --example minilm -- [--model=FOLDER] [--dump=FILE] SENTENCE...` fetches the model from the Hugging
//! Face hub, unless it is given a folder with the same files. `FILE` gets the sentences and their embeddings, which
//! `compare.py` checks against PyTorch.

mod encoder;

use anyhow::{Context, Error, Result, bail, ensure};
use encoder::Encoder;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::{env, fs};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};
use warpfold::Device;
use warpfold::ndarray::Array2;
use warpfold_examples::{fetch, read_weights};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The model is meant for no more tokens than this.
const LONGEST: usize = 256;
const USAGE: &str = "usage: minilm [--model=FOLDER] [--dump=FILE] SENTENCE...";

fn main() -> Result<()> {
    let (mut folder, mut dump, mut sentences) = (None, None, Vec::new());
    for word in env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()) {
        match word.split_once('=') {
            Some(("--model", path)) => folder = Some(PathBuf::from(path)),
            Some(("--dump", path)) => dump = Some(PathBuf::from(path)),
            _ if word.starts_with("--") && !word.contains(' ') => bail!("unknown option {word}\n{USAGE}"),
            _ => sentences.push(word),
        }
    }
    ensure!(!sentences.is_empty(), USAGE);
    let file =
        |name: &str| folder.as_ref().map_or_else(|| fetch(MODEL, name), |folder| Ok(folder.join(name)));
    let text = |name: &str| {
        let path = file(name)?;
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };

    let config: Value = serde_json::from_str(&text("config.json")?).context("config.json is not JSON")?;
    let heads = config["num_attention_heads"].as_u64().filter(|&heads| heads > 0);
    let heads = heads.context("config.json has no num_attention_heads")? as usize;
    let tokens = tokenize(&text("tokenizer.json")?, &sentences)
        .map_err(Error::from_boxed)
        .context("cannot use tokenizer.json")?;
    for (number, _) in (1..).zip(&tokens).filter(|(_, tokens)| !tokens.get_overflowing().is_empty()) {
        eprintln!("only the first {LONGEST} tokens of sentence {number} are used");
    }
    let shape = (tokens.len(), tokens[0].len());
    let ids = Array2::from_shape_fn(shape, |(sentence, place)| tokens[sentence].get_ids()[place] as i32);
    let is_padding = |(sentence, place): (usize, usize)| tokens[sentence].get_attention_mask()[place] == 0;
    let mask = Array2::from_shape_fn(shape, |at| if is_padding(at) { f32::NEG_INFINITY } else { 0.0 });

    let device = Device::auto()?;
    let encoder = Encoder::new(&device, &read_weights(&file("model.safetensors")?)?, heads)?;
    let (ids, mask) = (device.upload(&ids)?, device.upload(&mask)?);
    // A recording's kernels are compiled side by side, so even a single run is sooner done this way.
    let (graph, (similarities, embeddings)) = device.record(|| {
        let embeddings = encoder.embed(&ids, &mask)?;
        Ok((embeddings.dot(&embeddings.t())?, embeddings))
    })?;
    graph.replay()?;
    let similarities = similarities.to_host()?;
    println!("Cosine similarities, on {device}:");
    for (sentence, row) in sentences.iter().zip(similarities.rows()) {
        println!("{row:5.2}  {sentence}");
    }
    if let Some(path) = dump {
        let record =
            json!({ "sentences": sentences, "embeddings": embeddings.to_host()?.flatten().to_vec() });
        fs::write(&path, record.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// All are padded to the longest.
fn tokenize(definition: &str, sentences: &[String]) -> tokenizers::Result<Vec<Encoding>> {
    let mut tokenizer = Tokenizer::from_bytes(definition)?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer
        .with_truncation(Some(TruncationParams { max_length: LONGEST, ..TruncationParams::default() }))?;
    tokenizer.encode_batch(sentences.to_vec(), true)
}

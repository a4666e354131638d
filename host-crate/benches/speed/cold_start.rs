//! The time to a network's first result, in a new process whose driver has an empty cache, as in a new container.

use crate::minilm;
use crate::results::{Measured, Results};
use anyhow::{Context, Result, ensure};
use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;
use warpfold::Device;

pub const GROUP: &str = "cold start";
/// Makes this program the new process. Its value is the way to run the network.
const CHILD: &str = "WARPFOLD_BENCH_COLD_START";
const RECORDED: &str = "recorded";

/// Each is the median of three.
pub fn report(results: &mut Results) -> Result<()> {
    for way in [RECORDED, "not recorded"] {
        let (mut cold, mut warm) = ([0.0; 3], [0.0; 3]);
        for run in 0..3 {
            let cache = tempfile::tempdir()?;
            let time = || -> Result<f64> {
                let mut child = Command::new(env::current_exe()?);
                let output = child
                    .env(CHILD, way)
                    .env("CUDA_CACHE_PATH", cache.path())
                    .stderr(Stdio::inherit())
                    .output()?;
                ensure!(output.status.success(), "the new process failed");
                String::from_utf8(output.stdout)?.trim().parse().context("the new process gave no time")
            };
            (cold[run], warm[run]) = (time()?, time()?);
        }
        for (cache, mut times) in [("empty", cold), ("full", warm)] {
            times.sort_by(f64::total_cmp);
            results.add(Measured::new(
                GROUP,
                format!("f32 MiniLM, {way}, with the cache {cache}"),
                times[1],
                None,
            ));
        }
    }
    Ok(())
}

/// Prints the microseconds from before the GPU is opened until the embeddings are on the host.
pub fn run_if_child() -> Option<Result<()>> {
    let way = env::var(CHILD).ok()?;
    let run = || {
        let weights = minilm::weights(&vec![0.01; minilm::VALUES]);
        let start = Instant::now();
        let device = Device::cuda(0)?;
        let model = minilm::Model::<f32>::new(&device, &weights)?;
        let embeddings = match &*way {
            RECORDED => {
                device.record(|| model.embed()).and_then(|(graph, out)| graph.replay().map(|()| out))?
            }
            _ => model.embed()?,
        };
        ensure!(embeddings.to_host()?.iter().all(|value| value.is_finite()), "the embeddings are not finite");
        println!("{}", start.elapsed().as_secs_f64() * 1e6);
        Ok(())
    };
    Some(run())
}

//! Loops that the host drives, timed by its clock: a solver's steps, and calls that are not recorded.

use crate::noise::{Noise, Real};
use crate::peer::Peer;
use crate::timing::median;
use anyhow::{Result, ensure};
use std::time::Instant;
use warpfold::{Device, Error, Method, Solver};

pub const LOOPS: &str = "loops";
const SIDE: usize = 8192;
const TINY: usize = 16;
const CALLS: usize = 20_000;

pub fn report(device: &Device, mut peer: Option<Peer>) -> Result<()> {
    let noise = Noise::new(device, SIDE * SIDE + SIDE)?;
    println!("| Loop | Time (us) | Peer (us) | Ratio |\n|---|--:|--:|--:|");
    let print = |name: &str, ours: f64, theirs: Option<f64>| {
        let versus = theirs.map_or("|".into(), |theirs| format!("{theirs:.2} | {:.2}", theirs / ours));
        println!("| {name} | {ours:.2} | {versus} |");
    };
    for method in [Method::Cgls, Method::Descent] {
        for (mode, ours) in
            [("f32", solver_step::<f32>(&noise, method)?), ("f64", solver_step::<f64>(&noise, method)?)]
        {
            let replayed = |peer: &mut Peer| {
                peer.prepare(&format!("solver_step({mode:?}, '{method:?}', {SIDE})"), 20)?;
                anyhow::Ok(median(peer.times(9)?))
            };
            print(
                &format!("{method:?} step, {mode}, n = {SIDE}"),
                ours,
                peer.as_mut().map(replayed).transpose()?.flatten(),
            );
        }
    }
    let (a, b) = (noise.cut::<f32, _>(0, (TINY, TINY))?, noise.cut::<f32, _>(TINY * TINY, (TINY, TINY))?);
    let mut out = a.device.dot(&b.device)?;
    ensure!((out.to_host()? - a.host.dot(&b.host)).abs().sum() < 1e-3, "the tiny product is wrong");
    for (form, allocates) in [("into an array", false), ("allocating", true)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            let start = Instant::now();
            for _ in 0..CALLS {
                if allocates {
                    a.device.dot(&b.device).map(drop)
                } else {
                    a.device.dot_into(&b.device, &mut out)
                }?;
            }
            device.synchronize()?;
            ours.push(start.elapsed().as_secs_f64() * 1e6 / CALLS as f64);
            theirs.extend(peer.as_mut().map(|peer| peer.call_time(TINY, allocates, CALLS)).transpose()?);
        }
        print(
            &format!("Call of a {TINY}x{TINY} product, {form}"),
            median(ours).unwrap_or_default(),
            median(theirs),
        );
    }
    println!();
    Ok(())
}

/// The time from check to check grows by this many microseconds for each step between them.
fn solver_step<T: Real + warpfold::Real>(noise: &Noise, method: Method) -> Result<f64> {
    let (a, b) = (noise.cut::<T, _>(0, (SIDE, SIDE))?.device, noise.cut::<T, _>(SIDE * SIDE, SIDE)?.device);
    let between_checks = |steps: usize| {
        let (solver, mut checks) =
            (Solver::new().method(method).tolerance(0.0).check_every(steps), Vec::new());
        let outcome = solver
            .max_iterations(6 * steps)
            .run_with_progress(&a, &b, |progress| checks.push((Instant::now(), progress.residual)));
        let falls = checks.windows(2).all(|pair| pair[1].1 < pair[0].1);
        ensure!(
            matches!(outcome, Err(Error::NotConverged { .. })) && checks.len() == 7 && falls,
            "the residuals are {checks:?}"
        );
        Ok(median(checks[1..].windows(2).map(|pair| (pair[1].0 - pair[0].0).as_secs_f64() * 1e6).collect())
            .unwrap_or_default())
    };
    Ok((between_checks(120)? - between_checks(20)?) / 100.0)
}

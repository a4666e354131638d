//! Loops that the host drives, timed by its clock: a solver's steps, and calls that are not recorded.

use crate::noise::{Noise, Real};
use crate::peer::Peer;
use crate::results::{Measured, Results};
use crate::timing::median;
use crate::workloads::{Listed, Workload};
use crate::{Case, Row, programs};
use anyhow::{Context, Result, ensure};
use std::time::Instant;
use warpfold::{Device, Error, Method, Precision, Solver};

pub const LOOPS: &str = "loops";
const SIDE: usize = 8192;
const TINY: usize = 16;
const CALLS: usize = 8192;
/// Each takes the card less time than the host takes to queue it.
const SMALL_PRODUCT: &str = "bf16:128x128x128:NT";
const SMALL_LAYER: &str = "bf16:1,64,14,64,3,1,1:NCHW";
/// More sets of arrays than any cache keyed on addresses would hold.
const FRESH_SETS: usize = 4096;

pub fn report(device: &Device, mut peer: Option<&mut Peer>, results: &mut Results) -> Result<()> {
    let noise = Noise::new(device, SIDE * SIDE + SIDE)?;
    for method in [Method::Cgls, Method::Descent] {
        for (mode, ours) in
            [("f32", solver_step::<f32>(&noise, method)?), ("f64", solver_step::<f64>(&noise, method)?)]
        {
            let replayed = |peer: &mut &mut Peer| {
                peer.prepare(&format!("solver_step({mode:?}, '{method:?}', {SIDE})"), 1, 20)?;
                anyhow::Ok(median(peer.times(9)?))
            };
            let theirs = peer.as_mut().map(replayed).transpose()?.flatten();
            results.add(Measured::new(LOOPS, format!("{method:?} step, {mode}, n = {SIDE}"), ours, theirs));
        }
    }
    let mut calls = Calls { device, peer, results, group: LOOPS, count: CALLS };

    let (a, b) = (noise.cut::<f32, _>(0, (TINY, TINY))?, noise.cut::<f32, _>(TINY * TINY, (TINY, TINY))?);
    let mut out = a.device.dot(&b.device)?;
    ensure!((out.to_host()? - a.host.dot(&b.host)).abs().sum() < 1e-3, "the tiny product is wrong");
    let name = |form: &str| format!("Call of a {TINY}x{TINY} product, {form}");
    let peer_call = |allocates: bool| format!("small_product({TINY}, {})", u8::from(allocates));
    calls.time(name("into an array"), &peer_call(false), 1, |_| a.device.dot_into(&b.device, &mut out))?;
    calls.time(name("allocating"), &peer_call(true), 1, |_| a.device.dot(&b.device).map(drop))?;
    a.device.add_into(&b.device, &mut out)?;
    ensure!(out.to_host()? == &a.host + &b.host, "the tiny sum is wrong");
    let name = format!("Call of a {TINY}x{TINY} addition, into an array");
    calls.time(name, &format!("add({})", TINY * TINY), 1, |_| a.device.add_into(&b.device, &mut out))?;

    for text in [SMALL_PRODUCT, SMALL_LAYER] {
        let row =
            Row::from(Listed { group: LOOPS, workload: Workload::parse(text).context("it is malformed")? });
        let mut sets: Vec<Box<dyn Case>> =
            (0..FRESH_SETS).map(|_| (row.prepare)(&noise)).collect::<Result<_>>()?;
        for (form, count) in [("repeated", 1), ("on fresh arrays", FRESH_SETS)] {
            calls.time(format!("Call of {}, {form}", row.name), &row.peer, count, |set| sets[set].run())?;
        }
        sets[FRESH_SETS - 1].check()?;
    }
    Ok(())
}

pub fn report_training(device: &Device, peer: Option<&mut Peer>, results: &mut Results) -> Result<()> {
    let row = programs::training(Precision::Tf32);
    let noise = Noise::new(device, row.values)?;
    let mut training = (row.prepare)(&noise)?;
    training.run()?;
    training.check()?;
    let mut calls = Calls { device, peer, results, group: row.group, count: 20 };
    calls.time(format!("{}, not recorded", row.name), &row.peer, 1, |_| training.run())
}

/// Times calls that are not recorded, on both sides in turn.
struct Calls<'a> {
    device: &'a Device,
    peer: Option<&'a mut Peer>,
    results: &'a mut Results,
    group: &'static str,
    /// Of the calls in one timing.
    count: usize,
}

impl Calls<'_> {
    /// `call` is given the number of one of the `sets` of arrays.
    fn time(
        &mut self,
        name: String,
        peer_call: &str,
        sets: usize,
        mut call: impl FnMut(usize) -> warpfold::Result<()>,
    ) -> Result<()> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            let start = Instant::now();
            (0..self.count).try_for_each(|index| call(index % sets))?;
            self.device.synchronize()?;
            ours.push(start.elapsed().as_secs_f64() * 1e6 / self.count as f64);
            theirs.extend(
                self.peer.as_mut().map(|peer| peer.call_time(peer_call, sets, self.count)).transpose()?,
            );
        }
        self.results.add(Measured::new(self.group, name, median(ours).unwrap_or_default(), median(theirs)));
        Ok(())
    }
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

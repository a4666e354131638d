//! Times replayed graphs with CUDA events, the same way on both sides. Times are microseconds for one call.

use crate::Case;
use crate::peer::Peer;
use anyhow::Result;
use warpfold::{Device, Graph};

/// The sides take turns, since the card's clock moves with its load.
const GROUPS: usize = 5;
const REPLAYS_IN_GROUP: usize = 3;
/// A graph holds calls enough to last about this many microseconds, up to [`MOST_CALLS`].
const GRAPH_TIME: f64 = 4000.0;
const MOST_CALLS: usize = 50;

struct Repeated<'a> {
    device: &'a Device,
    graph: Graph,
    calls: usize,
}

impl<'a> Repeated<'a> {
    fn new(device: &'a Device, case: &mut dyn Case, calls: usize) -> Result<Self> {
        let (graph, ()) = device.record(|| (0..calls).try_for_each(|_| case.run()))?;
        Ok(Self { device, graph, calls })
    }

    /// The first replay warms the card, and keeps it busy while the host queues the one that is timed.
    fn time(&self) -> Result<f64> {
        self.graph.replay()?;
        Ok(self.device.time(|| self.graph.replay())?.as_secs_f64() * 1e6 / self.calls as f64)
    }
}

fn calls_for(time: f64) -> usize {
    ((time / GRAPH_TIME).recip() as usize).clamp(1, MOST_CALLS)
}

pub fn median(mut times: Vec<f64>) -> Option<f64> {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied()
}

/// Our median time, and the peer's for the given call if there is a peer.
pub fn compare(
    device: &Device,
    case: &mut dyn Case,
    mut peer: Option<(&mut Peer, &str)>,
) -> Result<(f64, Option<f64>)> {
    let calls = calls_for(Repeated::new(device, case, 1)?.time()?);
    let repeated = Repeated::new(device, case, calls)?;
    if let Some((peer, call)) = &mut peer {
        peer.prepare(call, calls)?;
    }
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..GROUPS {
        for _ in 0..REPLAYS_IN_GROUP {
            ours.push(repeated.time()?);
        }
        if let Some((peer, _)) = &mut peer {
            theirs.extend(peer.times(REPLAYS_IN_GROUP)?);
        }
    }
    Ok((median(ours).expect("there is at least one group"), median(theirs)))
}

/// One quick timing of a case that should take about `expected`.
pub fn glance(device: &Device, case: &mut dyn Case, expected: f64) -> Result<f64> {
    Repeated::new(device, case, calls_for(8.0 * expected).min(20))?.time()
}

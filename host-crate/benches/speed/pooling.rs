//! Pooling, and reductions of any type.

use crate::convolution::element;
use crate::noise::{Noise, Operand, Real, bytes_of, check_sums, check_values, rounded};
use crate::results::Amount;
use crate::workloads::{
    Array, Mode, Order, Pooling, Reduction, Sliding, Statistic, Stored, Workload, for_mode,
};
use crate::{Case, Row};
use anyhow::Result;
use std::convert::identity;
use warpfold::Precision;
use warpfold::ndarray::{Array1, Dimension, IxDyn, indices, s};

pub fn pooling_row(group: &'static str, pooling: Pooling) -> Row {
    let Sliding { window, stride, padding, .. } = &pooling.sliding;
    let (mode, function, [x, _]) = (pooling.mode.name(), pooling.function(), pooling.shapes());
    let flags = [pooling.order == Order::ChannelsLast, pooling.is_gradient].map(u8::from);
    let peer =
        format!("pooling({mode:?}, {function:?}, {x:?}, {window:?}, {stride}, {padding:?}, *{flags:?})");
    row(group, Workload::Pooling(pooling), peer)
}

pub fn reduction_row(group: &'static str, reduction: Reduction) -> Row {
    let Reduction { mode, statistic, shape } = reduction;
    row(
        group,
        Workload::Reduction(reduction),
        format!("statistic({:?}, '{statistic:?}', {shape:?})", mode.name()),
    )
}

fn row(group: &'static str, workload: Workload, peer: String) -> Row {
    Row {
        group,
        name: workload.name(),
        peer,
        amount: Amount::Bytes(workload.bytes() as f64),
        values: workload.arrays().iter().map(Stored::size).max().unwrap_or(0) + 1,
        kernel: None,
        prepare: Box::new(move |noise| for_mode!(workload.mode(), prepare(noise, &workload))),
    }
}

struct Arrays<'a, W, T> {
    work: W,
    operands: Vec<Operand<'a, T, IxDyn>>,
    out: Array<T>,
}

fn prepare<'a, T: Real>(noise: &'a Noise, workload: &Workload) -> Result<Box<dyn Case + 'a>> {
    let mut arrays = workload.arrays();
    let out = arrays.pop().expect("there is a result").full::<T>(noise.device(), f64::NAN)?;
    let operands =
        arrays.iter().enumerate().map(|(start, array)| noise.cut_as(start, array)).collect::<Result<_>>()?;
    Ok(match workload.clone() {
        Workload::Pooling(work) => Box::new(Arrays { work, operands, out }),
        Workload::Reduction(work) => Box::new(Arrays { work, operands, out }),
        Workload::Product(_) | Workload::Convolution(_) => unreachable!("these have rows of their own"),
    })
}

impl<W, T: Real> Arrays<'_, W, T> {
    fn total_bytes(&self) -> usize {
        self.operands.iter().map(|operand| &operand.device).chain([&self.out]).map(bytes_of).sum()
    }
}

impl<T: Real> Case for Arrays<'_, Pooling, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.work.run(&Vec::from_iter(self.operands.iter().map(|operand| &operand.device)), &mut self.out)
    }

    fn bytes(&self) -> usize {
        self.total_bytes()
    }

    fn check(&self) -> Result<()> {
        let Pooling { is_max, is_gradient, ref sliding, .. } = self.work;
        let hosts = Vec::from_iter(self.operands.iter().map(|operand| &operand.host));
        let (taps, size) =
            (|| indices(&sliding.window[..]).into_iter(), sliding.window.iter().product::<usize>() as f64);
        check_values(&self.out, |index| {
            let value = |operand: usize, pixel: &[usize]| {
                rounded::<T>(element(hosts[operand], index[0], index[1], pixel))
            };
            let under =
                |out_pixel: Vec<usize>| taps().filter_map(move |tap| sliding.pixel(&out_pixel, tap.slice()));
            let winner = |out_pixel: Vec<usize>| {
                let first_greatest = |best: Vec<usize>, next: Vec<usize>| {
                    if value(0, &next) > value(0, &best) { next } else { best }
                };
                under(out_pixel).reduce(first_greatest).expect("no window is all padding")
            };
            let at = &index[2..];
            let over = taps().filter_map(|tap| sliding.out_pixel(at, tap.slice()));
            match (is_gradient, is_max) {
                (false, true) => value(0, &winner(at.to_vec())),
                (false, false) => under(at.to_vec()).map(|pixel| value(0, &pixel)).sum::<f64>() / size,
                (true, true) => {
                    over.filter(|window| winner(window.clone()) == at).map(|window| value(1, &window)).sum()
                }
                (true, false) => over.map(|window| value(0, &window)).sum::<f64>() / size,
            }
        })
    }
}

impl<T: Real> Case for Arrays<'_, Reduction, T> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.work.run(&self.operands[0].device, &mut self.out)
    }

    fn bytes(&self) -> usize {
        self.total_bytes()
    }

    fn check(&self) -> Result<()> {
        let x = &self.operands[0].host;
        let line = |index: &[usize]| x.slice(s![index[0], .., index[2]]);
        let check = |statistic: fn(Array1<f64>) -> f64| {
            check_values(&self.out, |index| statistic(line(index).mapv(rounded::<T>)))
        };
        match self.work.statistic {
            Statistic::Sum => check_sums(&self.out, Precision::Full, identity, |index| {
                line(index).into_iter().map(|&value| (value, 1.0))
            }),
            Statistic::Mean => check(|line| line.sum() / line.len() as f64),
            Statistic::Max => check(|line| line.into_iter().fold(f64::MIN, f64::max)),
            Statistic::Var => check(|line| line.var(0.0)),
        }
    }
}

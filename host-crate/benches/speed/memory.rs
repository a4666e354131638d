//! The rows that memory bounds: reductions, im2col and addition.

use crate::noise::{Noise, Operand, bytes_of, check_sums};
use crate::results::Amount;
use crate::{Case, Row};
use anyhow::{Result, ensure};
use std::convert::identity;
use warpfold::ndarray::{Axis, Ix1, Ix2, Ix3, Ix4};
use warpfold::{DeviceArray, Precision, Window};

/// A whole array is reduced as its one row.
const REDUCTIONS: [(&str, [usize; 2], usize); 6] = [
    ("2^28", [1, 1 << 28], 1),
    ("2^20", [1, 1 << 20], 1),
    ("16384x16384 axis 0", [16384, 16384], 0),
    ("16384x16384 axis 1", [16384, 16384], 1),
    ("2^24x3 axis 0", [1 << 24, 3], 0),
    ("2^24x3 axis 1", [1 << 24, 3], 1),
];
const IMAGES: [usize; 4] = [32, 64, 56, 56];
const ADDED: usize = 1 << 28;

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (function, output_bytes) in [("sum", 4), ("argmax", 8)] {
        rows.extend(REDUCTIONS.map(|(name, shape, axis)| Row {
            group: "memory",
            name: format!("{function} {name}"),
            peer: match shape {
                [1, len] => format!("reduction({function:?}, [{len}], None)"),
                _ => format!("reduction({function:?}, {shape:?}, {axis})"),
            },
            amount: Amount::Bytes((4 * shape[0] * shape[1] + output_bytes * shape[1 - axis]) as f64),
            values: shape[0] * shape[1],
            kernel: None,
            prepare: Box::new(move |noise| {
                let (x, len, axis) = (noise.cut(0, shape)?, shape[1 - axis], Axis(axis));
                Ok(match function {
                    "sum" => Box::new(Reduction { x, axis, out: noise.device().full(len, f32::NAN)? }),
                    _ => Box::new(Reduction { x, axis, out: noise.device().full(len, u64::MAX)? }),
                })
            }),
        }));
    }
    let values = IMAGES.iter().product();
    rows.push(Row {
        group: "memory",
        name: "im2col 32x64x56x56 window 3".into(),
        peer: format!("im2col({IMAGES:?}, 3, 1)"),
        amount: Amount::Bytes(4.0 * 10.0 * values as f64),
        values,
        kernel: None,
        prepare: Box::new(prepare_im2col),
    });
    rows.push(Row {
        group: "memory",
        name: "add 2^28".into(),
        peer: format!("add({ADDED})"),
        amount: Amount::Bytes(12.0 * ADDED as f64),
        values: ADDED + 1,
        kernel: None,
        prepare: Box::new(|noise| {
            let (terms, out) =
                ([noise.cut(0, ADDED)?, noise.cut(1, ADDED)?], noise.device().full(ADDED, f32::NAN)?);
            Ok(Box::new(Addition { terms, out }))
        }),
    });
    rows
}

struct Reduction<'a, Output> {
    x: Operand<'a, f32, Ix2>,
    axis: Axis,
    out: DeviceArray<Output, Ix1>,
}

impl Case for Reduction<'_, f32> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.x.device.sum_axis_into(self.axis, &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.x.device) + bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        let line = |index: usize| self.x.host.index_axis(Axis(1 - self.axis.0), index);
        check_sums(&self.out, Precision::Full, identity, |index| {
            line(index[0]).into_iter().map(|&value| (value, 1.0))
        })
    }
}

impl Case for Reduction<'_, u64> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.x.device.argmax_axis_into(self.axis, &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.x.device) + bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        let (got, step) = (self.out.to_host()?, self.out.len().div_ceil(256));
        ensure!(!got.iter().any(|&index| index == u64::MAX), "some of the output was not written");
        for i in (0..got.len()).rev().step_by(step) {
            let line = self.x.host.index_axis(Axis(1 - self.axis.0), i);
            let greatest = line.fold(f32::NEG_INFINITY, |greatest, &value| greatest.max(value));
            ensure!(
                line.iter().position(|&value| value == greatest) == Some(got[i] as usize),
                "index {i} is wrong"
            );
        }
        Ok(())
    }
}

struct Im2col<'a> {
    x: Operand<'a, f32, Ix4>,
    out: DeviceArray<f32, Ix3>,
}

fn prepare_im2col(noise: &Noise) -> Result<Box<dyn Case + '_>> {
    let [images, channels, height, width] = IMAGES;
    let out = noise.device().full((images, channels * 9, height * width), f32::NAN)?;
    Ok(Box::new(Im2col { x: noise.cut(0, IMAGES)?, out }))
}

impl Case for Im2col<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        Window::new(3).padding(1).im2col_into(&self.x.device, &mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.x.device) + bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.out.max()?.is_nan(), "some of the output was not written");
        let (last, width) = (self.x.host.index_axis(Axis(0), IMAGES[0] - 1), IMAGES[3]);
        for ((row, column), &got) in self.out.index_axis(Axis(0), IMAGES[0] - 1).to_host()?.indexed_iter() {
            let cell = (
                row / 9,
                (column / width + row / 3 % 3).wrapping_sub(1),
                (column % width + row % 3).wrapping_sub(1),
            );
            ensure!(
                got == last.get(cell).copied().unwrap_or(0.0),
                "element ({row}, {column}) of the last image is wrong"
            );
        }
        Ok(())
    }
}

struct Addition<'a> {
    terms: [Operand<'a, f32, Ix1>; 2],
    out: DeviceArray<f32, Ix1>,
}

impl Case for Addition<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.terms[0].device.add_into(&self.terms[1].device, &mut self.out)
    }

    fn bytes(&self) -> usize {
        3 * bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        check_sums(&self.out, Precision::Full, identity, |index| {
            self.terms.each_ref().map(|term| (term.host[index[0]], 1.0)).into_iter()
        })
    }
}

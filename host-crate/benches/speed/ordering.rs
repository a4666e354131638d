//! Indexing, scans, sorting and random numbers, all in `f32`.

use crate::noise::{Noise, Operand, bytes_of, check_sums};
use crate::results::Amount;
use crate::{Case, Row};
use anyhow::{Result, ensure};
use std::convert::identity;
use warpfold::ndarray::{Array1, Axis, Ix1, Ix2, s};
use warpfold::{DeviceArray, Precision, Random};

const MATRIX: [usize; 2] = [16_384, 8192];
const TABLE: [usize; 2] = [1 << 19, 256];
const IDS: usize = 1 << 18;
const LONG: usize = 1 << 27;

fn row(name: &str, peer: String, bytes: Option<usize>, prepare: Box<crate::Prepare>) -> Row {
    let amount = bytes.map_or(Amount::None, |bytes| Amount::Bytes(bytes as f64));
    Row { group: "ordering", name: name.into(), peer, amount, values: LONG + IDS, kernel: None, prepare }
}

pub fn rows() -> Vec<Row> {
    let lookup = |name: &str, adds: bool, distinct: usize| {
        let (peer, bytes) = (
            format!("lookup({TABLE:?}, {IDS}, {distinct}, {})", u8::from(adds)),
            (!adds).then_some(8 * IDS * TABLE[1]),
        );
        row(name, peer, bytes, Box::new(move |noise| Ok(Box::new(Lookup::new(noise, adds, distinct)?))))
    };
    let scan = |name: &str, shape: [usize; 2], axis: usize| {
        let prepare = move |noise: &Noise| noise.device().full(shape, f32::NAN);
        row(
            name,
            format!("cumsum({shape:?}, {axis})"),
            Some(8 * shape[0] * shape[1]),
            Box::new(move |noise| {
                Ok(Box::new(Scan { x: noise.cut(0, shape)?, axis: Axis(axis), out: prepare(noise)? }))
            }),
        )
    };
    let top = |name: &str, shape: [usize; 2], k: usize| {
        let bytes = (k < shape[1]).then_some(4 * shape[0] * shape[1]);
        row(
            name,
            format!("greatest({shape:?}, {k})"),
            bytes,
            Box::new(move |noise| Ok(Box::new(Top::new(noise, shape, k)?))),
        )
    };
    let draw = |noise: &Noise| {
        anyhow::Ok(Draw {
            random: Random::new(noise.device(), 1)?,
            out: noise.device().full(LONG, f32::NAN)?,
        })
    };
    vec![
        lookup("take 2^18 rows of 256 from 2^19", false, TABLE[0]),
        lookup("index_add of those", true, TABLE[0]),
        lookup("index_add of those, all to one row", true, 1),
        scan("cumsum 2^27", [1, LONG], 1),
        scan("cumsum 16384x8192 axis 0", MATRIX, 0),
        scan("cumsum 16384x8192 axis 1", MATRIX, 1),
        top("top 10 of each row of 16384x8192", MATRIX, 10),
        top("top 100 of each row of 16384x8192", MATRIX, 100),
        top("top 50 of each row of 8x50257", [8, 50_257], 50),
        top("stable sort of 2^24, with indices", [1, 1 << 24], 1 << 24),
        top("stable sort of each row of 16384x1000, with indices", [16_384, 1000], 1000),
        row(
            "2^27 normal numbers",
            format!("draw({LONG})"),
            Some(4 * LONG),
            Box::new(move |noise| Ok(Box::new(draw(noise)?))),
        ),
    ]
}

/// `take` into the list, or `index_add` from it into a table of zeros.
struct Lookup<'a> {
    adds: bool,
    source: Operand<'a, f32, Ix2>,
    host_ids: Array1<u64>,
    ids: DeviceArray<u64, Ix1>,
    out: DeviceArray<f32, Ix2>,
}

impl<'a> Lookup<'a> {
    fn new(noise: &'a Noise, adds: bool, distinct: usize) -> Result<Self> {
        let (device, list) = (noise.device(), [IDS, TABLE[1]]);
        // The low bits of a normal number are uniform.
        let host_ids: Array1<u64> =
            noise.host()[..IDS].iter().map(|x| u64::from(x.to_bits()) % distinct as u64).collect();
        let out = if adds { device.zeros(TABLE)? } else { device.full(list, f32::NAN)? };
        Ok(Self {
            adds,
            source: noise.cut(IDS, if adds { list } else { TABLE })?,
            ids: device.upload(&host_ids)?,
            host_ids,
            out,
        })
    }
}

impl Case for Lookup<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        match self.adds {
            true => self.out.index_add(Axis(0), &self.ids, &self.source.device),
            false => self.source.device.take_into(Axis(0), &self.ids, &mut self.out),
        }
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.source.device) + bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        check_sums(&self.out, Precision::Full, identity, |index| {
            let rows: Vec<usize> = match self.adds {
                true => (0..IDS).filter(|&row| self.host_ids[row] == index[0] as u64).collect(),
                false => vec![self.host_ids[index[0]] as usize],
            };
            let column = self.source.host.column(index[1]);
            rows.into_iter().map(move |row| (column[row], 1.0))
        })
    }
}

struct Scan<'a> {
    x: Operand<'a, f32, Ix2>,
    axis: Axis,
    out: DeviceArray<f32, Ix2>,
}

impl Case for Scan<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.x.device.cumsum_into(self.axis, &mut self.out)
    }

    fn bytes(&self) -> usize {
        2 * bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        check_sums(&self.out, Precision::Full, identity, |index| {
            let line = self.x.host.index_axis(Axis(1 - self.axis.0), index[1 - self.axis.0]);
            line.slice_move(s![..=index[self.axis.0]]).into_iter().map(|&value| (value, 1.0))
        })
    }
}

/// The `k` greatest of each row. With all of them, it is a sort.
struct Top<'a> {
    x: Operand<'a, f32, Ix2>,
    values: DeviceArray<f32, Ix2>,
    ids: DeviceArray<u64, Ix2>,
}

impl<'a> Top<'a> {
    fn new(noise: &'a Noise, shape: [usize; 2], k: usize) -> Result<Self> {
        let (device, result) = (noise.device(), [shape[0], k]);
        Ok(Self {
            x: noise.cut(0, shape)?,
            values: device.full(result, f32::NAN)?,
            ids: device.full(result, u64::MAX)?,
        })
    }
}

impl Case for Top<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.x.device.top_k_into(self.ids.ncols(), Axis(1), &mut self.values, &mut self.ids)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.x.device) + bytes_of(&self.values) + bytes_of(&self.ids)
    }

    fn check(&self) -> Result<()> {
        use rayon::slice::ParallelSliceMut;
        ensure!(!self.values.is_any_nan()?, "some of the output was not written");
        let last = self.ids.nrows() - 1;
        let mut ranked: Vec<(f32, u64)> = self.x.host.row(last).iter().copied().zip(0..).collect();
        ranked.par_sort_by(|a, b| b.0.partial_cmp(&a.0).expect("no value is NaN"));
        let got = self.values.row(last).to_host()?.into_iter().zip(self.ids.row(last).to_host()?);
        ensure!(got.zip(ranked).all(|(got, expected)| got == expected), "the last row is in the wrong order");
        Ok(())
    }
}

struct Draw {
    random: Random,
    out: DeviceArray<f32, Ix1>,
}

impl Case for Draw {
    fn run(&mut self) -> warpfold::Result<()> {
        self.random.fill_normal(&mut self.out)
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.out)
    }

    fn check(&self) -> Result<()> {
        let (mean, variance) = (self.out.mean()?, self.out.var(0.0)?);
        ensure!(
            mean.abs() < 1e-3 && (variance - 1.0).abs() < 1e-3,
            "the mean is {mean} and the variance {variance}"
        );
        Ok(())
    }
}

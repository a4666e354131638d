//! The k-means and training examples, at a real size.

#[path = "../../examples/train/adam.rs"]
mod adam;
#[path = "../../examples/kmeans/clusters.rs"]
mod clusters;
#[path = "../../examples/train/model.rs"]
mod model;

use crate::noise::{Noise, Operand, bytes_of};
use crate::results::Amount;
use crate::{Case, Row};
use adam::Adam;
use anyhow::{Context, Result, ensure};
use model::{Design, Images, Labels, Model};
use warpfold::ndarray::{Array1, ArrayView1, ArrayView2, Axis, Ix1, Ix2};
use warpfold::{DeviceArray, Precision};

pub const PROGRAMS: &str = "programs";
const DIMENSIONS: usize = 64;
const CLUSTERED: usize = 500_000;
const CENTRES: usize = 256;
const SEARCHED: usize = 100_000;
const QUERIES: usize = 1024;
const NEIGHBOURS: usize = 10;
const BATCH: usize = 128;
const SIDE: usize = 32;
const CLASSES: usize = 10;
/// ResNet-14.
const WIDTHS: [usize; 6] = [64, 64, 128, 128, 256, 256];

fn row(name: String, peer: String, prepare: Box<crate::Prepare>) -> Row {
    Row {
        group: PROGRAMS,
        name,
        peer,
        amount: Amount::None,
        values: (CLUSTERED + CENTRES) * DIMENSIONS,
        kernel: None,
        prepare,
    }
}

pub fn training(precision: Precision) -> Row {
    let mode = if precision == Precision::Tf32 { "tf32" } else { "f32" };
    row(
        format!("{mode} training step, ResNet-14, {BATCH}x3x{SIDE}x{SIDE} NHWC"),
        format!("training({mode:?}, {BATCH}, {SIDE}, {WIDTHS:?}, {CLASSES})"),
        Box::new(move |noise| Ok(Box::new(Training::new(noise, precision)?))),
    )
}

pub fn rows() -> Vec<Row> {
    vec![
        row(
            format!("k-means step, {CLUSTERED}x{DIMENSIONS} points, {CENTRES} centres"),
            format!("k_means({CLUSTERED}, {CENTRES}, {DIMENSIONS})"),
            Box::new(|noise| {
                let (points, centres) = (
                    noise.cut(0, (CLUSTERED, DIMENSIONS))?,
                    noise.cut(CLUSTERED * DIMENSIONS, (CENTRES, DIMENSIONS))?,
                );
                Ok(Box::new(Clustering { points, centres, owners: None }))
            }),
        ),
        row(
            format!("{NEIGHBOURS} nearest of {SEARCHED}x{DIMENSIONS} points, for {QUERIES} queries"),
            format!("nearest({SEARCHED}, {QUERIES}, {DIMENSIONS}, {NEIGHBOURS})"),
            Box::new(|noise| {
                let (points, queries) = (
                    noise.cut(0, (SEARCHED, DIMENSIONS))?,
                    noise.cut(SEARCHED * DIMENSIONS, (QUERIES, DIMENSIONS))?,
                );
                Ok(Box::new(Search { points, queries, ids: None }))
            }),
        ),
        training(Precision::Tf32),
        training(Precision::Full),
    ]
}

/// Checks that some ids are those of a query's nearest points, as far as rounding can tell them apart.
fn check_nearest(query: ArrayView1<f32>, points: ArrayView2<f32>, ids: &[u64]) -> Result<()> {
    let distances = points.map_axis(Axis(1), |point| (&point - &query).pow2().sum());
    let mut sorted = distances.to_vec();
    sorted.sort_by(f32::total_cmp);
    let agrees = ids.iter().zip(sorted).all(|(&id, least)| (distances[id as usize] - least).abs() < 1e-3);
    ensure!(agrees, "{ids:?} are not the nearest");
    Ok(())
}

struct Clustering<'a> {
    points: Operand<'a, f32, Ix2>,
    centres: Operand<'a, f32, Ix2>,
    /// Of the first run, which is not part of a graph.
    owners: Option<DeviceArray<u64, Ix1>>,
}

impl Case for Clustering<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.owners.get_or_insert(clusters::step(&self.points.device, &mut self.centres.device)?);
        Ok(())
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.points.device)
    }

    fn check(&self) -> Result<()> {
        let owners = self.owners.as_ref().context("it has not run")?.to_host()?;
        let last = owners[CLUSTERED - 1];
        check_nearest(self.points.host.row(CLUSTERED - 1), self.centres.host, &[last])?;
        let members: Vec<usize> = (0..CLUSTERED).filter(|&point| owners[point] == last).collect();
        let mean =
            self.points.host.select(Axis(0), &members).mean_axis(Axis(0)).context("it has a member")?;
        ensure!(
            (self.centres.device.row(last as usize).to_host()? - mean).abs().sum() < 1e-3,
            "centre {last} is wrong"
        );
        Ok(())
    }
}

struct Search<'a> {
    points: Operand<'a, f32, Ix2>,
    queries: Operand<'a, f32, Ix2>,
    /// Of the first run.
    ids: Option<DeviceArray<u64, Ix2>>,
}

impl Case for Search<'_> {
    fn run(&mut self) -> warpfold::Result<()> {
        self.ids.get_or_insert(clusters::nearest(&self.queries.device, &self.points.device, NEIGHBOURS)?);
        Ok(())
    }

    fn bytes(&self) -> usize {
        4 * QUERIES * SEARCHED
    }

    fn check(&self) -> Result<()> {
        let ids = self.ids.as_ref().context("it has not run")?.row(QUERIES - 1).to_host()?.to_vec();
        check_nearest(self.queries.host.row(QUERIES - 1), self.points.host, &ids)
    }
}

struct Training {
    model: Model,
    adam: Adam,
    images: Images,
    labels: Labels,
    first_loss: f32,
}

impl Training {
    fn new(noise: &Noise, precision: Precision) -> Result<Self> {
        let device = noise.device();
        let model = Model::new(device, Design { channels: 3, widths: &WIDTHS, classes: CLASSES, precision })?;
        let images = noise.cut(0, (BATCH, SIDE, SIDE, 3))?.device.into_permuted_axes([0, 3, 1, 2]);
        let labels = device.upload(&Array1::from_shape_fn(BATCH, |image| (image % CLASSES) as u64))?;
        let first_loss = model.evaluate(&images, &labels)?.loss;
        Ok(Self { model, adam: Adam::new(device, 1e-4)?, images, labels, first_loss })
    }
}

impl Case for Training {
    fn run(&mut self) -> warpfold::Result<()> {
        self.model.learn(&self.images, &self.labels, &mut self.adam)
    }

    /// About what its activations take.
    fn bytes(&self) -> usize {
        400 * bytes_of(&self.images)
    }

    fn check(&self) -> Result<()> {
        let (before, model::Score { loss, accuracy }) =
            (self.first_loss, self.model.evaluate(&self.images, &self.labels)?);
        ensure!(loss < before, "the loss went from {before} to {loss}, with an accuracy of {accuracy}");
        Ok(())
    }
}

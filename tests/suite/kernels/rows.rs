//! The workloads of softmax, the norms, attention, scans, sorting, indexing and random numbers.

use super::workloads::{Array, Builder, Run};
use ndarray::Axis;
use warpfold::{Activation, Attention, Float, Normalize, Precision, Random, Summand, Widen};
use warpfold_tests::scalar::{Scalar, normal};

impl Builder {
    /// Rows of odd length, with several warps to each, or on Hopper several blocks.
    fn matrix(&self) -> [usize; 2] {
        if self.kernel.ends_with("sm90") { [self.sized(1, 90), 40_001] } else { [self.sized(3, 700), 2001] }
    }

    /// Many of them are repeated.
    fn ids(&self, limit: usize) -> Array<u64> {
        let ids = normal(&[self.sized(1100, 200_000)], 3).mapv(|x| (x * x * 3.0) as u64 % limit as u64);
        self.device.upload(&ids).unwrap()
    }

    pub fn softmax<T: Scalar + Float>(&self, is_gradient: bool) -> Run {
        let [x, dy] = [1, 2].map(|seed| self.random::<T>(&self.matrix(), seed));
        self.writing(&self.matrix(), move |out| match is_gradient {
            true => x.softmax_grad_into(Axis(1), &dy, out),
            false => x.softmax_into(Axis(1), out),
        })
    }

    pub fn log_sum_exp<T: Scalar + Float>(&self, stage: &str) -> Run {
        let x = self.random::<T>(&self.reduced_shape(stage), 1);
        self.writing(&[x.shape()[0]], move |out| x.log_sum_exp_into(Axis(1), out))
    }

    pub fn layer_norm<T: Scalar + Widen>(&self, is_gradient: bool) -> Run {
        let ([x, other], scale) = (
            [1, 2].map(|seed| self.random::<T>(&self.matrix(), seed)),
            self.random::<T>(&self.matrix()[1..], 3),
        );
        self.writing(&self.matrix(), move |out| {
            let norm = Normalize::new().scale(&scale).bias(&scale);
            match is_gradient {
                true => norm.grad(&x, &norm.run_with_statistics(&x)?.1, &other).run_into(out),
                false => norm.residual(&other).activation(Activation::Gelu).run_into(&x, out),
            }
        })
    }

    pub fn batch_norm_grad<T: Scalar + Widen>(&self) -> Run {
        let shape = [self.sized(3, 100), 2, 8000];
        let [x, dy] = [1, 2].map(|seed| self.random::<T>(&shape, seed));
        self.writing(&shape, move |out| {
            let norm = Normalize::new().axes(&[0, 2]);
            norm.grad(&x, &norm.run_with_statistics(&x)?.1, &dy).run_into(out)
        })
    }

    pub fn attention<T: Scalar + Float>(&self, dim: usize) -> Run {
        let (heads, queries, keys) = (self.sized(1, 70), self.sized(20, 300), self.sized(330, 700));
        let [q, k, v] = [(1, queries), (2, keys), (3, keys)]
            .map(|(seed, rows)| self.random::<T>(&[heads, rows, dim], seed));
        let mask = (!self.kernel.contains("tall")).then(|| self.random::<T>(&[keys], 4));
        self.writing(&[heads, queries, dim], move |out| {
            let attention = Attention::new().causal(true).precision(Precision::Tf32);
            mask.iter().fold(attention, Attention::mask).run_into(&q, &k, &v, out)
        })
    }

    /// Too many rows for shared memory.
    pub fn columns(&self, operation: &str) -> Run {
        let operation = operation.to_owned();
        let shape = [9000, self.sized(9, 301)];
        let [x, dy] = [1, 2].map(|seed| self.random::<f32>(&shape, seed));
        self.writing(&shape, move |out| {
            let norm = Normalize::new().axes(&[0]);
            match &*operation {
                "sum" => x.softmax_grad_into(Axis(0), &dy, out),
                "logsumexp" => x.softmax_into(Axis(0), out),
                _ => norm.grad(&x, &norm.run_with_statistics(&x)?.1, &dy).run_into(out),
            }
        })
    }

    /// The values are near 1, so that their products stay in range.
    pub fn scan<T: Scalar + Summand>(&self, name: &str) -> Run {
        let (shape, is_product) = ([self.sized(1, 40), 60_001], name == "cumprod");
        let spread = if T::ROUNDING == 0.0 { 100.0 } else { 1e-3 };
        let x = self.device.upload(&normal(&shape, 1).mapv(|x| T::from_f64(1.0 + spread * x))).unwrap();
        self.writing(&shape, move |out| {
            if is_product { x.cumprod_into(Axis(1), out) } else { x.cumsum_into(Axis(1), out) }
        })
    }

    pub fn sort<T: Scalar>(&self, family: &str) -> Run {
        let (rows, len) = (self.sized(1, 300), if family == "bitonic" { 700 } else { 9000 });
        let (x, k) = (self.random::<T>(&[rows, len], 1), if family == "select" { 40 } else { len });
        self.writing::<u64>(&[rows, k], move |ids| {
            x.top_k_into(k, Axis(1), &mut x.device().zeros(ids.shape())?, ids)
        })
    }

    /// Items of an odd number of units, so that no wider one will do.
    pub fn take_and_assign(&self, unit: usize) -> Run {
        let (table, ids) = (self.random::<u8>(&[50, 3 * unit], 1), self.ids(50));
        let source = self.random::<u8>(&[ids.len(), 3 * unit], 2);
        self.writing::<u8>(&[ids.len(), 3 * unit], move |out| {
            let mut table = table.to_owned()?;
            table.index_assign(Axis(0), &ids, &source)?;
            table.take_into(Axis(0), &ids, out)
        })
    }

    pub fn index_add<T: Scalar + Summand>(&self, width: usize) -> Run {
        let ids = self.ids(50);
        let source = self.random::<T>(&[ids.len(), 3 * width], 1);
        self.writing::<T>(&[50, 3 * width], move |out| {
            out.fill(T::default())?;
            out.index_add(Axis(0), &ids, &source)
        })
    }

    pub fn draw<T: Scalar + Float>(&self) -> Run {
        self.writing::<T>(&self.matrix(), |out| Random::new(out.device(), 1)?.fill_normal(out))
    }
}

//! The `minilm` example's encoder, against its definition, on made-up weights.

#[path = "../../../host-crate/examples/minilm/encoder.rs"]
mod example;

use example::{Encoder, Weights};
use ndarray::{Array1, Array2, ArrayD, Axis, Ix1, Ix2, array, s};
use warpfold::Activation;
use warpfold_tests::attention::Attended;
use warpfold_tests::devices::each_architecture;
use warpfold_tests::epilogue::activate;
use warpfold_tests::scalar::normal;

const WIDTH: usize = 16;
const HEADS: usize = 2;

/// Makes up each tensor when the forward pass first needs it.
#[derive(Default)]
struct Reference(Weights);

impl Reference {
    fn tensor(&mut self, name: String, shape: &[usize]) -> ArrayD<f64> {
        let seed = self.0.len() as u64;
        self.0.entry(name).or_insert_with(|| normal(shape, seed).mapv(|x| 0.4 * x as f32)).mapv(f64::from)
    }

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Array2<f64> {
        self.tensor(format!("{name}.weight"), &shape).into_dimensionality::<Ix2>().unwrap()
    }

    fn vector(&mut self, name: String, len: usize) -> Array1<f64> {
        self.tensor(name, &[len]).into_dimensionality::<Ix1>().unwrap()
    }

    fn linear(&mut self, name: &str, x: &Array2<f64>, outputs: usize) -> Array2<f64> {
        x.dot(&self.matrix(name, [outputs, x.ncols()]).t()) + self.vector(format!("{name}.bias"), outputs)
    }

    fn norm(&mut self, name: &str, x: Array2<f64>) -> Array2<f64> {
        let [mean, deviation] =
            [x.mean_axis(Axis(1)).unwrap(), x.std_axis(Axis(1), 0.0)].map(|each| each.insert_axis(Axis(1)));
        (x - mean) / deviation * self.vector(format!("{name}.weight"), WIDTH)
            + self.vector(format!("{name}.bias"), WIDTH)
    }

    /// Of one sentence, with no padding.
    fn embed(&mut self, ids: &[usize]) -> Array1<f64> {
        let [words, positions, types] = ["word", "position", "token_type"]
            .map(|name| self.matrix(&format!("embeddings.{name}_embeddings"), [9, WIDTH]));
        let tokens = words.select(Axis(0), ids) + positions.slice(s![..ids.len(), ..]) + types.row(0);
        let mut x = self.norm("embeddings.LayerNorm", tokens);
        for layer in 0..2 {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let [q, k, v] = ["query", "key", "value"].map(|part| {
                let rows = self.linear(&name(&format!("attention.self.{part}")), &x, WIDTH);
                rows.to_shape((1, ids.len(), HEADS, WIDTH / HEADS))
                    .unwrap()
                    .permuted_axes([0, 2, 1, 3])
                    .to_owned()
                    .into_dyn()
            });
            let heads = Attended {
                q,
                k,
                v,
                mask: None,
                scale: (HEADS as f64 / WIDTH as f64).sqrt(),
                is_causal: false,
            }
            .result();
            let joined = heads.permuted_axes(&[0, 2, 1, 3][..]).to_shape(x.dim()).unwrap().into_owned();
            let mixed = self.linear(&name("attention.output.dense"), &joined, WIDTH) + x;
            x = self.norm(&name("attention.output.LayerNorm"), mixed);
            let wide = self
                .linear(&name("intermediate.dense"), &x, 3 * WIDTH)
                .mapv(|z| activate(Activation::Gelu, z));
            let narrow = self.linear(&name("output.dense"), &wide, WIDTH) + x;
            x = self.norm(&name("output.LayerNorm"), narrow);
        }
        let sum = x.sum_axis(Axis(0));
        &sum / sum.dot(&sum).sqrt()
    }
}

#[test]
fn padded_sentences_get_the_embeddings_that_they_would_alone() -> anyhow::Result<()> {
    let (mut reference, hidden) = (Reference::default(), f32::NEG_INFINITY);
    let expected = ndarray::stack![Axis(0), reference.embed(&[3, 1, 4, 1, 5]), reference.embed(&[2, 7])];
    let (ids, mask) =
        (array![[3, 1, 4, 1, 5], [2, 7, 0, 0, 0]], array![[0.0; 5], [0.0, 0.0, hidden, hidden, hidden]]);
    for device in each_architecture() {
        let encoder = Encoder::new(&device, &reference.0, HEADS)?;
        let embeddings =
            encoder.embed(&device.upload(&ids)?, &device.upload(&mask)?)?.to_host()?.mapv(f64::from);
        assert!(
            (&embeddings - &expected).abs().iter().all(|&error| error < 1e-5),
            "{embeddings}\n{expected}"
        );
    }
    Ok(())
}

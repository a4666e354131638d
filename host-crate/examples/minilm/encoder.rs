//! A BERT encoder that gives one vector for each sentence.

use anyhow::{Context, Result};
use std::collections::HashMap;
use warpfold::ndarray::{Array, ArrayD, Axis, Dimension, Ix1, Ix2, concatenate};
use warpfold::{
    Activation, Attention, Device, DeviceArray, DeviceConstant, Float, Matmul, Normalize, Reduce,
};

/// Tensors under the names that the `transformers` library gives them.
pub type Weights = HashMap<String, ArrayD<f32>>;
type Matrix<T> = DeviceArray<T, Ix2>;

const EPSILON: f64 = 1e-12;

/// The weights of a linear layer, which are a matrix, or those of a layer norm.
struct Affine<T, D> {
    weight: DeviceConstant<T, D>,
    bias: DeviceConstant<T, Ix1>,
}

struct Layer<T> {
    /// To the queries, the keys and the values at once.
    projection: Affine<T, Ix2>,
    mixing: Affine<T, Ix2>,
    expansion: Affine<T, Ix2>,
    contraction: Affine<T, Ix2>,
    norms: [Affine<T, Ix1>; 2],
}

pub struct Encoder<T> {
    words: DeviceConstant<T, Ix2>,
    positions: DeviceConstant<T, Ix2>,
    norm: Affine<T, Ix1>,
    layers: Vec<Layer<T>>,
    heads: usize,
}

fn tensor<D: Dimension>(weights: &Weights, name: &str) -> Result<Array<f32, D>> {
    let found = weights.get(name).with_context(|| format!("the weights have no tensor called {name}"))?;
    found.clone().into_dimensionality().with_context(|| format!("{name} has the shape {:?}", found.shape()))
}

fn constant<T: Float, D: Dimension>(device: &Device, host: Array<f32, D>) -> Result<DeviceConstant<T, D>> {
    Ok(device.upload(&host)?.cast()?.to_constant()?)
}

impl<T: Float, D: Dimension> Affine<T, D> {
    /// The layers with these names, as one whose outputs are all of theirs.
    fn new(device: &Device, weights: &Weights, names: &[String]) -> Result<Self> {
        let joined = |part: &str| {
            let parts = names.iter().map(|name| tensor(weights, &format!("{name}.{part}")));
            let parts: Vec<ArrayD<f32>> = parts.collect::<Result<_>>()?;
            anyhow::Ok(concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.view())))?)
        };
        Ok(Self {
            weight: constant(device, joined("weight")?.into_dimensionality()?)?,
            bias: constant(device, joined("bias")?.into_dimensionality()?)?,
        })
    }
}

impl<T: Float> Affine<T, Ix2> {
    fn apply(&self, x: &Matrix<T>, activation: Activation) -> warpfold::Result<Matrix<T>> {
        Matmul::new().activation(activation).bias(&self.bias).run(x, &self.weight.t())
    }

    fn add_to(&self, residual: &Matrix<T>, x: &Matrix<T>) -> warpfold::Result<Matrix<T>> {
        Matmul::new().bias(&self.bias).residual(residual).run(x, &self.weight.t())
    }
}

impl<T: Float> Affine<T, Ix1> {
    fn normalize(&self, x: &Matrix<T>) -> warpfold::Result<Matrix<T>> {
        Normalize::new().epsilon(EPSILON).scale(&self.weight).bias(&self.bias).run(x)
    }
}

impl<T: Float> Encoder<T> {
    pub fn new(device: &Device, weights: &Weights, heads: usize) -> Result<Self> {
        let layer = |prefix: String| {
            let named = |name: &str| format!("{prefix}.{name}");
            let (linear, norm) = (
                |name| Affine::new(device, weights, &[named(name)]),
                |name| Affine::new(device, weights, &[named(name)]),
            );
            let inputs = ["query", "key", "value"].map(|name| named(&format!("attention.self.{name}")));
            anyhow::Ok(Layer {
                projection: Affine::new(device, weights, &inputs)?,
                mixing: linear("attention.output.dense")?,
                expansion: linear("intermediate.dense")?,
                contraction: linear("output.dense")?,
                norms: [norm("attention.output.LayerNorm")?, norm("output.LayerNorm")?],
            })
        };
        let prefixes = (0..).map(|index| format!("encoder.layer.{index}"));
        let layers =
            prefixes.take_while(|prefix| weights.contains_key(&format!("{prefix}.output.dense.weight")));
        let table = |name: &str| tensor::<Ix2>(weights, &format!("embeddings.{name}_embeddings.weight"));
        Ok(Self {
            words: constant(device, table("word")?)?,
            // Every token is of the first type.
            positions: constant(device, table("position")? + table("token_type")?.row(0))?,
            norm: Affine::new(device, weights, &["embeddings.LayerNorm".into()])?,
            layers: layers.map(layer).collect::<Result<_>>()?,
            heads,
        })
    }

    /// A unit vector for each row of `ids`. The `mask` is 0 for a token, and minus infinity for padding.
    pub fn embed(&self, ids: &DeviceArray<i32, Ix2>, mask: &Matrix<T>) -> warpfold::Result<Matrix<T>> {
        let ((sentences, len), width) = (ids.dim(), self.words.ncols());
        let mut tokens = self.words.take(Axis(0), ids)?;
        tokens.add_assign(&self.positions.slice_axis(Axis(0), (..len).into()))?;
        let mut x = self.norm.normalize(&tokens.into_shape((sentences * len, width))?)?;

        let padding = mask.to_shape((sentences, 1, 1, len))?;
        for Layer { projection, mixing, expansion, contraction, norms } in &self.layers {
            let packed = projection.apply(&x, Activation::Identity)?;
            let packed = packed.into_shape((sentences, len, 3, self.heads, width / self.heads))?;
            let [q, k, v] =
                [0, 1, 2].map(|part| packed.index_axis(Axis(2), part).permuted_axes([0, 2, 1, 3]));
            let heads = Attention::new().mask(&padding).run(&q, &k, &v)?;
            let joined = heads.into_permuted_axes([0, 2, 1, 3]).into_shape(x.dim())?;
            x = norms[0].normalize(&mixing.add_to(&x, &joined)?)?;
            x = norms[1].normalize(&contraction.add_to(&x, &expansion.apply(&x, Activation::Gelu)?)?)?;
        }

        // The softmax of the mask gives each of a sentence's tokens an equal share.
        let shares = mask.softmax(Axis(1))?.into_shape((sentences, 1, len))?;
        let means = Matmul::new()
            .run(&shares, &x.into_shape((sentences, len, width))?)?
            .into_shape((sentences, width))?;
        means.div(&Reduce::norm_l2().axes(&[1]).run(&means)?)
    }
}

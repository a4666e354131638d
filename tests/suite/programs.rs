//! The programs of the examples.

#[path = "../../host-crate/examples/train/adam.rs"]
mod adam;
#[path = "../../host-crate/examples/train/bars.rs"]
mod bars;
#[path = "../../host-crate/examples/kmeans/clusters.rs"]
mod clusters;
#[path = "../../host-crate/examples/train/model.rs"]
mod model;
#[path = "../../host-crate/examples/resnet18/network.rs"]
mod network;

use ndarray::{ArrayD, Axis, Ix2, array};
use network::{Network, Weights};
use warpfold::Result;
use warpfold::half::bf16;
use warpfold_tests::devices;
use warpfold_tests::geometry::Geometry;
use warpfold_tests::reference::{self, Pooling};
use warpfold_tests::scalar::normal;

/// Makes up each tensor when the forward pass first needs it.
struct Reference(Weights);

impl Reference {
    fn tensor(&mut self, name: String, shape: &[usize], shaped: impl Fn(f64) -> f64) -> ArrayD<f64> {
        let values = normal(shape, self.0.len() as u64).mapv(|x| shaped(x) as f32);
        self.0.insert(name, values.clone());
        values.mapv(f64::from)
    }

    /// A convolution, and then batch norm as it is defined.
    fn layer(
        &mut self,
        x: &ArrayD<f64>,
        [conv, norm]: [String; 2],
        [filters, window, stride]: [usize; 3],
    ) -> ArrayD<f64> {
        let (channels, geometry) = (x.shape()[1], Geometry::square(x.shape()[2], window, stride, window / 2));
        let spread = ((channels * window * window) as f64).sqrt().recip();
        let w = self.tensor(format!("{conv}.weight"), &[filters, channels, window, window], |w| spread * w);
        let mut statistic = |name: &str, shaped: fn(f64) -> f64| {
            self.tensor(format!("{norm}.{name}"), &[filters], shaped)
                .insert_axis(Axis(1))
                .insert_axis(Axis(1))
        };
        let centred = reference::conv(x, &w, &geometry.slides, 1) - statistic("running_mean", |x| 0.2 * x);
        let standard = centred / (statistic("running_var", |x| 0.5 + x * x) + 1e-5).sqrt();
        standard * statistic("weight", |x| 1.0 + 0.2 * x) + statistic("bias", |x| 0.2 * x)
    }

    fn logits(&mut self, images: &ArrayD<f64>) -> ArrayD<f64> {
        let relu = |x: ArrayD<f64>| x.mapv(|x| x.max(0.0));
        let x = relu(self.layer(images, ["conv1".into(), "bn1".into()], [8, 7, 2]));
        let slides = Geometry::square(x.shape()[2], 3, 2, 1).slides;
        let mut x =
            reference::pool(&x, &reference::pool_weights(&x, &slides, Pooling::Max).unwrap(), &slides);
        for (block, filters) in [("layer1.0", 8), ("layer2.0", 16), ("layer2.1", 16), ("layer3.0", 24)] {
            let (names, shrinks) =
                (|pair: [&str; 2]| pair.map(|name| format!("{block}.{name}")), filters != x.shape()[1]);
            let y = relu(self.layer(&x, names(["conv1", "bn1"]), [filters, 3, if shrinks { 2 } else { 1 }]));
            let skip = if shrinks {
                self.layer(&x, names(["downsample.0", "downsample.1"]), [filters, 1, 2])
            } else {
                x
            };
            x = relu(self.layer(&y, names(["conv2", "bn2"]), [filters, 3, 1]) + skip);
        }
        let features =
            x.mean_axis(Axis(3)).unwrap().mean_axis(Axis(2)).unwrap().into_dimensionality::<Ix2>().unwrap();
        let classes =
            self.tensor("fc.weight".into(), &[10, 24], |w| 0.2 * w).into_dimensionality::<Ix2>().unwrap();
        features.dot(&classes.t()) + self.tensor("fc.bias".into(), &[10], |x| x)
    }
}

#[test]
fn a_small_resnet_agrees_with_ndarray_when_run_and_when_replayed() {
    let (images, mut reference) = (normal(&[2, 3, 40, 40], 99).mapv(|x| x as f32), Reference(Weights::new()));
    let expected = reference.logits(&images.mapv(f64::from));
    let images = images.into_dimensionality().unwrap();
    let agrees = |logits: ndarray::Array2<f64>, bound: f64| {
        (logits - &expected).iter().all(|error| error.abs() <= bound)
    };
    for device in devices::each_architecture() {
        for channels_last in [false, true] {
            let network = Network::<f32>::new(&device, &reference.0, channels_last).unwrap();
            let x = network::upload(&device, &images, channels_last).unwrap();
            let direct = network.logits(&x).unwrap().to_host().unwrap();
            let (graph, replayed) = device.record(|| network.logits(&x)).unwrap();
            drop((network, x));
            graph.replay().unwrap();
            assert_eq!(replayed.to_host().unwrap(), direct);
            assert!(agrees(direct.mapv(f64::from), 1e-5));
        }
        let network = Network::<bf16>::new(&device, &reference.0, true).unwrap();
        let logits = network.logits(&network::upload(&device, &images, true).unwrap()).unwrap();
        assert!(agrees(logits.to_host().unwrap().mapv(f64::from), 0.05));
    }
    reference.0.remove("layer2.1.bn2.bias");
    let refusal = Network::<f32>::new(devices::plain(), &reference.0, true).err().unwrap();
    assert!(refusal.to_string().contains("layer2.1.bn2.bias"));
}

#[test]
fn training_lowers_the_loss_on_unseen_images() {
    let mut reports = Vec::new();
    bars::train(devices::plain(), 40, |_, score| reports.push(score)).unwrap();
    let (first, last) = (reports[0], reports[reports.len() - 1]);
    assert!(first.loss > 1.0 && last.loss < 0.3 && last.accuracy > 0.9, "{reports:?}");
}

/// With a constant gradient, each of Adam's corrected steps is the rate. Uncorrected, the first would be three times
/// that.
#[test]
fn a_replayed_adam_step_counts_on() -> Result<()> {
    let device = devices::plain();
    let (mut parameter, mut adam) = (adam::Parameter::new(device.zeros(2)?)?, adam::Adam::new(device, 0.5)?);
    parameter.gradient.assign_host(&array![3.0, -0.1])?;
    let (step, ()) = device.record(|| adam.begin_step().and_then(|()| adam.update(&mut parameter)))?;
    for steps in 1..=5 {
        step.replay()?;
        assert!((parameter.value.to_host()? - array![-0.5, 0.5] * steps as f32).abs().sum() < 1e-3);
    }
    Ok(())
}

#[test]
fn a_k_means_step_and_the_nearest_points() -> Result<()> {
    let points =
        devices::plain().upload(&array![[0.0, 0.0], [9.0, 1.0], [2.0, 0.0], [11.0, 3.0], [1.0, 3.0]])?;
    let mut centres = devices::plain().upload(&array![[8.0, 0.0], [50.0, 50.0], [0.0, 0.5]])?;
    assert_eq!(clusters::nearest(&centres, &points, 2)?.to_host()?, array![[1, 3], [3, 1], [0, 2]]);
    assert_eq!(clusters::step(&points, &mut centres)?.to_host()?, array![2, 0, 2, 0, 2]);
    assert_eq!(centres.to_host()?, array![[10.0, 2.0], [50.0, 50.0], [1.0, 1.0]]);
    Ok(())
}

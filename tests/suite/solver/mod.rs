//! The solvers, judged by residuals that the host works out in `f64`.

mod dense;
mod edges;
mod property;

use dense::norm;
use ndarray::{Array1, Array2, Ix1, Ix2, array};
use warpfold::{Device, DeviceArray, Error, Failure, Method, Real, Solver};
use warpfold_tests::check::assert_refused;
use warpfold_tests::devices;
use warpfold_tests::scalar::normal;

const METHODS: [Method; 2] = [Method::Cgls, Method::Descent];

struct System {
    a: Array2<f64>,
    b: Array1<f64>,
}

impl System {
    /// With singular values near 1.
    fn random(rows: usize, columns: usize) -> Self {
        let noise = normal(&[rows, columns], 1).into_dimensionality::<Ix2>().unwrap() * 0.2
            / (rows.max(columns) as f64).sqrt();
        let b = normal(&[rows], 2).into_dimensionality().unwrap();
        Self { a: noise + Array2::from_shape_fn((rows, columns), |(i, j)| f64::from(i == j)), b }
    }

    fn upload<T: Real>(&self) -> (DeviceArray<T, Ix2>, DeviceArray<T, Ix1>) {
        let device = devices::plain();
        (device.upload(&self.a).unwrap().cast().unwrap(), device.upload(&self.b).unwrap().cast().unwrap())
    }

    /// The solution, and the steps that it took.
    fn solve<T: Real>(&self, solver: Solver) -> warpfold::Result<(Array1<f64>, usize)> {
        let (a, b) = self.upload::<T>();
        solver.run(&a, &b).map(|solution| (solution.x.to_host().unwrap().mapv(T::into), solution.iterations))
    }

    fn residual(&self, x: &Array1<f64>) -> Array1<f64> {
        self.a.dot(x) - &self.b
    }
}

fn failure_of<T: std::fmt::Debug>(outcome: warpfold::Result<T>) -> (Failure, usize, Array1<f64>) {
    match outcome {
        Err(Error::NotConverged { failure, iterations, last, .. }) => (failure, iterations, *last),
        other => panic!("{other:?} should be a failure to converge"),
    }
}

#[test]
fn square_wide_and_tall_systems() {
    for (method, (rows, columns)) in
        METHODS.into_iter().flat_map(|m| [(40, 40), (20, 50), (70, 30), (1, 1)].map(|shape| (m, shape)))
    {
        let (system, solver) = (System::random(rows, columns), Solver::new().method(method));
        let solutions =
            [(1e-5, system.solve::<f32>(solver)), (1e-12, system.solve::<f64>(solver.tolerance(1e-12)))];
        for (tolerance, solution) in solutions {
            let residual = system.residual(&solution.unwrap().0);
            // The margin is for rounding the system to `f32`, and `|A|` is under 1.5.
            let (got, scale) = if rows > columns {
                (system.a.t().dot(&residual), 1.5 * norm(&residual))
            } else {
                (residual, norm(&system.b))
            };
            assert!(
                norm(&got) <= 1.05 * tolerance * scale,
                "{method:?} on {rows} by {columns} leaves {}",
                norm(&got)
            );
        }
    }
}

/// Long rows go through the kernel that does both products in one pass. It must take the same steps as the others do on
/// the same matrix in column-major order, and stay put long after it has converged.
pub fn check_long_rows(device: &Device) {
    fn check<T: Real>(device: &Device, columns: usize, bound: f64) {
        let system = System::random(8 * device.info().unwrap().multiprocessors as usize + 3, columns);
        let (a, b) = (
            device.upload(&(&system.a * 3.0)).unwrap().cast::<T>().unwrap(),
            device.upload(&system.b).unwrap().cast().unwrap(),
        );
        let transposed = a.t().to_standard_layout().unwrap();
        for solver in [Solver::new(), Solver::new().method(Method::Descent).dead_zone(0.5)] {
            // Descent may reach its dead zone that soon.
            let two_steps = |a| match solver.tolerance(0.0).max_iterations(2).run(&a, &b) {
                Ok(solution) => solution.x.to_host().unwrap().mapv(T::into),
                unfinished => failure_of(unfinished).2,
            };
            let [fused, apart] = [a.view(), transposed.t()].map(two_steps);
            assert!(norm(&(fused - &apart)) < bound * norm(&apart));
        }
        let x = Solver::new()
            .tolerance(bound)
            .check_every(40)
            .run(&a, &b)
            .unwrap()
            .x
            .to_host()
            .unwrap()
            .mapv(T::into);
        assert!(norm(&system.residual(&(&x * 3.0))) < bound * norm(&system.b) && norm(&x) < norm(&system.b));
    }
    check::<f32>(device, 3100, 1e-5);
    check::<f64>(device, 9210, 1e-12);
}

#[test]
fn conjugate_gradients_solve_what_descent_crawls_on() {
    let mut system = System::random(30, 30);
    system.a *= &Array1::logspace(10.0, 0.0, -3.0, 30);
    let solver = Solver::new().tolerance(1e-8).max_iterations(600);
    assert!(norm(&system.residual(&system.solve::<f64>(solver).unwrap().0)) <= 1e-8 * norm(&system.b));
    let (failure, iterations, last) =
        failure_of(system.solve::<f64>(solver.method(Method::Descent).max_iterations(610)));
    assert_eq!((failure, iterations), (Failure::OutOfSteps, 610));
    assert!(norm(&system.residual(&last)) < norm(&system.b));
}

#[test]
fn steps_far_past_convergence_do_no_harm() {
    let exact = System { a: Array2::eye(3), b: array![1.0, 2.0, 4.0] };
    for system in [exact, System::random(3, 3), System::random(9, 2), System::random(4, 30)] {
        let (x, iterations) = system.solve::<f32>(Solver::new().check_every(300)).unwrap();
        assert_eq!(iterations, 300);
        assert!(norm(&system.a.t().dot(&system.residual(&x))) < 1e-5);
    }
}

#[test]
fn the_tolerance_is_relative_at_any_scale() {
    for method in METHODS {
        let (system, solver) = (System::random(12, 12), Solver::new().method(method));
        let (x, _) = system.solve::<f32>(solver).unwrap();
        for (a_scale, b_scale) in [(1e25, 1e20), (1e-25, 1e-30), (1e-15, 1e15)] {
            let (scaled, _) =
                System { a: &system.a * a_scale, b: &system.b * b_scale }.solve::<f32>(solver).unwrap();
            assert!(norm(&(scaled * a_scale / b_scale - &x)) < 1e-4 * norm(&x));
        }
    }
}

#[test]
fn descent_takes_the_steps_that_it_is_given_and_stops_in_its_dead_zone() {
    let (system, h, epsilon) = (System::random(10, 10), 0.3, 0.05);
    let solver = Solver::new().method(Method::Descent).step(h).dead_zone(epsilon).tolerance(0.0);
    let mut expected = Array1::zeros(10);
    for _ in 0..3 {
        let felt = system.residual(&expected).mapv(|r| if r.abs() <= epsilon { 0.0 } else { r });
        expected -= &(system.a.t().dot(&felt) * 2.0 * h);
    }
    assert!(norm(&(failure_of(system.solve::<f64>(solver.max_iterations(3))).2 - expected)) < 1e-14);
    let residual = system.residual(&system.solve::<f64>(solver).unwrap().0);
    assert!(residual.iter().all(|r| r.abs() <= epsilon) && norm(&residual) > epsilon / 10.0);
}

#[test]
fn divergence_and_nan_are_errors_with_a_finite_iterate() {
    let mut system = System::random(8, 8);
    for h in [2.0, 1e6] {
        let (failure, _, last) =
            failure_of(system.solve::<f32>(Solver::new().method(Method::Descent).step(h)));
        assert!(failure == Failure::Diverged && last.len() == 8 && last.iter().all(|x| x.is_finite()));
    }
    system.a[(3, 4)] = f64::NAN;
    assert_eq!(failure_of(system.solve::<f32>(Solver::new())), (Failure::NotFinite, 0, Array1::zeros(8)));
    let overflows = System { a: array![[1e-30]], b: array![1e30] };
    assert_eq!(failure_of(overflows.solve::<f32>(Solver::new())), (Failure::NotFinite, 0, array![0.0]));
}

#[test]
fn progress_comes_at_each_check() {
    let ((a, b), mut seen) = (System::random(20, 20).upload::<f64>(), Vec::new());
    let solution =
        Solver::new().check_every(2).run_with_progress(&a.t(), &b, |progress| seen.push(progress)).unwrap();
    assert!(seen.len() > 2 && seen.iter().zip(0..).all(|(progress, i)| progress.iterations == 2 * i));
    assert!(seen.windows(2).all(|pair| pair[1].residual < pair[0].residual));
    assert_eq!((seen[0].residual, seen[seen.len() - 1].residual), (1.0, solution.residual));
    let mut x = a.device().zeros(20).unwrap();
    assert_eq!(Solver::new().check_every(2).run_into(&a.t(), &b, &mut x).unwrap(), seen[seen.len() - 1]);
    assert_eq!(x.to_host().unwrap(), solution.x.to_host().unwrap());
}

#[test]
fn the_steps_do_not_depend_on_how_rare_the_checks_are() {
    let mut system = System::random(4, 4);
    system.a *= &Array1::logspace(10.0, 0.0, -2.0, 4);
    let solver = Solver::new().method(Method::Descent).tolerance(0.0).max_iterations(300);
    let outcome = |steps| failure_of(system.solve::<f64>(solver.check_every(steps)));
    let expected = outcome(7);
    for steps in [128, 129, 290, usize::MAX] {
        assert_eq!(outcome(steps), expected);
    }
}

#[test]
fn an_output_that_does_not_fit_is_refused_before_any_step() {
    let (a, b) = System::random(3, 2).upload::<f32>();
    for (device, len, cause) in
        [(a.device(), 3, "output has shape [3]"), (&Device::cpu(), 2, "different devices")]
    {
        let mut x = device.full(len, 7.0).unwrap();
        let outcome = Solver::new().run_with_progress_into(&a, &b, |_| panic!("it has started"), &mut x);
        assert_refused(outcome, &["solve of [3, 2] and [3]", cause]);
        assert_eq!(x.to_host().unwrap(), Array1::from_elem(len, 7.0));
    }
}

#[test]
fn zero_and_empty_systems_are_solved_by_zero() {
    for (a, b) in [
        (Array2::zeros((2, 3)), array![1.0, 2.0]),
        (Array2::eye(3), Array1::zeros(3)),
        (Array2::zeros((0, 3)), array![]),
    ] {
        assert_eq!(System { a, b }.solve::<f32>(Solver::new()).unwrap(), (Array1::zeros(3), 0));
    }
}

#[test]
fn bad_shapes_and_options() {
    let ((a, b), solver) = (System::random(3, 2).upload::<f32>(), Solver::new());
    assert_refused(solver.run(&a.t(), &b), &["solve of [2, 3] and [3]", "2 rows"]);
    assert_refused(solver.tolerance(f64::NAN).run(&a, &b), &["tolerance is NaN"]);
    assert_refused(solver.check_every(0).run(&a, &b), &["check_every is 0"]);
    assert_refused(solver.step(0.1).run(&a, &b), &["Method::Descent"]);
    assert_refused(solver.method(Method::Descent).step(-1.0).run(&a, &b), &["step is -1"]);
    assert_refused(solver.run(&a, &b.to_device(&Device::cpu()).unwrap()), &["different devices"]);
    assert_refused(a.device().record(|| solver.run(&a, &b)), &["while recording"]);
}

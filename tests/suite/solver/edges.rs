//! Systems at the edges of rank, conditioning and range, with their known answers.

use super::dense::norm;
use super::{METHODS, System, failure_of};
use ndarray::{Array1, Array2, array};
use warpfold::{Failure, Fit, Method, Real, Solver};
use warpfold_tests::check::assert_refused;

impl System {
    /// Panics unless the solver finds `expected`, to a relative `error` in each element, however often it checks.
    #[track_caller]
    fn assert_solved<T: Real>(&self, solver: Solver, fit: Fit, expected: &[f64], error: f64) {
        let (a, b) = self.upload::<T>();
        let found = [25, 1, 3, 10_000].map(|steps| {
            let solution = solver.check_every(steps).run(&a, &b).unwrap();
            (solution.fit, solution.x.to_host().unwrap().mapv(T::into).to_vec())
        });
        assert!(found.iter().all(|each| *each == found[0]), "{found:?}");
        let is_near =
            found[0].1.iter().zip(expected).all(|(x, wanted)| (x - wanted).abs() <= error * wanted.abs());
        assert!(is_near && found[0].0 == fit, "{:?} should be {fit:?} and {expected:?}", found[0]);
    }

    fn diagonal(values: &[f64], b: &[f64]) -> Self {
        let a = Array2::from_shape_fn((b.len(), values.len()), |(i, j)| if i == j { values[j] } else { 0.0 });
        Self { a, b: b.iter().copied().collect() }
    }

    fn two_by_two(a_scale: f64, b_scale: f64) -> Self {
        Self { a: array![[2.0, 1.0], [1.0, 3.0]] * a_scale, b: array![1.0, 2.0] * b_scale }
    }

    /// Thirty years from 2000 on, against a line.
    fn line_fit() -> Self {
        let a = Array2::from_shape_fn((30, 2), |(i, j)| if j == 0 { 2000.0 + i as f64 } else { 1.0 });
        Self { a, b: Array1::from_shape_fn(30, |i| 5.0 + 3.0 * i as f64) }
    }
}

#[test]
fn a_deficient_system_gets_the_solution_of_least_norm() {
    let first = System { a: array![[36.0, 12.0], [12.0, 4.0], [6.0, 2.0]], b: array![2.0, 1.0, 2.0] };
    let second = System { a: array![[12.0, 28.0], [12.0, 28.0], [15.0, 35.0]], b: array![6.0, 3.0, 5.0] };
    for solver in METHODS.map(|method| Solver::new().method(method)) {
        first.assert_solved::<f32>(solver, Fit::LeastSquares, &[12.0 / 205.0, 4.0 / 205.0], 1e-5);
        second.assert_solved::<f64>(solver, Fit::LeastSquares, &[183.0 / 3306.0, 427.0 / 3306.0], 1e-13);
    }
}

#[test]
fn a_small_singular_value_counts_unless_it_is_within_rounding() {
    let solver = Solver::new();
    let plain = System::diagonal(&[1.0, 1e-6], &[0.0, 1.0]);
    plain.assert_solved::<f32>(solver, Fit::Exact, &[0.0, 1e6], 1e-5);
    plain.assert_solved::<f64>(solver, Fit::Exact, &[0.0, 1e6], 1e-5);
    // The gradient is within rounding of the residual, most of which is out of reach.
    let hidden = System::diagonal(&[1.0, 0.5, 1e-6], &[1.0, 1.0, 1.0, 100.0]);
    hidden.assert_solved::<f32>(solver, Fit::LeastSquares, &[1.0, 2.0, 1e6], 1e-4);
    System::diagonal(&[1.0, 1e-14], &[1.0; 3]).assert_solved::<f64>(
        solver,
        Fit::LeastSquares,
        &[1.0, 1e14],
        1e-9,
    );

    let (x, _) = System::diagonal(&[1.0, 1e-8], &[1.0; 2]).solve::<f32>(solver).unwrap();
    assert!(norm(&(x - array![1.0, 0.0])) < 1e-6);
}

#[test]
fn a_line_through_years() {
    System::line_fit().assert_solved::<f64>(Solver::new(), Fit::Exact, &[3.0, -5995.0], 1e-5);
    System::line_fit().assert_solved::<f32>(Solver::new(), Fit::Exact, &[3.0, -5995.0], 1e-4);
    // These misses cancel in both columns, so the best line is the same.
    let mut noisy = System::line_fit();
    noisy.b += &Array1::from_shape_fn(30, |i| if i < 28 { [1.0, -1.0, -1.0, 1.0][i % 4] } else { 0.0 });
    noisy.assert_solved::<f64>(Solver::new(), Fit::LeastSquares, &[3.0, -5995.0], 1e-9);
    noisy.assert_solved::<f32>(Solver::new(), Fit::LeastSquares, &[3.0, -5995.0], 1e-2);
}

/// In each the gradient soon passes the tolerance, while nearly all of the residual can still be removed.
#[test]
fn it_fails_rather_than_settle_for_a_poor_fit() {
    let descent = Solver::new().method(Method::Descent).max_iterations(200);
    for solver in [descent, Solver::new().max_iterations(1)] {
        assert_eq!(failure_of(System::line_fit().solve::<f32>(solver)).0, Failure::OutOfSteps);
        assert_eq!(failure_of(System::line_fit().solve::<f64>(solver)).0, Failure::OutOfSteps);
    }
    let hidden = System::diagonal(&[1.0, 1e-6], &[1.0, 1.0, 10.0]);
    assert_refused(hidden.solve::<f32>(descent), &["stalled", "too ill-conditioned for descent"]);
}

#[test]
fn a_fit_that_passes_as_the_steps_run_out_is_accepted() {
    let system = System::random(70, 30);
    let (best, _) = system.solve::<f64>(Solver::new()).unwrap();
    for method in METHODS {
        let solver = Solver::new().method(method).tolerance(1e-3).max_iterations(10);
        system.assert_solved::<f64>(solver, Fit::LeastSquares, best.as_slice().unwrap(), 0.1);
    }
}

#[test]
fn any_scale_that_the_type_holds_is_solved() {
    for solver in METHODS.map(|method| Solver::new().method(method)) {
        for [a, b] in [[1e38, 1e38], [1e38, 1e5], [1e-30, 1e8], [2f64.powi(-148); 2], [1.0, 1e-36]] {
            System::two_by_two(a, b).assert_solved::<f32>(
                solver,
                Fit::Exact,
                &[0.2 * b / a, 0.6 * b / a],
                2e-4,
            );
        }
        for [a, b] in [[5e307, 5e307], [1e300, 1.0], [1e-300, 1e8], [5e-324; 2]] {
            let x = [0.2 * (b / a), 0.6 * (b / a)];
            System::two_by_two(a, b).assert_solved::<f64>(solver, Fit::Exact, &x, 2e-4);
        }
    }
    let tiny = System::diagonal(&[1e-32, 1e-35], &[1e-32; 2]);
    tiny.assert_solved::<f32>(Solver::new(), Fit::Exact, &[1.0, 1000.0], 1e-4);
    // Each element of `x` fits, and its norm does not.
    System::diagonal(&[1.0; 4], &[3e38; 4]).assert_solved::<f32>(Solver::new(), Fit::Exact, &[3e38; 4], 1e-6);
}

#[test]
fn a_refusal_gives_its_true_reason() {
    for solver in METHODS.map(|method| Solver::new().method(method)) {
        // Zero, and subnormal with too few bits.
        for b in [1e-25, 1e-18] {
            assert_refused(System::two_by_two(1e25, b).solve::<f32>(solver), &["x underflows"]);
        }
        let tall = System::diagonal(&[1e300], &[1e-300; 2]);
        assert_eq!(failure_of(tall.solve::<f64>(solver)).0, Failure::Underflow);
        assert_refused(System::two_by_two(1e-25, 1e25).solve::<f32>(solver), &["x overflows"]);
        assert_refused(
            System::two_by_two(1.0, f64::INFINITY).solve::<f32>(solver),
            &["in the matrix or the vector"],
        );
        let out_of_reach = System::two_by_two(1.0, 1.0).solve::<f32>(solver.tolerance(1e-12));
        assert_refused(out_of_reach.clone(), &["stalled", "rounding x"]);
        assert!(norm(&(failure_of(out_of_reach).2 - array![0.2, 0.6])) < 1e-7);
    }
}

#[test]
fn a_dead_zone_has_a_test_of_its_own() {
    let solver = Solver::new().method(Method::Descent).dead_zone(0.01);
    System::two_by_two(1.0, 1.0).assert_solved::<f32>(solver, Fit::DeadZone, &[0.2, 0.6], 0.1);
}

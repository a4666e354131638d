//! Dense references, which share nothing with the iterative methods.

use ndarray::{Array1, Array2, Ix2};
use warpfold_tests::scalar::normal;

/// The 2-norm, at any scale.
pub fn norm(vector: &Array1<f64>) -> f64 {
    vector.fold(0.0, |norm, &x| norm.hypot(x))
}

/// `A x - b`, with the rounding errors of its products and sums added back.
pub fn residual(a: &Array2<f64>, x: &Array1<f64>, b: &Array1<f64>) -> Array1<f64> {
    Array1::from_shape_fn(b.len(), |i| {
        let (mut sum, mut errors) = (-b[i], 0.0);
        for (&a, &x) in a.row(i).iter().zip(x) {
            let (before, product) = (sum, a * x);
            sum += product;
            let added = sum - before;
            errors += a.mul_add(x, -product) + ((before - (sum - added)) + (product - added));
        }
        sum + errors
    })
}

/// A random orthogonal matrix, as a product of reflections.
pub fn orthogonal(side: usize, seed: u64) -> Array2<f64> {
    let normals = normal(&[side, side], seed).into_dimensionality::<Ix2>().unwrap();
    let mut matrix = Array2::<f64>::eye(side);
    for v in normals.rows() {
        for mut row in matrix.rows_mut() {
            let along = row.dot(&v) / v.dot(&v);
            row.scaled_add(-2.0 * along, &v);
        }
    }
    matrix
}

/// The least-squares solution of least norm, by Jacobi's one-sided SVD. Singular values under `cutoff` count as zero.
pub fn least_squares(a: &Array2<f64>, b: &Array1<f64>, cutoff: f64) -> Array1<f64> {
    // Rotates pairs of columns until all are orthogonal: `A V = U S`.
    let columns = a.ncols();
    let (mut images, mut v) = (a.clone(), Array2::<f64>::eye(columns));
    for _ in 0..30 {
        for (i, j) in (0..columns).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let dot = |i: usize, j: usize| images.column(i).dot(&images.column(j));
            if dot(i, j).abs() <= f64::EPSILON * (dot(i, i) * dot(j, j)).sqrt() {
                continue;
            }
            let (sin, cos) = (0.5 * (2.0 * dot(i, j) / (dot(i, i) - dot(j, j))).atan()).sin_cos();
            for mut row in images.rows_mut().into_iter().chain(v.rows_mut()) {
                (row[i], row[j]) = (cos * row[i] + sin * row[j], cos * row[j] - sin * row[i]);
            }
        }
    }
    let weight = |image: ndarray::ArrayView1<'_, f64>| {
        let square = image.dot(&image);
        if square.sqrt() < cutoff { 0.0 } else { image.dot(b) / square }
    };
    v.dot(&images.columns().into_iter().map(weight).collect::<Array1<f64>>())
}

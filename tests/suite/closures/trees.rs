//! Random expression trees, held bit for bit to the host's arithmetic.

use ndarray::Array1;
use proptest::prelude::*;
use warpfold::{Element, Expr, Zip};
use warpfold_tests::scalar::{Scalar, normal};
use warpfold_tests::{config, devices};

/// A node's operation is its number modulo those that the type has. Each takes as many of the children as it needs.
#[derive(Clone, Debug)]
enum Tree {
    Input(usize),
    Number(f64),
    Node(usize, Box<[Tree; 3]>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![4 => (0..3usize).prop_map(Tree::Input), 1 => (-9.0..9.0).prop_map(Tree::Number)];
    leaf.prop_recursive(4, 40, 3, |child| {
        (0..1000usize, [child.clone(), child.clone(), child])
            .prop_map(|(operation, children)| Tree::Node(operation, Box::new(children)))
    })
}

struct Operation<T> {
    on_host: fn(T, T, T) -> T,
    traced: fn(Expr<T>, Expr<T>, Expr<T>) -> Expr<T>,
}

impl Tree {
    fn evaluate<V: Copy>(
        &self,
        inputs: [V; 3],
        number: &impl Fn(f64) -> V,
        apply: &impl Fn(usize, [V; 3]) -> V,
    ) -> V {
        match self {
            Self::Input(i) => inputs[*i],
            Self::Number(value) => number(*value),
            Self::Node(operation, children) => {
                apply(*operation, children.each_ref().map(|child| child.evaluate(inputs, number, apply)))
            }
        }
    }
}

/// Operations whose text is the same on both sides, and then those that have one for each.
macro_rules! operations {
    (|$a:ident, $b:ident, $c:ident| $($same:expr),*; $($host:expr => $traced:expr),*) => {{
        #[allow(unused_variables)]
        let operations = [
            $(Operation { on_host: |$a: T, $b: T, $c: T| $same, traced: |$a, $b, $c| $same },)*
            $(Operation { on_host: |$a: T, $b: T, $c: T| $host, traced: |$a, $b, $c| $traced },)*
        ];
        operations
    }};
}

/// An odd length takes single elements, and an even one vectors.
fn check<T: Scalar>(tree: &Tree, is_odd: bool, operations: &[Operation<T>], specials: &[T], scale: f64) {
    let len = 200 + usize::from(is_odd);
    let draw = |x: &f64| *specials.get((x.to_bits() >> 8) as usize % 30).unwrap_or(&T::from_f64(x * scale));
    let hosts = [1, 2, 3].map(|seed| normal(&[len], seed).iter().map(draw).collect::<Array1<T>>());
    let [a, b, c] = hosts.each_ref().map(|host| devices::plain().upload(host).unwrap());
    let pick = |operation: usize| &operations[operation % operations.len()];
    let got = Zip::from(&a).and(&b).and(&c).map_collect(|&a, &b, &c| {
        let number = |value| Expr::constant(T::from_f64(value));
        tree.evaluate([a, b, c], &number, &|operation, [a, b, c]| (pick(operation).traced)(a, b, c))
    });
    for (i, got) in got.unwrap().to_host().unwrap().into_iter().enumerate() {
        let inputs = hosts.each_ref().map(|host| host[i]);
        let expected =
            tree.evaluate(inputs, &T::from_f64, &|operation, [a, b, c]| (pick(operation).on_host)(a, b, c));
        assert!(is_same(got, expected), "{inputs:?} gives {got:?}, and should give {expected:?}");
    }
}

/// This tells 0 from -0, and takes all NaNs for one.
fn is_same<T: Element>(one: T, other: T) -> bool {
    format!("{one:?}") == format!("{other:?}")
}

macro_rules! tests {
    (floats: $($float:ident)*; integers: $($integer:ident)*) => { proptest! {
        #![proptest_config(config(48))]

        $(#[test]
        fn $float(tree in trees(), is_odd: bool) {
            type T = $float;
            // Which zero `min` gives, and the sign of a NaN, are not defined. Adding 0, and `max`, hide them.
            let operations = operations!(|a, b, c|
                a + b, a - b, a * b, a / b, a % b, -a, a * b + c, a.mul_add(b, c), a.abs().sqrt(), a.recip(), a.floor(),
                a.ceil(), a.round(), a.round_ties_even(), a.trunc(), a.fract(), a.signum(), a.min(b) + 0.0,
                a.max(b) + 0.0, a.copysign(b.max(-1.0)), a.clamp(-1.0, 2.0), a.rem_euclid(b), a.div_euclid(b),
                a.to_degrees(), a.to_radians(), a.powi(2), a.powi(3), a.powi(-2), a.powi(0), 1.5 - a;
                if a < b { b } else { c } => a.less(b).select(b, c),
                if a >= b && !c.is_nan() { a } else { c } => (a.greater_equal(b) & !c.is_nan()).select(a, c),
                if a == b || c.is_infinite() { 1.0 } else { b } => (a.equal(b) | c.is_infinite()).select(1.0, b),
                if a.is_finite() { a } else { b } => a.is_finite().select(a, b),
                a as i32 as T => a.cast::<i32>().cast(), a as u8 as T => a.cast::<u8>().cast(),
                a as u64 as T => a.cast::<u64>().cast(), T::from_f64((a.to_f64() as f32).into()) => a.cast::<f32>().cast()
            );
            let specials = [0.0, -0.0, 0.5, -2.5, 1.0, T::INFINITY, T::NEG_INFINITY, T::NAN, T::MAX, T::MIN_POSITIVE / 8.0];
            check(&tree, is_odd, &operations, &specials, 3.0);
        })*

        $(#[test]
        fn $integer(tree in trees(), is_odd: bool) {
            type T = $integer;
            let operations = operations!(|a, b, c|
                a & b, a | b, a ^ b, !a, a.min(b), a.max(b), a.wrapping_neg(), a.wrapping_add(b), a.saturating_add(b),
                a.saturating_sub(b), a >> 3, a << 2, a.rotate_left(3), a.rotate_right(13), a.clamp(2, 90), a / 7, a % 5;
                a.wrapping_sub(b) => a - b, a.wrapping_mul(b).wrapping_add(c) => a * b + c, a.wrapping_pow(5) => a.pow(5),
                if b == 0 { 0 } else { a.wrapping_div(b) } => a / b, if b == 0 { 0 } else { a.wrapping_rem(b) } => a % b,
                if b == 0 { 0 } else { a.wrapping_rem_euclid(b) } => a.rem_euclid(b),
                if b == 0 { 0 } else { a.wrapping_div_euclid(b) } => a.div_euclid(b),
                a.wrapping_shl(b as u32) => a << b, a.wrapping_shr(b as u32) => a >> b,
                a.count_ones() as T => a.count_ones().cast(), a.leading_zeros() as T => a.leading_zeros().cast(),
                a.trailing_zeros() as T => a.trailing_zeros().cast(),
                if a <= b { c } else { a } => a.less_equal(b).select(c, a), T::from(a != b) => (!a.equal(b)).cast(),
                a as f32 as T => a.cast::<f32>().cast(), a as i8 as u8 as T => a.cast::<u8>().cast()
            );
            check(&tree, is_odd, &operations, &[0, 1, 2, T::MAX, T::MIN, !0, T::MAX / 3], 90.0);
        })*
    }};
}

tests!(floats: f32 f64; integers: i32 u8 u64);

//! The other maths methods that `ndarray`'s arrays have, and the tests of masks.

use super::Request;
use crate::ops::closure::Term;
use crate::{Data, DataMut, DeviceArray, DeviceArrayBase, Element, Expr, Float, Reduce, Result};
use ndarray::Dimension;

/// Each is the method of [`Expr`] that has its name, unless it has a definition.
macro_rules! maths {
    ($bound:ident: $($(#[$doc:meta])* $name:ident($($argument:ident: $ty:ty),*), $into:ident, $in_place:ident $(= $function:expr)?;)*) => {
        impl<S: Data, T: $bound, D: Dimension> DeviceArrayBase<S, T, D> {$(
            #[doc = maths!(@doc $name $($function)?)]
            $(#[$doc])*
            ///
            /// # Errors
            /// If memory runs out.
            pub fn $name(&self $(, $argument: $ty)*) -> Result<DeviceArray<T, D>> {
                self.unary(stringify!($name), maths!(@function $name($($argument),*) $($function)?))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into an array of the same shape.")]
            pub fn $into(&self, $($argument: $ty,)* out: &mut DeviceArrayBase<impl DataMut, T, D>) -> Result<()> {
                self.unary_into(stringify!($name), out.operand(), maths!(@function $name($($argument),*) $($function)?))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), in place.")]
            pub fn $in_place(&mut self $(, $argument: $ty)*) -> Result<()>
            where
                S: DataMut,
            {
                self.unary_into(stringify!($in_place), self.operand(), maths!(@function $name($($argument),*) $($function)?))
            }
        )*}
    };
    (@doc $name:ident) => { concat!("[`Expr::", stringify!($name), "`] of each element.") };
    (@doc $name:ident $function:expr) => { "" };
    (@function $name:ident($($argument:ident),*)) => { |element: Expr<T>| element.$name($($argument),*) };
    (@function $name:ident($($argument:ident),*) $function:expr) => { $function };
}

maths! {
    Element:
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.5f32, 2.0])?;
    /// assert_eq!(x.abs()?.to_host()?, array![1.5, 2.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    abs(), abs_into, abs_inplace;
    signum(), signum_into, signum_inplace;
    clamp(min: T, max: T), clamp_into, clamp_inplace;
    /// Each element's square.
    pow2(), pow2_into, pow2_inplace = |element| element * element;
}

maths! {
    Float:
    ///
    /// ```
    /// # use warpfold::{Activation, Device, ndarray::array};
    /// let x = Device::auto()?.upload(&array![-1.0f32, 2.0])?;
    /// assert_eq!(x.activate(Activation::Relu)?.to_host()?, array![0.0, 2.0]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    activate(activation: crate::Activation), activate_into, activate_inplace;
    sqrt(), sqrt_into, sqrt_inplace;
    exp(), exp_into, exp_inplace;
    ln(), ln_into, ln_inplace;
    floor(), floor_into, floor_inplace;
    ceil(), ceil_into, ceil_inplace;
    round(), round_into, round_inplace;
    trunc(), trunc_into, trunc_inplace;
    fract(), fract_into, fract_inplace;
    recip(), recip_into, recip_inplace;
    exp2(), exp2_into, exp2_inplace;
    exp_m1(), exp_m1_into, exp_m1_inplace;
    log2(), log2_into, log2_inplace;
    log10(), log10_into, log10_inplace;
    ln_1p(), ln_1p_into, ln_1p_inplace;
    cbrt(), cbrt_into, cbrt_inplace;
    sin(), sin_into, sin_inplace;
    cos(), cos_into, cos_inplace;
    tan(), tan_into, tan_inplace;
    asin(), asin_into, asin_inplace;
    acos(), acos_into, acos_inplace;
    atan(), atan_into, atan_inplace;
    sinh(), sinh_into, sinh_inplace;
    cosh(), cosh_into, cosh_inplace;
    tanh(), tanh_into, tanh_inplace;
    asinh(), asinh_into, asinh_inplace;
    acosh(), acosh_into, acosh_inplace;
    atanh(), atanh_into, atanh_inplace;
    to_degrees(), to_degrees_into, to_degrees_inplace;
    to_radians(), to_radians_into, to_radians_inplace;
    powi(exponent: i32), powi_into, powi_inplace;
    powf(exponent: T), powf_into, powf_inplace;
    log(base: T), log_into, log_inplace;
    abs_sub(other: T), abs_sub_into, abs_sub_inplace;
    hypot(other: T), hypot_into, hypot_inplace;
}

macro_rules! conditions {
    ($($what:literal: $name:ident, $any:ident, $all:ident;)*) => {
        impl<S: Data, T: Float, D: Dimension> DeviceArrayBase<S, T, D> {$(
            #[doc = concat!("A mask: 1 where an element is ", $what, ", and 0 elsewhere.")]
            pub fn $name(&self) -> Result<DeviceArray<u8, D>> {
                self.unary(stringify!($name), Expr::$name)
            }

            #[doc = concat!("Whether any element is ", $what, ". It waits for the result.")]
            pub fn $any(&self) -> Result<bool> {
                Ok(self.count_where(stringify!($any), Expr::$name)? > 0)
            }

            #[doc = concat!("Whether every element is ", $what, ". It waits for the result.")]
            pub fn $all(&self) -> Result<bool> {
                Ok(self.count_where(stringify!($all), Expr::$name)? == self.len() as u64)
            }
        )*}
    };
}

conditions! {
    "NaN": is_nan, is_any_nan, is_all_nan;
    "infinite": is_infinite, is_any_infinite, is_all_infinite;
}

impl<S: Data, T: Element, D: Dimension> DeviceArrayBase<S, T, D> {
    fn count_where(&self, name: &'static str, condition: fn(Expr<T>) -> Expr<u8>) -> Result<u64> {
        self.device().refuse_if_recording("read a result")?;
        let count = Request::new(name, [self.as_term()]).apply(|application, recording, [element]| {
            let count: DeviceArray<u64, D> = Reduce::sum().new_output(self.operand(), application.call)?;
            let term = Term::of(condition(element).cast::<u64>());
            application.reduce_into(recording, term, Reduce::sum().untyped(), count.operand())?;
            Ok(count)
        })?;
        Ok(count.into_shape(())?.to_host()?.into_scalar())
    }
}

impl<S: Data, D: Dimension> DeviceArrayBase<S, u8, D> {
    /// How many elements of a mask are not 0. It waits for the result.
    ///
    /// ```
    /// # use warpfold::{Device, ndarray::array};
    /// let positive = Device::auto()?.upload(&array![3, -1, 2])?.greater(0)?;
    /// assert_eq!((positive.count_nonzero()?, positive.any()?, positive.all()?), (2, true, false));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// Inside [`Device::record`](crate::Device::record), or if memory runs out.
    pub fn count_nonzero(&self) -> Result<u64> {
        self.count_where("count_nonzero", |element| element.not_equal(0))
    }

    /// Whether any element is not 0, as [`count_nonzero`](Self::count_nonzero) finds.
    pub fn any(&self) -> Result<bool> {
        Ok(self.count_nonzero()? > 0)
    }

    /// Whether no element is 0, as [`count_nonzero`](Self::count_nonzero) finds.
    pub fn all(&self) -> Result<bool> {
        Ok(self.count_nonzero()? == self.len() as u64)
    }
}

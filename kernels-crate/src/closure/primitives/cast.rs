//! Casts to a half type. A closure holds that in an `f32`, and the store rounds it again.

pub trait Castable {
    /// Rounded to odd, so that rounding on to a half type gives what rounding once would.
    fn to_odd_f32(self) -> f32;
}

macro_rules! castable {
    ($($ty:ty: |$x:ident| $odd:expr;)*) => {$(
        impl Castable for $ty {
            #[inline(always)]
            fn to_odd_f32(self) -> f32 {
                let $x = self;
                $odd
            }
        }
    )*};
}

castable! {
    f32: |x| x;
    f64: |x| round_to_odd(x);
    i32: |x| round_to_odd(x.into());
    u8: |x| x.into();
    // Bits that an f64 cannot hold are folded into the lowest one that it can.
    u64: |x| round_to_odd((if x >> 53 == 0 { x } else { (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff }) as f64);
}

#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (back, bits) = (nearest as f64, nearest.to_bits());
    if back == value || value.is_nan() {
        return nearest;
    }
    let rounded_away = (back > value) == (value > 0.0);
    f32::from_bits((bits - rounded_away as u32) | 1)
}

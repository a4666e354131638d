//! How values pass into and out of a primitive, whichever way it is run.

/// Where a piece of a closure's kernel takes its inputs from and gives its outputs to, one after another.
pub trait Ports {
    unsafe fn take(&mut self, is_wide: bool) -> u64;
    unsafe fn give(&mut self, is_wide: bool, bits: u64);
}

/// On a GPU: the placeholders that the host replaces.
#[cfg(target_os = "cuda")]
pub struct Placeholders;

#[cfg(target_os = "cuda")]
impl Ports for Placeholders {
    #[inline(always)]
    unsafe fn take(&mut self, is_wide: bool) -> u64 {
        if is_wide {
            crate::hw::take_u64()
        } else {
            crate::hw::take_u32().into()
        }
    }

    #[inline(always)]
    unsafe fn give(&mut self, is_wide: bool, bits: u64) {
        if is_wide {
            crate::hw::give_u64(bits)
        } else {
            crate::hw::give_u32(bits as u32)
        }
    }
}

/// A value in one register of 32 or 64 bits, or an array of those.
pub trait Registers: Copy {
    /// How many registers it fills.
    const COUNT: usize;

    unsafe fn take(ports: &mut impl Ports) -> Self;
    unsafe fn give(self, ports: &mut impl Ports);
}

macro_rules! registers {
    ($($ty:ty: |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Registers for $ty {
            const COUNT: usize = 1;

            #[inline(always)]
            unsafe fn take(ports: &mut impl Ports) -> Self {
                let $bits = ports.take(core::mem::size_of::<Self>() == 8);
                $from
            }

            #[inline(always)]
            unsafe fn give(self, ports: &mut impl Ports) {
                let $value = self;
                ports.give(core::mem::size_of::<Self>() == 8, $to);
            }
        }
    )*};
}

registers! {
    bool: |bits| bits as u8 != 0, |x| x.into();
    u8: |bits| bits as u8, |x| x.into();
    u32: |bits| bits as u32, |x| x.into();
    i32: |bits| bits as i32, |x| (x as u32).into();
    u64: |bits| bits, |x| x;
    i64: |bits| bits as i64, |x| x as u64;
    f32: |bits| f32::from_bits(bits as u32), |x| x.to_bits().into();
    f64: |bits| f64::from_bits(bits), |x| x.to_bits();
}

impl<R: Registers + Default, const N: usize> Registers for [R; N] {
    const COUNT: usize = N * R::COUNT;

    #[inline(always)]
    unsafe fn take(ports: &mut impl Ports) -> Self {
        let mut values = [R::default(); N];
        for i in 0..N {
            values[i] = R::take(ports);
        }
        values
    }

    #[inline(always)]
    unsafe fn give(self, ports: &mut impl Ports) {
        for i in 0..N {
            self[i].give(ports);
        }
    }
}

//! Placeholders for what a program learns only when it is launched: where its arrays are, and the caller's numbers.
//!
//! Each array of a call has a numbered *slot*, and so has the scratch. The planner works on *virtual addresses*, which
//! have the slot in their top bits. It can add offsets to them as to real ones. It asks only two things of an address:
//! whether it is 0, and its remainder over 16. A virtual address keeps both, so the plan suits the real one.
//!
//! A number, such as alpha, is a [`Scalar`]. In a kernel's parameters it stands as a NaN that holds its place in a
//! list.

use smallvec::SmallVec;
use warpfold_kernels::hw::Words;
use warpfold_kernels::late_bound::Field;

/// The widest access. No plan depends on any greater alignment.
const ALIGNMENT: u64 = 16;
/// Slots are this far apart, which is 32 times all the memory that a process can address.
const SLOT_BITS: u32 = 52;

/// The slot of the scratch. The arrays' follow it.
pub const SCRATCH: usize = 0;

/// What stands for the `real` address of a slot's first element.
pub fn virtual_address(slot: usize, real: u64) -> u64 {
    ((slot as u64 + 1) << SLOT_BITS) + real % ALIGNMENT
}

/// The slot that a virtual address lies in. `None` for 0.
pub fn slot_of(address: u64) -> Option<usize> {
    // Negative strides put some of a slot's elements below its first, so this rounds to the nearest slot.
    (address.wrapping_add(1 << (SLOT_BITS - 1)) >> SLOT_BITS).checked_sub(1).map(|slot| slot as usize)
}

/// What an `address` in a slot stands for, if the slot's `first` element is there.
pub fn real_address(address: u64, slot: usize, first: u64) -> u64 {
    first.wrapping_add(address.wrapping_sub(virtual_address(slot, first)))
}

/// Those of the scratch and of a call's arrays. The program's [prepared](super::repack) copies come after them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slots {
    pub count: usize,
    /// A bit for each whose array never changes.
    pub constants: u64,
}

/// The place of one of a call's numbers in [`Bindings::scalars`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar(pub u32);

impl Scalar {
    /// The upper word of a placeholder. The planner's own numbers are never NaN, so none can be taken for one.
    const MARK: u32 = 0x7ffd_0000;

    /// For a parameter that is an `f64`.
    pub fn number(self) -> f64 {
        f64::from_bits(u64::from(Self::MARK) << 32 | u64::from(self.0))
    }

    /// For a parameter that is an element of an array's type.
    pub fn element(self) -> Words {
        [self.0, Self::MARK, 0, 0]
    }
}

/// A number of which the planner knows only as much as changes the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    Zero,
    One,
    /// The caller's, which is not 0.
    Given(Scalar),
}

impl Factor {
    /// For a parameter.
    pub fn number(self) -> f64 {
        match self {
            Self::Zero => 0.0,
            Self::One => 1.0,
            Self::Given(scalar) => scalar.number(),
        }
    }
}

/// What the placeholders stand for in one call.
#[derive(Clone, Default)]
pub struct Bindings {
    /// The real address of each slot's first element.
    pub addresses: SmallVec<[u64; 6]>,
    /// The bits of an `f64`, or of an element that is repeated to fill 64 bits.
    pub scalars: SmallVec<[u64; 3]>,
}

impl Bindings {
    /// Replaces a placeholder, and leaves any other value as it is.
    pub fn bind(&self, field: Field<'_>) {
        match field {
            Field::Address(address) => *address = self.real_address(*address).unwrap_or(*address),
            Field::Number(number) => {
                let bits = number.to_bits();
                *number = f64::from_bits(self.scalar(bits as u32, (bits >> 32) as u32).unwrap_or(bits));
            }
            Field::Element(words) => {
                if let Some(bits) = self.scalar(words[0], words[1]) {
                    *words = [0, 32, 0, 32].map(|shift| (bits >> shift) as u32);
                }
            }
        }
    }

    /// `None` for 0. Also for an address far outside an array with no elements, which no kernel uses.
    fn real_address(&self, address: u64) -> Option<u64> {
        let slot = slot_of(address)?;
        Some(real_address(address, slot, *self.addresses.get(slot)?))
    }

    fn scalar(&self, low: u32, high: u32) -> Option<u64> {
        (high == Scalar::MARK).then(|| self.scalars[low as usize])
    }
}

//! What a kernel is, and what the host knows about one.
//!
//! Each family of kernels has a `catalog` of tables, which the planner chooses from. A table names the oldest
//! architecture that runs it, and the feature of `device/Cargo.toml` that compiles it. A row gives an entry point's
//! name, its [`LaunchBounds`] and its kernel.

use crate::late_bound::LateBound;
use core::marker::PhantomData;

/// A GPU program, usually one instance of a generic type.
pub trait Kernel {
    /// Its one argument: a `repr(C)` struct that the host fills in.
    type Params: Copy + LateBound;
    /// What tells it from the others in its family. The planner chooses by this.
    type Traits;
    const TRAITS: Self::Traits;
    /// The threads of a block. If the parameters describe the block, this is the most, and the launch also says how
    /// much shared memory it needs and how large its cluster is.
    const THREADS: u32;
    const SHARED_BYTES: u32 = 0;
    /// How many [`TensorMap`](crate::hw::TensorMap)s its parameters begin with.
    const TENSOR_MAPS: usize = 0;
    /// Whether it uses programmatic dependent launch: it may start while the launch before it is still running, and so
    /// must call [`grid_dependency_wait`](crate::hw::grid_dependency_wait) before it touches global memory.
    const DEPENDENT_LAUNCH: bool = false;

    /// Tells a thread's copy of the parameters where the originals lie, since TMA reads its maps in place.
    #[inline(always)]
    fn locate_maps(_params: &mut Self::Params, _address: u64) {}

    /// The work of one thread.
    ///
    /// # Safety
    /// The launch has this kernel's threads and shared memory, and the grid that `params` was made for.
    /// Every element that `params` describes lies in live device memory, and no output overlaps an input.
    /// The other unsafe functions in this crate are parts of kernels, and rely on the same.
    unsafe fn run(params: &Self::Params);
}

/// The sets of instructions that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Architecture {
    /// Plain FMA: every supported card.
    Sm52,
    /// `ldmatrix`, and `mma.sync` on `f16`: Turing and later.
    Sm75,
    /// `cp.async`, and `mma.sync` on the other types: Ampere and later.
    Sm80,
    /// TMA and `wgmma`: Hopper alone.
    Sm90,
}

/// How to launch a kernel.
#[derive(Clone, Copy, Debug)]
pub struct EntryPoint {
    /// The name of the PTX entry point, and of its file.
    pub name: &'static str,
    pub architecture: Architecture,
    pub threads: u32,
    /// How many blocks the registers of one multiprocessor are sure to hold.
    pub resident_blocks: u32,
    pub shared_bytes: u32,
    pub tensor_maps: usize,
    pub dependent_launch: bool,
    /// The work of one emulated thread, given the address of the parameters.
    pub emulate: unsafe fn(*const u8),
}

/// What an entry point is compiled for. Together they cap its registers.
pub struct LaunchBounds {
    pub threads: u32,
    pub resident_blocks: u32,
}

/// A row of a catalog: an entry point that takes a `Params`.
#[derive(Debug)]
pub struct Entry<Params, Traits> {
    pub point: EntryPoint,
    pub traits: Traits,
    params: PhantomData<fn(Params)>,
}

impl<Params, Traits> Entry<Params, Traits> {
    pub const fn new<K>(name: &'static str, architecture: Architecture, bounds: LaunchBounds) -> Self
    where
        K: Kernel<Params = Params, Traits = Traits>,
    {
        assert!(bounds.threads == K::THREADS, "the catalog has the wrong block size");
        let point = EntryPoint {
            name,
            architecture,
            threads: K::THREADS,
            resident_blocks: bounds.resident_blocks,
            shared_bytes: K::SHARED_BYTES,
            tensor_maps: K::TENSOR_MAPS,
            dependent_launch: K::DEPENDENT_LAUNCH,
            emulate: emulate::<K>,
        };
        Self { point, traits: K::TRAITS, params: PhantomData }
    }
}

unsafe fn emulate<K: Kernel>(params: *const u8) {
    if K::TENSOR_MAPS == 0 {
        return K::run(&*params.cast());
    }
    let mut copy = *params.cast();
    K::locate_maps(&mut copy, params as u64);
    K::run(&copy);
}

/// On the host, makes the tables and a function `entry_points` that lists their rows. In a device build, makes the
/// entry points of the tables whose feature is on.
macro_rules! catalog {
    ($(
        $(#[$doc:meta])*
        $table:ident: [Entry<$params:ident, $traits:ty>] for $architecture:ident in $feature:tt {
            $($name:ident { threads: $threads:tt, resident_blocks: $blocks:tt } = $kernel:ty;)*
        }
    )*) => {
        $(
            $(#[$doc])*
            #[cfg(not(target_os = "cuda"))]
            pub static $table: &[crate::kernel::Entry<$params, $traits>] = &[$(
                crate::kernel::Entry::new::<$kernel>(
                    stringify!($name),
                    crate::kernel::Architecture::$architecture,
                    crate::kernel::LaunchBounds { threads: $threads, resident_blocks: $blocks },
                )
            ),*];
            $(
                #[cfg(all(target_os = "cuda", feature = $feature))]
                #[cuda_std::kernel]
                #[nvvm_internal(launch_bounds($threads, $blocks))]
                pub unsafe fn $name(mut params: $params) {
                    <$kernel as crate::kernel::Kernel>::locate_maps(&mut params, crate::parameter_address!($name));
                    <$kernel as crate::kernel::Kernel>::run(&params);
                }
            )*
        )*

        #[cfg(not(target_os = "cuda"))]
        pub(crate) fn entry_points() -> impl Iterator<Item = &'static crate::kernel::EntryPoint> {
            core::iter::empty()$(.chain($table.iter().map(|entry| &entry.point)))*
        }
    };
}
pub(crate) use catalog;

/// Gives a family's [`Variant`](crate::hw::variant) a method that reads each of these bits, and a function `flags` that
/// sets them from the fields of the same names in its `Choices`.
macro_rules! variant_flags {
    ($($name:ident = $bit:literal),*) => {
        fn flags(choices: &Choices) -> u32 {
            0 $(| u32::from(choices.$name) << $bit)*
        }

        $(#[inline(always)]
        pub(super) fn $name(self) -> bool {
            self.0 >> $bit & 1 == 1
        })*
    };
}
pub(crate) use variant_flags;

//! Every entry point, in tables that the planner chooses from.
//!
//! A row reads `name (threads, resident blocks) = kernel`. The two numbers are the launch bounds, which
//! cap the kernel's registers. A table's family is a feature of the device build, listed with its oldest
//! architecture in `device/Cargo.toml`.
// A device build uses one family's imports.
#![cfg_attr(target_os = "cuda", allow(unused_imports))]

use crate::conv::col2im::{Col2im, Col2imParams};
use crate::conv::direct::grouped::{Grouped, GroupedParams, GroupedTraits};
use crate::conv::direct::tiled::{Tiled, TiledParams, TiledTraits};
use crate::conv::im2col::{Im2col, Im2colParams};
use crate::conv::implicit::{Implicit, ImplicitParams};
use crate::conv::pool::{Pool, PoolParams, PoolTraits, Unpool};
use crate::copy::{
    Cast, CopyParams, Duplicate, Fill, FillParams, Scatter, ScatterParams, Transpose, TransposeParams,
};
use crate::element::{Bf16, DType, Wide, F16};
use crate::gemm::fma::Fma;
use crate::gemm::format::{Bf16x3, Tf32};
use crate::gemm::gemv::{Axpy, Dots};
use crate::gemm::hopper::{Hopper, HopperParams};
use crate::gemm::ladder::{EachOutput, SharedTiles};
use crate::gemm::mma::Mma;
use crate::gemm::pack::{Pack, PackParams, SplitBf16x3};
use crate::gemm::skinny::Skinny;
use crate::gemm::split_k::{SplitKParams, SplitKReduce};
use crate::gemm::unstaged::Unstaged;
use crate::gemm::{GemmParams, GemmTraits};
use crate::kernel::{Architecture, Entry, EntryPoint};
use crate::map::{Map, MapParams};
use crate::reduce::grid::{Combine, Long, Short};
use crate::reduce::operators::{ArgMax, Max, Norm, Product, Sum, Variance};
use crate::reduce::{ReduceParams, ReduceTraits};
use crate::solver::control::{Control, ControlParams};
use crate::solver::residual::{Residual, ResidualParams};
use crate::solver::sweep::{Sweep, SweepParams};

macro_rules! catalog {
    ($(
        $table:ident: $params:ident, $traits:ty, $family:tt, $architecture:ident {
            $($name:ident ($threads:tt, $blocks:tt) = $kernel:ty;)*
        }
    )*) => {
        $(
            #[cfg(not(target_os = "cuda"))]
            pub static $table: &[Entry<$params, $traits>] =
                &[$(Entry::new::<$kernel>(stringify!($name), Architecture::$architecture, ($threads, $blocks))),*];
            $(
                #[cfg(all(target_os = "cuda", feature = $family))]
                #[cuda_std::kernel]
                #[nvvm_internal(launch_bounds($threads, $blocks))]
                pub unsafe fn $name(mut params: $params) {
                    <$kernel as crate::kernel::Kernel>::locate_maps(&mut params, crate::parameter_address!($name));
                    <$kernel as crate::kernel::Kernel>::run(&params);
                }
            )*
        )*

        /// The rows of all the tables.
        #[cfg(not(target_os = "cuda"))]
        pub fn entry_points() -> impl Iterator<Item = &'static EntryPoint> {
            core::iter::empty()$(.chain($table.iter().map(|entry| &entry.point)))*
        }
    };
}

catalog! {
    COPY: CopyParams, usize, "copy", Sm52 {
        copy_1 (256, 4) = Duplicate<u8>;
        copy_2 (256, 4) = Duplicate<u16>;
        copy_4 (256, 4) = Duplicate<u32>;
        copy_8 (256, 4) = Duplicate<u64>;
        copy_16 (256, 4) = Duplicate<Wide>;
    }
    SCATTER: ScatterParams, (), "copy", Sm52 {
        scatter (256, 4) = Scatter;
    }
    FILL: FillParams, usize, "copy", Sm52 {
        fill_1 (256, 4) = Fill<u8>;
        fill_2 (256, 4) = Fill<u16>;
        fill_4 (256, 4) = Fill<u32>;
        fill_8 (256, 4) = Fill<u64>;
        fill_16 (256, 4) = Fill<Wide>;
    }
    TRANSPOSE: TransposeParams, usize, "copy", Sm52 {
        transpose_1 (256, 3) = Transpose<u8>;
        transpose_2 (256, 3) = Transpose<u16>;
        transpose_4 (256, 3) = Transpose<u32>;
        transpose_8 (256, 3) = Transpose<u64>;
    }
    CAST: CopyParams, DType, "copy", Sm52 {
        cast_f32 (256, 4) = Cast<f32>;
        cast_f64 (256, 4) = Cast<f64>;
        cast_f16 (256, 4) = Cast<F16>;
        cast_bf16 (256, 4) = Cast<Bf16>;
        cast_i32 (256, 4) = Cast<i32>;
        cast_u8 (256, 4) = Cast<u8>;
        cast_u64 (256, 4) = Cast<u64>;
    }
    MAP: MapParams, (DType, usize), "map", Sm52 {
        map_f32_1 (256, 6) = Map<f32, 1>;
        map_f32_4 (256, 6) = Map<f32, 4>;
        map_f64_1 (256, 4) = Map<f64, 1>;
        map_f64_2 (256, 4) = Map<f64, 2>;
        map_f16_1 (256, 4) = Map<F16, 1>;
        map_f16_8 (256, 4) = Map<F16, 8>;
        map_bf16_1 (256, 4) = Map<Bf16, 1>;
        map_bf16_8 (256, 4) = Map<Bf16, 8>;
    }
    IM2COL: Im2colParams, usize, "window", Sm52 {
        im2col_2 (128, 6) = Im2col<u16>;
        im2col_4 (128, 6) = Im2col<u32>;
        im2col_8 (128, 6) = Im2col<u64>;
    }
    COL2IM: Col2imParams, DType, "window", Sm52 {
        col2im_f32 (256, 4) = Col2im<f32>;
        col2im_f64 (256, 4) = Col2im<f64>;
        col2im_f16 (256, 4) = Col2im<F16>;
        col2im_bf16 (256, 4) = Col2im<Bf16>;
    }
    POOL: PoolParams, PoolTraits, "window", Sm52 {
        pool_f32_1 (256, 2) = Pool<f32, 1>;
        pool_f32_4 (256, 2) = Pool<f32, 4>;
        pool_f64_1 (256, 2) = Pool<f64, 1>;
        pool_f64_4 (256, 2) = Pool<f64, 4>;
        pool_f16_1 (256, 2) = Pool<F16, 1>;
        pool_f16_4 (256, 2) = Pool<F16, 4>;
        pool_bf16_1 (256, 2) = Pool<Bf16, 1>;
        pool_bf16_4 (256, 2) = Pool<Bf16, 4>;
        unpool_f32_1 (256, 2) = Unpool<f32, 1>;
        unpool_f32_4 (256, 2) = Unpool<f32, 4>;
        unpool_f64_1 (256, 2) = Unpool<f64, 1>;
        unpool_f64_4 (256, 1) = Unpool<f64, 4>;
        unpool_f16_1 (256, 2) = Unpool<F16, 1>;
        unpool_f16_4 (256, 2) = Unpool<F16, 4>;
        unpool_bf16_1 (256, 2) = Unpool<Bf16, 1>;
        unpool_bf16_4 (256, 2) = Unpool<Bf16, 4>;
    }
    TILED: TiledParams, TiledTraits, "direct", Sm52 {
        tiled_f32_rows (128, 4) = Tiled<f32, 20, 3, false, 9>;
        tiled_f32_3_filters (128, 4) = Tiled<f32, 12, 3, true, 6>;
        tiled_f32_6_filters (128, 2) = Tiled<f32, 20, 6, true, 4>;
        tiled_f64_rows (128, 3) = Tiled<f64, 12, 3, false, 4>;
        tiled_f16_rows (128, 4) = Tiled<F16, 20, 3, false, 9>;
        tiled_bf16_rows (128, 4) = Tiled<Bf16, 20, 3, false, 9>;
    }
    GROUPED: GroupedParams, GroupedTraits, "direct", Sm52 {
        grouped_f32 (256, 2) = Grouped<f32, 8, 256, false>;
        grouped_f64 (256, 1) = Grouped<f64, 4, 256, false>;
        grouped_f16 (320, 2) = Grouped<F16, 8, 320, false>;
        grouped_bf16 (320, 2) = Grouped<Bf16, 8, 320, false>;
        grouped_f32_mixing (128, 3) = Grouped<f32, 8, 128, true>;
        grouped_f16_mixing (128, 4) = Grouped<F16, 8, 128, true>;
        grouped_bf16_mixing (128, 4) = Grouped<Bf16, 8, 128, true>;
    }
    // Older cards have no instruction that rounds to bf16.
    GROUPED_SM80: GroupedParams, GroupedTraits, "direct_sm80", Sm80 {
        grouped_bf16_sm80 (320, 2) = Grouped<Bf16, 8, 320, false>;
    }
    IMPLICIT_FMA: ImplicitParams, GemmTraits, "implicit_fma", Sm52 {
        fma_f32_128x128_implicit (256, 1) = Implicit<Fma<f32, 2, 2, 4, 2, 8, 1>>;
        fma_f32_128x64_implicit (128, 2) = Implicit<Fma<f32, 2, 2, 4, 1, 8, 1>>;
        fma_f32_32x64_implicit (128, 4) = Implicit<Fma<f32, 1, 1, 2, 2, 8, 1>>;
        fma_f64_64x64_implicit (128, 2) = Implicit<Fma<f64, 2, 1, 2, 2, 8, 1>>;
        fma_f16_64x64_implicit (128, 3) = Implicit<Fma<F16, 2, 1, 2, 2, 8, 1>>;
        fma_bf16_64x64_implicit (128, 3) = Implicit<Fma<Bf16, 2, 1, 2, 2, 8, 1>>;
    }
    IMPLICIT_MMA: ImplicitParams, GemmTraits, "implicit_mma", Sm80 {
        mma_f16_128x128_implicit (256, 1) = Implicit<Mma<F16, 64, 4, 2, 4, 3>>;
        mma_f16_64x64_implicit (128, 3) = Implicit<Mma<F16, 32, 2, 2, 2, 3>>;
        mma_bf16_128x128_implicit (256, 1) = Implicit<Mma<Bf16, 64, 4, 2, 4, 3>>;
        mma_bf16_64x64_implicit (128, 3) = Implicit<Mma<Bf16, 32, 2, 2, 2, 3>>;
        mma_tf32_128x128_implicit (256, 1) = Implicit<Mma<Tf32, 64, 4, 2, 4, 3>>;
        mma_tf32_64x64_implicit (128, 3) = Implicit<Mma<Tf32, 32, 2, 2, 2, 3>>;
        mma_f64_64x64_implicit (128, 2) = Implicit<Mma<f64, 32, 2, 2, 2, 3>>;
    }
    IMPLICIT_HOPPER_F64: ImplicitParams, GemmTraits, "hopper_f64", Sm90 {
        hopper_f64_64x64_implicit (128, 2) = Implicit<Mma<f64, 32, 2, 2, 2, 4>>;
    }
    SPLIT_K: SplitKParams, DType, "gemv", Sm52 {
        splitk_f32 (256, 2) = SplitKReduce<f32, false>;
        splitk_f64 (256, 2) = SplitKReduce<f64, false>;
        splitk_f16 (256, 2) = SplitKReduce<F16, false>;
        splitk_bf16 (256, 2) = SplitKReduce<Bf16, false>;
    }
    SPLIT_K_SM90: SplitKParams, DType, "split_k_sm90", Sm90 {
        splitk_f32_sm90 (256, 2) = SplitKReduce<f32, true>;
        splitk_f16_sm90 (256, 2) = SplitKReduce<F16, true>;
        splitk_bf16_sm90 (256, 2) = SplitKReduce<Bf16, true>;
    }
    SWEEP: SweepParams, DType, "solver", Sm52 {
        sweep_f32 (512, 1) = Sweep<f32, 4>;
        sweep_f64 (512, 1) = Sweep<f64, 2>;
    }
    RESIDUAL: ResidualParams, DType, "solver", Sm52 {
        residual_f32 (256, 4) = Residual<f32>;
        residual_f64 (256, 3) = Residual<f64>;
    }
    CONTROL: ControlParams, DType, "solver", Sm52 {
        control_f32 (1, 1) = Control<f32>;
        control_f64 (1, 1) = Control<f64>;
    }
    GEMV: GemmParams, GemmTraits, "gemv", Sm52 {
        dots_f32_4 (256, 2) = Dots<f32, 4>;
        dots_f32_32 (256, 2) = Dots<f32, 32>;
        axpy_f32_4 (256, 2) = Axpy<f32, 4>;
        axpy_f32_32 (256, 2) = Axpy<f32, 32>;
        dots_f64_4 (256, 2) = Dots<f64, 4>;
        dots_f64_32 (256, 2) = Dots<f64, 32>;
        axpy_f64_4 (256, 2) = Axpy<f64, 4>;
        axpy_f64_32 (256, 2) = Axpy<f64, 32>;
        dots_f16_4 (256, 2) = Dots<F16, 4>;
        dots_f16_32 (256, 2) = Dots<F16, 32>;
        axpy_f16_4 (256, 2) = Axpy<F16, 4>;
        axpy_f16_32 (256, 2) = Axpy<F16, 32>;
        dots_bf16_4 (256, 2) = Dots<Bf16, 4>;
        dots_bf16_32 (256, 2) = Dots<Bf16, 32>;
        axpy_bf16_4 (256, 2) = Axpy<Bf16, 4>;
        axpy_bf16_32 (256, 2) = Axpy<Bf16, 32>;
    }
    SKINNY: GemmParams, GemmTraits, "skinny", Sm80 {
        skinny_f32 (128, 3) = Skinny<f32, 4, 3>;
        skinny_f64 (128, 3) = Skinny<f64, 2, 3>;
        unstaged_f16_32x32 (32, 16) = Unstaged<F16, 32>;
        unstaged_f16_32x64 (32, 12) = Unstaged<F16, 64>;
        unstaged_bf16_32x32 (32, 16) = Unstaged<Bf16, 32>;
        unstaged_bf16_32x64 (32, 12) = Unstaged<Bf16, 64>;
    }
    FMA: GemmParams, GemmTraits, "fma", Sm52 {
        fma_f32_128x256 (256, 1) = Fma<f32, 2, 4, 4, 2, 8, 4>;
        fma_f32_128x256_any (256, 1) = Fma<f32, 4, 2, 2, 4, 8, 1>;
        fma_f32_128x64 (128, 3) = Fma<f32, 2, 2, 4, 1, 8, 4>;
        fma_f32_128x64_any (128, 3) = Fma<f32, 2, 2, 4, 1, 8, 1>;
        fma_f32_64x64 (128, 4) = Fma<f32, 2, 1, 2, 2, 16, 4>;
        fma_f32_64x64_any (128, 4) = Fma<f32, 2, 1, 2, 2, 16, 1>;
        fma_f32_32x128_any (128, 4) = Fma<f32, 2, 1, 1, 4, 16, 1>;
        fma_f32_16x128 (128, 4) = Fma<f32, 1, 1, 1, 4, 16, 4>;
        fma_f32_32x32 (64, 8) = Fma<f32, 1, 1, 2, 1, 16, 4>;
        fma_f32_32x32_any (64, 8) = Fma<f32, 1, 1, 2, 1, 16, 1>;
        fma_f64_128x64_any (256, 1) = Fma<f64, 2, 1, 4, 2, 8, 1>;
        fma_f64_32x128_any (128, 2) = Fma<f64, 2, 1, 1, 4, 8, 1>;
        fma_f64_32x64_any (128, 3) = Fma<f64, 1, 1, 2, 2, 8, 1>;
        fma_f16_128x128_any (256, 1) = Fma<F16, 2, 2, 4, 2, 8, 1>;
        fma_f16_32x64_any (128, 4) = Fma<F16, 1, 1, 2, 2, 16, 1>;
        fma_bf16_128x128_any (256, 1) = Fma<Bf16, 2, 2, 4, 2, 8, 1>;
        fma_bf16_32x64_any (128, 4) = Fma<Bf16, 1, 1, 2, 2, 16, 1>;
    }
    LADDER: GemmParams, GemmTraits, "fma", Sm52 {
        ladder_f32_each_output (1024, 1) = EachOutput;
        ladder_f32_shared_tiles (1024, 1) = SharedTiles;
    }
    PACK: PackParams, (usize, u32), "pack", Sm80 {
        pack_2 (256, 4) = Pack<u16>;
        pack_4 (256, 4) = Pack<u32>;
        pack_8 (256, 4) = Pack<u64>;
        pack_bf16x3 (256, 4) = SplitBf16x3;
    }
    MMA: GemmParams, GemmTraits, "mma", Sm80 {
        mma_f16_128x128 (128, 2) = Mma<F16, 128, 4, 2, 2, 3>;
        mma_f16_64x64 (128, 4) = Mma<F16, 32, 2, 2, 2, 3>;
        mma_bf16_128x128 (128, 2) = Mma<Bf16, 128, 4, 2, 2, 3>;
        mma_bf16_64x64 (128, 4) = Mma<Bf16, 32, 2, 2, 2, 3>;
        mma_tf32_128x128 (128, 2) = Mma<Tf32, 128, 4, 2, 2, 3>;
        mma_tf32_64x64 (128, 4) = Mma<Tf32, 32, 2, 2, 2, 3>;
        mma_tf32_32x64 (128, 4) = Mma<Tf32, 16, 1, 2, 2, 4>;
        mma_f64_128x64 (128, 2) = Mma<f64, 64, 4, 2, 2, 3>;
        mma_f64_32x64 (128, 4) = Mma<f64, 16, 1, 2, 2, 4>;
    }
    HOPPER_F64: GemmParams, GemmTraits, "hopper_f64", Sm90 {
        hopper_f64_128x128 (256, 1) = Mma<f64, 64, 4, 2, 4, 4>;
        hopper_f64_128x64 (128, 2) = Mma<f64, 64, 4, 2, 2, 4>;
        hopper_f64_64x64 (128, 3) = Mma<f64, 32, 2, 2, 2, 4>;
        hopper_f64_32x64 (128, 4) = Mma<f64, 16, 1, 2, 2, 4>;
        unstaged_f64_32x32_sm90 (32, 12) = Unstaged<f64, 32>;
    }
    HOPPER: HopperParams, GemmTraits, "hopper", Sm90 {
        hopper_f16_128x256_pair (384, 1) = Hopper<F16, 2, 1, 128, 4, 2, 2>;
        hopper_f16_128x256 (384, 1) = Hopper<F16, 2, 1, 128, 4, 2, 1>;
        hopper_f16_256x128 (384, 1) = Hopper<F16, 2, 2, 128, 4, 2, 1>;
        hopper_f16_256x64 (288, 1) = Hopper<F16, 2, 2, 64, 4, 2, 1>;
        hopper_f16_128x128 (288, 1) = Hopper<F16, 2, 1, 64, 6, 2, 1>;
        hopper_f16_64x128 (160, 2) = Hopper<F16, 1, 1, 64, 4, 2, 1>;
        hopper_f16_64x64 (160, 2) = Hopper<F16, 1, 1, 32, 6, 2, 1>;
        hopper_bf16_128x256_pair (384, 1) = Hopper<Bf16, 2, 1, 128, 4, 2, 2>;
        hopper_bf16_128x256 (384, 1) = Hopper<Bf16, 2, 1, 128, 4, 2, 1>;
        hopper_bf16_256x128 (384, 1) = Hopper<Bf16, 2, 2, 128, 4, 2, 1>;
        hopper_bf16_256x64 (288, 1) = Hopper<Bf16, 2, 2, 64, 4, 2, 1>;
        hopper_bf16_128x128 (288, 1) = Hopper<Bf16, 2, 1, 64, 6, 2, 1>;
        hopper_bf16_64x128 (160, 2) = Hopper<Bf16, 1, 1, 64, 4, 2, 1>;
        hopper_bf16_64x64 (160, 2) = Hopper<Bf16, 1, 1, 32, 6, 2, 1>;
        hopper_tf32_128x256_pair (384, 1) = Hopper<Tf32, 2, 1, 128, 4, 2, 2>;
        hopper_tf32_128x256 (384, 1) = Hopper<Tf32, 2, 1, 128, 4, 2, 1>;
        hopper_tf32_256x64 (288, 1) = Hopper<Tf32, 2, 2, 64, 4, 2, 1>;
        hopper_tf32_128x128 (288, 1) = Hopper<Tf32, 2, 1, 64, 6, 2, 1>;
        hopper_tf32_64x128 (160, 2) = Hopper<Tf32, 1, 1, 64, 4, 2, 1>;
        hopper_tf32_64x64 (160, 2) = Hopper<Tf32, 1, 1, 32, 6, 2, 1>;
        hopper_f32_128x128_pair (384, 1) = Hopper<Bf16x3, 2, 1, 64, 4, 2, 2>;
        hopper_f32_128x128 (384, 1) = Hopper<Bf16x3, 2, 1, 64, 4, 2, 1>;
        hopper_f32_128x64 (288, 1) = Hopper<Bf16x3, 2, 1, 32, 5, 2, 1>;
        hopper_f32_64x128 (160, 2) = Hopper<Bf16x3, 1, 1, 64, 2, 2, 1>;
    }
    REDUCE: ReduceParams, ReduceTraits, "reduce", Sm52 {
        sum_f32_long (256, 4) = Long<Sum<f32>>;
        sum_f32_short (256, 4) = Short<Sum<f32>>;
        sum_f32_combine (256, 2) = Combine<Sum<f32>>;
        sum_f64_long (256, 2) = Long<Sum<f64>>;
        sum_f64_short (256, 2) = Short<Sum<f64>>;
        sum_f64_combine (256, 2) = Combine<Sum<f64>>;
        sum_f16_long (256, 4) = Long<Sum<F16>>;
        sum_f16_short (256, 4) = Short<Sum<F16>>;
        sum_f16_combine (256, 2) = Combine<Sum<F16>>;
        sum_bf16_long (256, 4) = Long<Sum<Bf16>>;
        sum_bf16_short (256, 4) = Short<Sum<Bf16>>;
        sum_bf16_combine (256, 2) = Combine<Sum<Bf16>>;
        sum_i32_long (256, 2) = Long<Sum<i32>>;
        sum_i32_short (256, 2) = Short<Sum<i32>>;
        sum_i32_combine (256, 2) = Combine<Sum<i32>>;

        product_f32_long (256, 4) = Long<Product<f32>>;
        product_f32_short (256, 4) = Short<Product<f32>>;
        product_f32_combine (256, 2) = Combine<Product<f32>>;
        product_f64_long (256, 2) = Long<Product<f64>>;
        product_f64_short (256, 2) = Short<Product<f64>>;
        product_f64_combine (256, 2) = Combine<Product<f64>>;
        product_f16_long (256, 4) = Long<Product<F16>>;
        product_f16_short (256, 4) = Short<Product<F16>>;
        product_f16_combine (256, 2) = Combine<Product<F16>>;
        product_bf16_long (256, 4) = Long<Product<Bf16>>;
        product_bf16_short (256, 4) = Short<Product<Bf16>>;
        product_bf16_combine (256, 2) = Combine<Product<Bf16>>;
        product_i32_long (256, 2) = Long<Product<i32>>;
        product_i32_short (256, 2) = Short<Product<i32>>;
        product_i32_combine (256, 2) = Combine<Product<i32>>;

        max_f32_long (256, 4) = Long<Max<f32>>;
        max_f32_short (256, 4) = Short<Max<f32>>;
        max_f32_combine (256, 2) = Combine<Max<f32>>;
        max_f64_long (256, 2) = Long<Max<f64>>;
        max_f64_short (256, 2) = Short<Max<f64>>;
        max_f64_combine (256, 2) = Combine<Max<f64>>;
        max_f16_long (256, 4) = Long<Max<F16>>;
        max_f16_short (256, 4) = Short<Max<F16>>;
        max_f16_combine (256, 2) = Combine<Max<F16>>;
        max_bf16_long (256, 4) = Long<Max<Bf16>>;
        max_bf16_short (256, 4) = Short<Max<Bf16>>;
        max_bf16_combine (256, 2) = Combine<Max<Bf16>>;
        max_i32_long (256, 2) = Long<Max<i32>>;
        max_i32_short (256, 2) = Short<Max<i32>>;
        max_i32_combine (256, 2) = Combine<Max<i32>>;

        argmax_f32_long (256, 4) = Long<ArgMax<f32>>;
        argmax_f32_short (256, 4) = Short<ArgMax<f32>>;
        argmax_f32_combine (256, 2) = Combine<ArgMax<f32>>;
        argmax_f64_long (256, 2) = Long<ArgMax<f64>>;
        argmax_f64_short (256, 2) = Short<ArgMax<f64>>;
        argmax_f64_combine (256, 2) = Combine<ArgMax<f64>>;
        argmax_f16_long (256, 4) = Long<ArgMax<F16>>;
        argmax_f16_short (256, 4) = Short<ArgMax<F16>>;
        argmax_f16_combine (256, 2) = Combine<ArgMax<F16>>;
        argmax_bf16_long (256, 4) = Long<ArgMax<Bf16>>;
        argmax_bf16_short (256, 4) = Short<ArgMax<Bf16>>;
        argmax_bf16_combine (256, 2) = Combine<ArgMax<Bf16>>;
        argmax_i32_long (256, 2) = Long<ArgMax<i32>>;
        argmax_i32_short (256, 2) = Short<ArgMax<i32>>;
        argmax_i32_combine (256, 2) = Combine<ArgMax<i32>>;

        variance_f32_long (256, 3) = Long<Variance<f32>>;
        variance_f32_short (256, 3) = Short<Variance<f32>>;
        variance_f32_combine (256, 2) = Combine<Variance<f32>>;
        variance_f64_long (256, 2) = Long<Variance<f64>>;
        variance_f64_short (256, 2) = Short<Variance<f64>>;
        variance_f64_combine (256, 2) = Combine<Variance<f64>>;
        variance_f16_long (256, 3) = Long<Variance<F16>>;
        variance_f16_short (256, 3) = Short<Variance<F16>>;
        variance_f16_combine (256, 2) = Combine<Variance<F16>>;
        variance_bf16_long (256, 3) = Long<Variance<Bf16>>;
        variance_bf16_short (256, 3) = Short<Variance<Bf16>>;
        variance_bf16_combine (256, 2) = Combine<Variance<Bf16>>;

        norm_f32_long (256, 4) = Long<Norm<f32>>;
        norm_f32_short (256, 4) = Short<Norm<f32>>;
        norm_f32_combine (256, 2) = Combine<Norm<f32>>;
        norm_f64_long (256, 2) = Long<Norm<f64>>;
        norm_f64_short (256, 2) = Short<Norm<f64>>;
        norm_f64_combine (256, 2) = Combine<Norm<f64>>;
        norm_f16_long (256, 4) = Long<Norm<F16>>;
        norm_f16_short (256, 4) = Short<Norm<F16>>;
        norm_f16_combine (256, 2) = Combine<Norm<F16>>;
        norm_bf16_long (256, 4) = Long<Norm<Bf16>>;
        norm_bf16_short (256, 4) = Short<Norm<Bf16>>;
        norm_bf16_combine (256, 2) = Combine<Norm<Bf16>>;
    }
}

//! The fitted constants of the [cost model](super::model), each with its unit. Thresholds that only choose between two
//! formulas stand beside those formulas.
//!
//! The values are for Hopper, and are used on every card. `docs/kernels.md` says how to fit them to another.

/// Of a multiprocessor's clock.
pub type Cycles = f64;
/// Through one multiprocessor.
pub type BytesPerCycle = f64;
/// Of a multiprocessor's time, for each element that the constant's description names.
pub type CyclesPerElement = f64;
/// Of one thread.
pub type Instructions = f64;
/// Of one thread.
pub type Loads = f64;
/// Of one thread.
pub type Registers = f64;
/// Multiples of the time from a load's issue to its data.
pub type Latencies = f64;
pub type Ratio = f64;
/// A ratio that cannot be under 1.
pub type Slowdown = f64;
/// One that cannot be over 1.
pub type Share = f64;

macro_rules! calibration {
    ($($(#[doc = $doc:literal])+ $name:ident: $unit:ident = $value:literal;)*) => {
        /// The constants of the cost model.
        #[derive(Clone, Debug)]
        pub struct Calibration {
            $($(#[doc = $doc])+ pub $name: $unit,)*
        }

        impl Calibration {
            /// As fitted to an H100 SXM, and to an H200, which is that with faster memory.
            pub const H100: Self = Self { $($name: $value),* };

            /// For the tool that fits them.
            pub fn constants(&mut self) -> Vec<Constant<'_>> {
                vec![$(Constant { name: stringify!($name), unit: stringify!($unit), value: &mut self.$name }),*]
            }
        }
    };
}

/// One of the cost model's constants.
pub struct Constant<'a> {
    /// Of its field.
    pub name: &'static str,
    /// The name of its field's type.
    pub unit: &'static str,
    /// Its field.
    pub value: &'a mut f64,
}

impl Constant<'_> {
    /// Multiplies it, as far as its unit allows.
    pub fn scale(&mut self, factor: f64) {
        *self.value = match self.unit {
            "Slowdown" => (*self.value * factor).max(1.0),
            "Share" => (*self.value * factor).min(1.0),
            _ => *self.value * factor,
        };
    }
}

calibration! {
    // Any kernel.

    /// From the end of one launch to the first useful work of the next.
    launch: Cycles = 2850.0;
    /// The share of that which a launch saves by running beside the one before it.
    beside_saving: Share = 0.778;
    /// From a load's issue to its data, under load, if L2 has it.
    l2_latency: Cycles = 896.0;
    /// The same, from the device's memory.
    memory_latency: Cycles = 1320.0;
    /// Loading from L2.
    l2_read_rate: BytesPerCycle = 40.6;
    /// Storing to L2.
    l2_write_rate: BytesPerCycle = 17.6;
    /// The share of L2 that a launch's operands can fill and still stay there.
    l2_usable: Share = 0.393;
    /// The share that a call's operands can fill, and likely be there as it starts.
    l2_inherited: Share = 0.0818;
    /// The rate of streaming such operands, over the peak rate of the device's memory.
    l2_streaming: Ratio = 1.31;
    /// The rate of streaming larger ones, over that peak.
    memory_streaming: Share = 0.906;
    /// The overlap loss (see `model::overlapped`) of a launch's working time and its streaming time.
    streaming_overlap_loss: Share = 0.302;
    /// That of a wave's work in the multiprocessors and in L2.
    l2_overlap_loss: Share = 0.296;
    /// How much of the way to a full wave's time a partial one goes, if it follows another.
    crowding: Share = 0.142;
    /// What the threads of a copy wait for.
    pass_waiting: Cycles = 455.0;
    /// A copy's traffic, over the bytes that it reads and writes.
    pass_traffic: Slowdown = 1.08;
    /// Working out the address of an element, in a copy.
    indexing: CyclesPerElement = 0.672;

    // The reduction of split-K.

    /// What its threads wait for.
    split_k_waiting: Cycles = 1290.0;
    /// Its time for the partial sums, over that of streaming them once.
    split_k_traffic: Slowdown = 2.36;
    /// Finishing an output.
    split_k_output: CyclesPerElement = 0.0687;
    /// Storing an output, if the outputs are not contiguous along n.
    split_k_scattered_store: CyclesPerElement = 5.32;

    // Any GEMM.

    /// Packing an operand, over streaming what it reads and writes.
    pack_traffic: Slowdown = 1.07;
    /// What its threads wait for.
    pack_waiting: Cycles = 2300.0;
    /// Its work on an element.
    pack_element: CyclesPerElement = 0.0117;
    /// The same if it transposes.
    pack_transposing: CyclesPerElement = 0.0807;
    /// The same if it splits the element into terms.
    pack_splitting: CyclesPerElement = 0.0555;
    /// Of a packed operand's streaming, what its still being in L2 saves.
    packed_saving: Share = 0.451;
    /// From a block's start to the end of its first k-iteration's loads.
    gemm_prologue: Latencies = 0.982;
    /// From the issue of a stage's loads to their end.
    stage_latency: Latencies = 0.408;
    /// The overlap loss of a k-iteration's computing and its loading.
    load_overlap_loss: Share = 0.192;
    /// That of a lone block's work and its wait for a stage.
    pipeline_overlap_loss: Share = 0.198;
    /// That of a wave's work and its waiting.
    gemm_wave_loss: Share = 0.141;
    /// An epilogue's time among other blocks, over that in a block that has its multiprocessor to itself.
    shared_epilogue: Ratio = 0.6;
    /// A lone block needs two warps for each scheduler to hide its stalls. With half as many, it is slower by 2 to this
    /// power.
    few_warps_exponent: Ratio = 0.389;
    /// The general epilogue needs four warps for each scheduler. With half as many, it is slower by 2 to this power.
    epilogue_warps_exponent: Ratio = 1.0;
    /// The general epilogue of an output, beyond storing it.
    general_epilogue: CyclesPerElement = 0.214;
    /// The same, if the rows are not whole vectors.
    unaligned_epilogue: CyclesPerElement = 0.547;
    /// The same, if the outputs are not contiguous along n.
    scattered_epilogue: CyclesPerElement = 0.866;
    /// GELU, SiLU, the sigmoid or tanh of an output.
    curve: CyclesPerElement = 0.512;
    /// The same by the shorter formulas for a half type.
    half_curve: CyclesPerElement = 0.175;
    /// In an implicit GEMM without TMA: for each thread, locating a k-iteration's k in both operands.
    gather_locating: CyclesPerElement = 0.404;

    // GEMM on plain FMA.

    /// The mainloop's time, over that of its FMAs alone.
    fma_overhead: Slowdown = 1.0;
    /// Bringing an operand's element to shared memory, as part of a vector.
    fma_vector_load: CyclesPerElement = 0.196;
    /// The same, on its own.
    fma_scalar_load: CyclesPerElement = 0.224;
    /// The same, if it is gathered.
    fma_gather_load: CyclesPerElement = 0.433;
    /// As `stage_latency`.
    fma_latency: Latencies = 0.99;
    /// For each thread, setting up a block.
    fma_setup: CyclesPerElement = 0.378;
    /// As `general_epilogue`.
    fma_general_epilogue: CyclesPerElement = 0.383;
    /// As `unaligned_epilogue`.
    fma_unaligned_epilogue: CyclesPerElement = 0.345;
    /// As `scattered_epilogue`.
    fma_scattered_epilogue: CyclesPerElement = 1.83;
    /// The skinny kernel's time, over that of its FMAs alone.
    skinny_overhead: Slowdown = 1.75;
    /// Its loading of an element of `b`.
    skinny_load: CyclesPerElement = 0.0468;
    /// Adding up its warps' sums.
    skinny_reduction: Cycles = 2070.0;
    /// A GEMV's loads, if its threads are spread along the wrong axis of `b`.
    gemv_uncoalesced_rate: BytesPerCycle = 12.6;
    /// What it waits for a k-iteration's loads.
    gemv_latency: Latencies = 1.14;
    /// Its wait before the first.
    gemv_prologue: Latencies = 0.379;
    /// Adding up its threads' sums, where they are spread along the rows of `b`.
    dots_reduction: Cycles = 191.0;
    /// The same where they are spread across them, and so meet in shared memory.
    axpy_reduction: Cycles = 1600.0;
    /// The time of the ladder's kernels, over that of their FMAs alone.
    ladder_overhead: Slowdown = 15.6;

    // GEMM with a work tile for each thread.

    /// Loading an operand's element, as part of a vector.
    tiny_vector_load: Instructions = 9.16;
    /// The same, on its own.
    tiny_scalar_load: Instructions = 9.25;
    /// Each L1 line that a warp's load touches.
    tiny_line: CyclesPerElement = 1.15;
    /// The same in `f64`.
    tiny_f64_line: CyclesPerElement = 5.5;
    /// Each that its store touches.
    tiny_stored_line: CyclesPerElement = 4.58;
    /// Locating a work tile, and its plain epilogue.
    tiny_setup: Instructions = 38.6;
    /// The wait for a k-iteration's loads.
    tiny_latency: Latencies = 1.42;
    /// The wait before its first k-iteration and after its last.
    tiny_prologue: Latencies = 0.702;
    /// Any other epilogue of an output.
    tiny_epilogue: CyclesPerElement = 0.096;

    // GEMM on `mma.sync`.

    /// The mainloop's time, over that of its `mma`s at the peak rate. In `f64` it is no longer.
    mma_overhead: Slowdown = 1.81;
    /// Staging the operands' tiles takes time from the tensor cores: their bytes, divided by this rate.
    mma_load_rate: BytesPerCycle = 258.0;
    /// The same in `f64`.
    mma_f64_load_rate: BytesPerCycle = 125.0;
    /// The same, if they are gathered.
    mma_gather_rate: BytesPerCycle = 74.7;
    /// What copying a line by words adds.
    mma_word_line: CyclesPerElement = 2.75;
    /// What splitting an element of a stage adds, in bf16x3.
    mma_split: CyclesPerElement = 0.05;
    /// For each thread, setting up a block.
    mma_setup: CyclesPerElement = 2.95;
    /// Fragments are stored in pieces of 8 or 16 bytes, which waste part of each sector.
    fragment_store_waste: Slowdown = 1.11;
    /// The same, where no other block's mainloop hides any of it.
    lone_fragment_store_waste: Slowdown = 1.0;
    /// In the unstaged kernel, each L1 line that a warp's load touches.
    unstaged_line: CyclesPerElement = 1.47;
    /// In that kernel, issuing the load of an operand's element.
    unstaged_load: CyclesPerElement = 0.0402;
    /// Its wait for a k-iteration's loads.
    unstaged_latency: Latencies = 1.89;
    /// In the narrow kernel, what a block issues in a k-iteration to gather its operands.
    narrow_gather: Cycles = 492.0;
    /// What its `mma`s add to that, over their time at the peak rate.
    narrow_overhead: Ratio = 0.454;
    /// What a lone block waits in a k-iteration.
    narrow_latency: Cycles = 1110.0;
    /// The least time between two of them, which is that of the loads.
    narrow_wait: Latencies = 0.637;
    /// Locating a block's windows and filters.
    narrow_setup: Cycles = 786.0;

    // GEMM on `wgmma`.

    /// The mainloop's time, over that of its `wgmma`s at the peak rate.
    wgmma_overhead: Slowdown = 1.05;
    /// The same, if `a` goes through registers, as TF32 must unless it is K-major.
    wgmma_register_overhead: Slowdown = 1.09;
    /// The same in bf16x3.
    bf16x3_overhead: Slowdown = 1.1;
    /// What splitting a row of a stage of `a` adds to that.
    bf16x3_split: CyclesPerElement = 3.62;
    /// TMA's writes to shared memory take time from `wgmma`'s reads: the tiles' bytes, divided by this rate.
    wgmma_load_rate: BytesPerCycle = 260.0;
    /// What each row of the tile adds to a k-iteration.
    wgmma_row: CyclesPerElement = 0.329;
    /// Locating a work tile.
    hopper_setup: Cycles = 134.0;
    /// The least that a k-iteration takes, since each `wgmma` waits for the accumulators of the one before.
    wgmma_chain: Cycles = 122.0;
    /// The same, if `a` goes through registers.
    wgmma_register_chain: Cycles = 173.0;
    /// The same in bf16x3, beside the time of a consumer's own `wgmma`s.
    bf16x3_chain: Cycles = 157.0;
    /// A factor on that time, for the work on their sums.
    bf16x3_chain_growth: Ratio = 2.77;
    /// The same if the producer has to locate windows.
    im2col_chain: Cycles = 327.0;
    /// What is left of a work tile's prologue, given that the producer loads it while the last one is stored.
    persistent_prologue: Latencies = 0.351;
    /// As `stage_latency`.
    tma_latency: Latencies = 1.34;
    /// As `load_overlap_loss`.
    tma_overlap_loss: Share = 0.48;
    /// As `gemm_wave_loss`.
    hopper_wave_loss: Share = 0.007;
    /// As `shared_epilogue`.
    hopper_shared_epilogue: Ratio = 0.936;
    /// TMA's loading of a line of 128 bytes.
    tma_line: CyclesPerElement = 1.3;
    /// The same for a line of 64.
    tma_short_line: CyclesPerElement = 1.29;
    /// What a line that straddles two cache lines adds, over the time of one that does not.
    tma_straddle: Ratio = 0.238;
    /// A line's time through an im2col map, over that through a tiled one.
    im2col_line: Ratio = 2.05;
    /// The time of a line that is multicast, over that of one that is not.
    multicast_delivery: Slowdown = 2.6;
    /// TMA's filling of a K-major row of a box with zeros, where that row lies outside the array.
    tma_zero_fill: CyclesPerElement = 0.854;
    /// The same for an MN-major row.
    tma_zero_fill_across: CyclesPerElement = 0.436;
    /// L2's serving of a line of 128 bytes to each multiprocessor.
    l2_line: CyclesPerElement = 1.31;
    /// The same for a line of 64.
    l2_short_line: CyclesPerElement = 0.468;
    /// What a line that straddles two cache lines adds to that, as a share of it.
    l2_straddle: Ratio = 1.14;
    /// The same for one that may start within a sector.
    l2_split_sector: Ratio = 2.63;
    /// L2's serving of a line that every multiprocessor asks for at once, which one of its slices has to do alone.
    l2_hot_line: CyclesPerElement = 0.375;
    /// A factor on that for each further line in the same cache line.
    l2_hot_neighbour: Ratio = 0.277;
    /// What it grows by where k has one iteration, so that the blocks cannot drift apart.
    l2_hot_short_k: Ratio = 35.6;
    /// It falls with the operand's different tiles in a wave, to this power.
    l2_hot_exponent: Ratio = 0.382;
    /// A store's time by TMA, over that of its bytes at L2's rate.
    tma_store: Ratio = 0.932;
    /// An addend of an output that comes by TMA.
    boxed_addend: CyclesPerElement = 0.0298;
    /// One that comes by ordinary loads.
    unboxed_addend: CyclesPerElement = 0.2;
    /// What an output adds if TMA cannot store it.
    store_without_tma: CyclesPerElement = 0.25;
    /// What it adds if TMA stores it as part of a column.
    store_columns: CyclesPerElement = 0.0354;
    /// The overlap loss of a mainloop and an epilogue in ping-pong.
    ping_pong_overlap_loss: Share = 0.111;
    /// A block's last epilogue there, over its time in two cooperative consumers.
    ping_pong_tail: Ratio = 0.893;
    /// A launch's time with multicast, over that without. Fewer loads take less power, so the clock runs faster.
    multicast_saving: Share = 0.985;
    /// The blocks of a cluster waiting for each other at their start and at their end, for each doubling of their number.
    cluster_sync: Cycles = 187.0;

    // The window kernels, in a convolution.

    /// Locating a thread's pixel and its window, in 32 bits.
    window_setup: Instructions = 149.0;
    /// The same in 64, or with dilation.
    window_large_setup: Instructions = 396.0;
    /// What a thread needs beside its patch.
    window_registers: Registers = 79.7;
    /// Locating a patch, or storing a vector.
    window_group: Instructions = 4.72;
    /// The arithmetic of a term, over one FMA.
    window_term: Ratio = 6.42;
    /// One load for a term.
    window_load: Instructions = 7.3;
    /// Each L1 line that a warp's load touches.
    window_line: CyclesPerElement = 2.04;
    /// What a lone thread waits for each patch.
    window_patch_latency: Cycles = 341.0;
    /// The cycles that it takes over each instruction.
    window_dependent_issue: Ratio = 0.338;
    /// The overlap loss of a wave's issuing and its waiting.
    window_overlap_loss: Share = 0.172;
    /// In a weight gradient, locating a window.
    taps_window: Instructions = 45.3;
    /// What a lone thread waits for each.
    taps_window_latency: Cycles = 733.0;
    /// Adding up a block's sums, for each accumulator.
    taps_reduction: Instructions = 10.3;
    /// What a lone block waits as it starts and ends.
    taps_block_latency: Cycles = 1060.0;

    // The tiled direct convolution.

    /// Starting on a row of input pixels.
    tiled_row_setup: Instructions = 31.0;
    /// The time to issue the arithmetic, over its count of instructions.
    tiled_issue_overhead: Slowdown = 1.19;
    /// Widening an input pixel, and storing it to shared memory.
    tiled_pixel_store: Instructions = 2.34;
    /// Addressing and issuing one load from global memory.
    tiled_load: Instructions = 88.4;
    /// The loads of pixels that are in flight before a thread waits for any, on average over the kernels.
    tiled_pixels_in_flight: Loads = 4.79;
    /// The same, of taps.
    tiled_taps_in_flight: Loads = 6.6;
    /// What a block issues in every k-iteration to fill the address tables.
    tiled_tables: Cycles = 375.0;
    /// The overlap loss of a k-iteration's issuing and its loading.
    tiled_load_overlap_loss: Share = 1.0;
    /// The share of the device's memory's peak rate that is left when sectors are evicted before they are used up.
    tiled_evicted_streaming: Share = 0.5;
    /// The cycles that a lone warp takes over each instruction of the arithmetic.
    tiled_dependent_issue: Ratio = 1.1;
    /// What a lone block waits in each k-iteration, for the tables and the barriers.
    tiled_iteration_latency: Cycles = 982.0;
    /// What a lone block waits once, as it starts and ends.
    tiled_block_latency: Cycles = 4740.0;
    /// The overlap loss of a wave's issuing and its waiting.
    tiled_wave_overlap_loss: Share = 0.267;
    /// Setting up a block's epilogue.
    tiled_epilogue_setup: Cycles = 359.0;
    /// The epilogue of one output.
    tiled_epilogue: Instructions = 34.5;

    // The grouped direct convolution.

    /// Loading the input pixels for one batch of taps.
    grouped_pixel_loads: Instructions = 70.9;
    /// Loading that batch's weights for one channel.
    grouped_weight_loads: Instructions = 85.9;
    /// Locating and storing a thread tile.
    grouped_epilogue: Instructions = 487.0;
    /// The same, if the output's channels are not contiguous.
    grouped_scattered_epilogue: Instructions = 4990.0;
    /// The share of a batch's loading that is left where it is a whole row, and so has no tests.
    grouped_whole_row: Share = 0.835;
    /// The time to issue all of that, over its count of instructions.
    grouped_issue_overhead: Slowdown = 1.52;
    /// What a thread waits for the loads of one batch of taps.
    grouped_batch_latency: Cycles = 1350.0;
}

//! Shapes unlike those of the other groups. They show how far the planner's choices carry.

use super::{Listed, Workload};

const FROM_PROGRAMS: [&str; 20] = [
    "bf16:2048x11008x4096:NT",              // A language model's feed-forward layer,
    "bf16:8x14336x4096:NT",                 // the same while it generates text,
    "bf16:1024x50257x768:NT",               // and logits over a vocabulary of odd size.
    "f16:96x1024x1024x64:NT",               // Attention scores.
    "bf16:1576x2304x768:NT",                // A vision transformer's projections.
    "tf32:768x3072x12800:TN",               // The gradient of a linear layer's weights.
    "f32:3000x500x700:TN",                  // Features onto a basis.
    "f32:4x5000x3000:NN",                   // A few vectors at once.
    "f64:1500x1500x300:NT",                 // A Gram matrix.
    "f64:10000x12x12x12:NN",                // Finite elements.
    "bf16:32,128,28,128,3,1,1,32:NHWC",     // ResNeXt's groups of four.
    "bf16:64,256,28,512,1,2,0:NHWC",        // A strided shortcut.
    "bf16:32,96,112,96,3,2,1,96:NHWC",      // MobileNet's strided depthwise layer.
    "f32:16,128,56,256,3,2,1:NCHW",         // Downsampling.
    "bf16:32,3,224,768,16,16,0:NCHW",       // A vision transformer's patches.
    "f16:2,320,64,320,3,1,1:NHWC",          // A diffusion U-Net.
    "tf32:8,32,128,48,5,1,2:NHWC",          // Few channels, and a wider window.
    "f32:1,64,512,3,3,1,1:NCHW",            // From features back to colours.
    "bf16:32,192,28,192,5,1,2,192:NHWC:dw", // The gradient of depthwise filters.
    "bf16:32,128,56,128,3,2,1:NHWC:dx",     // The gradient through a stride.
];

/// Drawn once from the ranges in `docs/benchmarks.md`.
const DRAWN_AT_RANDOM: [&str; 20] = [
    "f32:520x3112x7144:NT",
    "tf32:103x4609x4682:NN",
    "f16:5120x1984x64:NT",
    "f32:956x98x3933:TN",
    "f64:832x824x824:NN",
    "tf32:135x3087x254:NN",
    "f32:4142x2513x4621:NN",
    "bf16:208x1616x3016:TN",
    "f64:2328x3168x6968:TN",
    "f32:128x3840x640:TN",
    "bf16:32,40,73,24,3,2,1:NHWC",
    "bf16:4,184,25,112,1,2,0:NHWC",
    "tf32:32,168,95,80,1,2,0:NCHW",
    "tf32:32,64,37,272,3,1,1:NHWC",
    "f32:4,192,21,32,1,2,0:NHWC",
    "f16:32,32,15,48,3,2,1:NCHW",
    "f16:16,24,25,208,3,1,1:NCHW",
    "f32:4,96,55,72,3,1,1:NHWC",
    "tf32:32,56,37,16,3,2,1:NHWC",
    "bf16:32,184,13,32,3,1,1:NCHW",
];

/// Samples of the shapes that are easiest to be slow on.
const AWKWARD: [&str; 27] = [
    "bf16:7000x2560x2560:NN", // A partial last wave of tiles.
    "bf16:1500x1024x2816:NN",
    "bf16:128x6144x4096:NT",
    "tf32:1500x512x2816:NN",
    "f64:3000x1024x2048:NN",
    "bf16:1x4608x1536:NN", // One or a few rows.
    "f32:64x7680x2560:NT",
    "f32:4096x4096x4096:NN:tiny", // A value that is too small to split as it is.
    "f32:1000000x3x3x3:NN",       // Tiny matrices.
    "f32:8388608x3x3:NN",
    "f32:262144x1x1x64:NN",
    "bf16:64,3,224,768,16,16,0:NCHW:dx", // The gradient through a stride.
    "f32:16,1,160000,1026,1024,256,0:NCW:dx",
    "bf16:64,3,224,96,4,4,0:NHWC:dx",
    "bf16:64,192,28,384,2,2,0:NHWC:dx",
    "bf16:8,512,7,512,3,1,1:NHWC:dx", // A gradient on small images.
    "bf16:2,32,64,32,3,1,1:NDHWC",    // Channels that are not multiples of 64.
    "bf16:64,24,56,72,1,1,0:NHWC",
    "f32:16,16,24x240,32,3,1,1:NCHW",
    "bf16:64,288,28,288,3,2,1,18:NHWC",  // Groups of 16.
    "bf16:64,120,28,120,5,1,2,120:NHWC", // Depthwise, channels-last.
    "bf16:64,64,112,64,3,2,1,64:NHWC:dw",
    "f32:16,1,160000,512,10,5,0:NCW", // One channel in, and many out.
    "f32:max:64,64,112,3,2,1:NCHW",   // Pooling.
    "f32:max:32,512,20,13,1,6:NCHW",
    "f32:max:32,64,112,2,2,0:NCHW:dx",
    "f32:mean:32,128,56,56,1,0:NCHW:dx",
];

/// A short k, so that the epilogue is much of the work.
const EPILOGUES: [&str; 8] = [
    "bf16:8192x3072x768:NT",
    "bf16:8192x3072x768:NT:bias+gelu",
    "bf16:8192x3072x768:NT:bias+residual+relu",
    "bf16:8192x3072x768:NT:bias+residual+gelu",
    "bf16:8192x3072x768:NT:bias+residual+silu",
    "bf16:8192x3072x768:NT:beta+bias+tanh",
    "bf16:8192x768x3072:NT",
    "bf16:8192x768x3072:NT:beta",
];

/// The usual windows. Each is timed in both orders and both types, with its gradient.
const POOLS: [&str; 3] = ["max:64,64,112,3,2,1", "max:32,128,56,2,2,0", "mean:32,192,35,3,1,1"];

pub fn all() -> Vec<Listed> {
    let parse = |text: &str| Workload::parse(text).expect("the list is well formed");
    let lists = [
        ("assorted", &FROM_PROGRAMS[..]),
        ("random", &DRAWN_AT_RANDOM),
        ("awkward", &AWKWARD),
        ("epilogue", &EPILOGUES),
    ];
    let mut all = Vec::new();
    for (group, list) in lists {
        all.extend(list.iter().map(|text| Listed { group, workload: parse(text) }));
    }
    for (mode, pool) in ["f32", "bf16"].into_iter().flat_map(|mode| POOLS.map(|pool| (mode, pool))) {
        let endings = ["NCHW", "NHWC", "NCHW:dx", "NHWC:dx"];
        all.extend(
            endings.map(|end| Listed { group: "pooling", workload: parse(&format!("{mode}:{pool}:{end}")) }),
        );
    }
    all
}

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

/// These are a blind test, so whoever tunes on them should draw new ones. `docs/benchmarks.md` gives the ranges.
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

pub fn all() -> Vec<Listed> {
    let listed =
        |group, text| Listed { group, workload: Workload::parse(text).expect("the list is well formed") };
    let from_programs = FROM_PROGRAMS.map(|text| listed("assorted", text));
    from_programs.into_iter().chain(DRAWN_AT_RANDOM.map(|text| listed("random", text))).collect()
}

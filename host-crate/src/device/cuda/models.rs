//! What the planner needs to know of a GPU, and the driver does not say or says wrongly.

use warpfold_kernels::kernel::Architecture;

/// The newest kernels that it gains from.
pub fn architecture(name: &str, capability: (u32, u32)) -> Architecture {
    match capability {
        (9, 0) => Architecture::Sm90,
        (8.., _) => Architecture::Sm80,
        (7, 5) if !lacks_tensor_cores(name) => Architecture::Sm75,
        _ => Architecture::Sm52,
    }
}

/// The small Turings run `mma.sync` on other units, more slowly than FMA. They are the GTX 16 and MX series, and the T400
/// to T2000.
fn lacks_tensor_cores(name: &str) -> bool {
    let is_small_quadro =
        |word: &str| word.strip_prefix('T').and_then(|number| number.parse().ok()) >= Some(400u32);
    name.split_whitespace().any(|word| word == "GTX" || word.starts_with("MX") || is_small_quadro(word))
}

/// As [`DeviceProperties::mma_rate`](crate::plan::DeviceProperties::mma_rate).
pub fn mma_rate(name: &str, capability: (u32, u32)) -> u32 {
    match capability {
        (8, 0 | 7) | (9 | 10, _) => 1024,
        // These have the same chips as the T4, A10, L4 and L40S, but sum in `f32` at half the rate.
        _ if name.contains("GeForce") => 256,
        _ => 512,
    }
}

/// In transfers a second, for a GPU that shares the host's memory. A Jetson gives its cores' clock as that of its memory,
/// so this is the rate of its generation's LPDDR.
pub fn integrated_memory_rate((major, _): (u32, u32)) -> f64 {
    match major {
        ..=7 => 4.266e9,
        8 => 6.4e9,
        9.. => 8.533e9,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_turings_with_tensor_cores_get_their_kernels() {
        for name in ["Tesla T4", "NVIDIA T4G", "GRID T4-16Q", "NVIDIA GeForce RTX 2060", "Quadro RTX 8000"] {
            assert_eq!(architecture(name, (7, 5)), Architecture::Sm75, "{name}");
        }
        for name in ["NVIDIA GeForce GTX 1650", "NVIDIA GeForce MX450", "NVIDIA T400 4GB", "Quadro T2000"] {
            assert_eq!(architecture(name, (7, 5)), Architecture::Sm52, "{name}");
        }
    }

    #[test]
    fn a_geforce_has_half_the_rate_of_its_chip() {
        let cards =
            [("NVIDIA A10", (8, 6)), ("NVIDIA L4", (8, 9)), ("NVIDIA L40S", (8, 9)), ("Tesla T4", (7, 5))];
        assert_eq!(cards.map(|(name, capability)| mma_rate(name, capability)), [512; 4]);
        assert_eq!(mma_rate("NVIDIA GeForce RTX 4090", (8, 9)), 256);
        assert_eq!(mma_rate("NVIDIA A100-SXM4-80GB", (8, 0)), 1024);
    }
}

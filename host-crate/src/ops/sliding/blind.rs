//! Finds windows that hold only padding. There may be far too many windows to look at each.

use crate::plan::geometry::AxisGeometry;

/// Whether some window misses every one of the input's `pixels`.
pub fn has_blind_window(axis_geometry: &AxisGeometry, pixels: usize) -> bool {
    let Some(last) = axis_geometry.out_pixels.checked_sub(1) else { return false };
    if axis_geometry.pixel(0, axis_geometry.taps - 1) < 0 || axis_geometry.pixel(last, 0) >= pixels as isize {
        return true;
    }
    // Every window now spans some of the input, so only one whose taps step over all of it can miss it.
    if axis_geometry.dilation <= pixels {
        return false;
    }
    // Such a window starts `pixels` or more past a multiple of the dilation, so adding `gap` takes it past the next.
    let (start, gap) = (
        axis_geometry.pixel(0, 0).rem_euclid(axis_geometry.dilation as isize) as usize,
        axis_geometry.dilation - pixels,
    );
    let [windows, stride, dilation] =
        [axis_geometry.out_pixels, axis_geometry.stride, axis_geometry.dilation].map(|n| n as u128);
    let multiples_passed = |start: usize| sum_of_quotients(windows, stride, start as u128, dilation);
    multiples_passed(start + gap) > multiples_passed(start)
}

/// The sum of `(start + i * step) / divisor` over `i` in `0..count`, in as many rounds as Euclid's algorithm takes.
fn sum_of_quotients(count: u128, step: u128, start: u128, divisor: u128) -> u128 {
    let whole = count * count.saturating_sub(1) / 2 * (step / divisor) + count * (start / divisor);
    // The rest is the count of lattice points under a line, which is the same with the axes exchanged.
    let (step, top) = (step % divisor, step % divisor * count + start % divisor);
    if top < divisor { whole } else { whole + sum_of_quotients(top / divisor, divisor, top % divisor, step) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_look_at_every_tap() {
        for (pixels, taps, out_pixels, stride, dilation, padding) in ndarray::indices((5, 4, 7, 8, 8, 16)) {
            let (taps, stride, dilation) = (taps + 1, stride + 1, dilation + 1);
            let axis_geometry =
                AxisGeometry { taps, out_pixels, stride, dilation, padding: padding as isize };
            let misses = |out_pixel| {
                (0..taps).all(|tap| !(0..pixels as isize).contains(&axis_geometry.pixel(out_pixel, tap)))
            };
            assert_eq!(
                has_blind_window(&axis_geometry, pixels),
                (0..out_pixels).any(misses),
                "{axis_geometry:?} over {pixels}"
            );
        }
    }

    #[test]
    fn it_finds_one_blind_window_among_vastly_many() {
        let pixels = 1 << 50;
        let axis_geometry = AxisGeometry {
            taps: 2,
            out_pixels: pixels,
            stride: 1,
            dilation: pixels + 1,
            padding: pixels as isize + 1,
        };
        assert!(!has_blind_window(&axis_geometry, pixels));
        assert!(has_blind_window(&AxisGeometry { out_pixels: pixels + 2, ..axis_geometry }, pixels));
    }
}

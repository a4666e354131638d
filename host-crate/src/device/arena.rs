//! Lays a graph's temporaries out in one allocation, so that those which are never needed at the same time share
//! memory.

use super::backend::ALIGNMENT;
use std::ops::Range;

/// A temporary's size, and the steps from its first use to its last.
pub struct Lifetime {
    pub bytes: usize,
    pub steps: Range<usize>,
}

pub struct Arena {
    pub bytes: usize,
    /// One for each temporary.
    pub offsets: Vec<usize>,
}

impl Arena {
    /// Places each temporary in the first gap that fits it. They come in the order of their first uses.
    pub fn first_fit(temporaries: impl IntoIterator<Item = Lifetime>) -> Self {
        struct Tenant {
            place: Range<usize>,
            until: usize,
        }
        let mut arena = Self { bytes: 0, offsets: Vec::new() };
        // In the order of their places.
        let mut tenants: Vec<Tenant> = Vec::new();
        for Lifetime { bytes, steps } in temporaries {
            tenants.retain(|tenant| tenant.until > steps.start);
            let bytes = bytes.next_multiple_of(ALIGNMENT);
            let gap_before =
                |index: usize| index.checked_sub(1).map_or(0, |before| tenants[before].place.end);
            let fits = |&index: &usize| gap_before(index) + bytes <= tenants[index].place.start;
            let index = (0..tenants.len()).find(fits).unwrap_or(tenants.len());
            let offset = gap_before(index);
            tenants.insert(index, Tenant { place: offset..offset + bytes, until: steps.end });
            arena.offsets.push(offset);
            arena.bytes = arena.bytes.max(offset + bytes);
        }
        arena
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_used_again_only_once_its_tenant_is_done_and_only_if_it_is_large_enough() {
        let lifetimes = [(256, 0..2), (1, 1..9), (512, 2..4), (256, 3..5), (256, 4..6)];
        let arena = Arena::first_fit(lifetimes.map(|(bytes, steps)| Lifetime { bytes, steps }));
        assert_eq!((arena.offsets, arena.bytes), (vec![0, 256, 512, 0, 512], 1024));
    }
}

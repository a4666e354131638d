//! Remembers plans. Planning a convolution takes far longer than launching it, and a loop makes the same calls on the
//! same addresses.

use super::backend::Work;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// When there are this many, all are forgotten.
const MOST_PLANS: usize = 2048;

/// Every byte that a value feeds to a hasher, so that equal keys mean equal values.
#[derive(PartialEq, Eq, Hash)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn of(value: &impl Hash) -> Self {
        let mut key = Self(Vec::with_capacity(512));
        value.hash(&mut key);
        key
    }
}

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

/// A finished plan.
#[derive(Clone)]
pub struct Ready {
    pub work: Arc<Work>,
    /// The address and the size of the scratch that it uses.
    pub scratch: (u64, usize),
    pub estimate: f64,
}

#[derive(Default)]
pub struct PlanCache(HashMap<Key, Ready>);

impl PlanCache {
    /// A plan holds addresses, so it serves only while the `scratch` is where it was.
    pub fn get(&self, key: &Key, (address, room): (u64, usize)) -> Option<&Ready> {
        self.0
            .get(key)
            .filter(|Ready { scratch, .. }| scratch.1 == 0 || (scratch.0 == address && scratch.1 <= room))
    }

    pub fn insert(&mut self, key: Key, ready: Ready) {
        if self.0.len() >= MOST_PLANS {
            self.0.clear();
        }
        self.0.insert(key, ready);
    }
}

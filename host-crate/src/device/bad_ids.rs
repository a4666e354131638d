//! The one error that comes late: an id that a kernel finds to be out of range.
//!
//! Kernels leave the first such id in a record on the device. The host looks at that only when it waits for the device
//! anyway, and only if work that uses ids has been queued since it last looked.

use super::Device;
use super::allocation::Allocation;
use super::storage::Storage;
use crate::element::as_bytes_mut;
use crate::plan::indexing::Tag;
use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use warpfold_emulator::fork::Lock;
use warpfold_kernels::indexing::ids::Record;

const EMPTY: [u8; 8 * Record::LEN] = [0; 8 * Record::LEN];

#[derive(Default)]
pub struct BadIds {
    record: OnceLock<Arc<Allocation>>,
    is_in_use: AtomicBool,
    /// Held while the record is read and emptied, so that only one thread reports it.
    reporting: Lock<()>,
}

impl BadIds {
    /// Whether this is the record's memory.
    pub fn is_record(&self, memory: &Arc<Allocation>) -> bool {
        self.record.get().is_some_and(|record| Arc::ptr_eq(record, memory))
    }

    /// To be called once work that may write the record has been queued.
    pub fn watch(&self) {
        self.is_in_use.store(true, SeqCst);
    }
}

impl Device {
    /// The memory of [`Record::LEN`] `u64`s. It is made on first use.
    pub(crate) fn bad_id_record(&self) -> Result<Storage> {
        let record = &self.0.bad_ids.record;
        if record.get().is_none() {
            _ = record.set(self.allocate_copy(&EMPTY)?.memory);
        }
        Ok(self.storage(Arc::clone(record.get().expect("it was just set"))))
    }

    /// Waits for the queued work if that uses ids, and reports the first that was out of range.
    pub(super) fn report_bad_id(&self) -> Result<()> {
        let BadIds { record, is_in_use, reporting } = &self.0.bad_ids;
        let Some(record) = record.get() else { return Ok(()) };
        let _turn = reporting.lock().ok_or_else(super::forked_while_busy)?;
        if !is_in_use.swap(false, SeqCst) {
            return Ok(());
        }
        let mut fields = [0u64; Record::LEN];
        // SAFETY: the device holds the record, which has that size.
        unsafe { self.0.backend.download(record.address(), as_bytes_mut(&mut fields)) }
            .inspect_err(|_| is_in_use.store(true, SeqCst))?;
        let Some(Tag { action, is_signed }) = Tag::from_bits(fields[Record::TAG]) else { return Ok(()) };
        // The lock keeps this from landing between another call's launches.
        let _queue = self.queue()?;
        // SAFETY: as above.
        unsafe { self.0.backend.upload(&EMPTY, record.address()) }?;
        let id = if is_signed { (fields[Record::ID] as i64).into() } else { fields[Record::ID].into() };
        Err(Error::IdOutOfRange { operation: action.name(), id, len: fields[Record::LIMIT] as usize })
    }
}

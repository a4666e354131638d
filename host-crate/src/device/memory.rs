//! Gives arrays their memory, and copies between that and the host's.

use super::Device;
use super::allocation::Allocation;
use super::storage::{Operand, Storage};
use super::submission::Submission;
use crate::error::Call;
use crate::layout::Tensor;
use crate::plan::Problem;
use crate::{Error, Result};
use std::sync::Arc;
use warpfold_kernels::element::DType;

impl Device {
    /// Memory that operations must fill before anyone can read it.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Storage> {
        let storage = self.storage(self.with_room(|| Allocation::new(&self.0.backend, bytes))?);
        if bytes > 0 && self.is_recording()? {
            // A recorded operation fills its output only when the graph runs, and the array can be read before.
            self.zero_unrecorded(&storage, bytes)?;
            if let Some(recording) = self.queue()?.recording() {
                recording.note_new(&storage.memory);
            }
        }
        Ok(storage)
    }

    /// Memory that holds `contents` from now on, even while recording. On a GPU, the copy overlaps the queued work.
    pub(crate) fn allocate_copy(&self, contents: &[u8]) -> Result<Storage> {
        Ok(self.storage(self.with_room(|| Allocation::copy_of(&self.0.backend, contents))?))
    }

    pub(crate) fn borrow_memory(&self, address: u64) -> Storage {
        self.storage(Allocation::borrowed(&self.0.backend, address))
    }

    pub(super) fn storage(&self, memory: Arc<Allocation>) -> Storage {
        Storage { device: self.clone(), memory, copies: None }
    }

    /// Gives up the scratch if that is what an allocation lacks.
    pub(super) fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(Error::OutOfMemory { .. }) if self.queue()?.scratch.take().is_some() => allocate(),
            outcome => outcome,
        }
    }

    fn zero_unrecorded(&self, storage: &Storage, bytes: usize) -> Result<()> {
        let (tensor, shapes) = (Tensor::row_major(storage.address(), DType::U8, &[bytes]), [&[bytes][..]]);
        let mut submission = Submission::new(self, Call { name: "zeros", shapes: &shapes });
        let to = submission.writes(Operand { storage, tensor: &tensor });
        let fill = Problem::Fill { to, value: submission.element(&[0]) };
        // SAFETY: the problem has only the submission's tensor.
        unsafe { submission.run_unrecorded(fill) }
    }

    /// Whether queued work has yet to finish.
    pub(crate) fn is_busy(&self) -> Result<bool> {
        self.0.backend.is_busy()
    }

    /// Copies to a dense operand after the work queued so far, even while recording.
    pub(crate) fn write(&self, from: &[u8], to: Operand<'_>) -> Result<()> {
        assert!(to.storage.device == *self && to.tensor.is_dense() && to.tensor.bytes() == from.len());
        // SAFETY: a dense tensor covers exactly that many bytes of its allocation, which `to` borrows.
        if from.is_empty() { Ok(()) } else { unsafe { self.0.backend.upload(from, to.tensor.address) } }
    }

    /// Copies from a dense operand, once the work queued so far is done.
    pub(crate) fn read(&self, from: Operand<'_>, to: &mut [u8]) -> Result<()> {
        assert!(from.storage.device == *self && from.tensor.is_dense() && from.tensor.bytes() == to.len());
        self.refuse_if_recording("read a result")?;
        self.report_bad_id()?;
        // SAFETY: as in `write`, for `from`.
        if to.is_empty() { Ok(()) } else { unsafe { self.0.backend.download(from.tensor.address, to) } }
    }
}

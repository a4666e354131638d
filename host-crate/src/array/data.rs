//! Who owns an array's elements.

use crate::device::Storage;
use std::borrow::Cow;

/// The elements of a [`DeviceArray`](crate::DeviceArray). It is not `Clone`, so no two arrays share them.
pub struct Owned(pub(super) Storage);
/// The elements of a [`DeviceView`](crate::DeviceView).
#[derive(Clone, Copy)]
pub struct Borrowed<'a>(pub(super) &'a Storage);
/// Made only from a `&'a mut` of an owner, so nothing else can reach the elements meanwhile.
pub struct BorrowedMut<'a>(pub(super) &'a Storage);
/// The elements of a [`DeviceCow`](crate::DeviceCow).
pub struct MaybeOwned<'a>(pub(super) Cow<'a, Storage>);

/// The elements of a [`DeviceConstant`](crate::DeviceConstant). Nothing can write them, so clones share them.
#[derive(Clone)]
pub struct Constant(pub(super) Storage);

/// Keeps other crates from implementing [`Data`].
pub trait Sealed {
    fn storage(&self) -> &Storage;
}

/// Any kind of array or view: one that operations can read.
pub trait Data: Sealed {
    /// What a view of it holds. A view of a view borrows the original array, so calls can be chained.
    type View<'s>: Data
    where
        Self: 's;

    #[doc(hidden)]
    fn lend(&self) -> Self::View<'_>;
}

/// An owned array or a mutable view: one that operations can write to.
pub trait DataMut: Data {}

macro_rules! holders {
    ($($holder:ty => $view:ty, |$this:ident| $storage:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes, reason = "not every holder has a use for it")]
        impl<'a> Sealed for $holder {
            fn storage(&self) -> &Storage {
                let $this = self;
                $storage
            }
        }

        #[allow(clippy::extra_unused_lifetimes, reason = "not every holder has a use for it")]
        impl<'a> Data for $holder {
            type View<'s> = $view where Self: 's;

            fn lend(&self) -> Self::View<'_> {
                let $this = self;
                Borrowed($storage)
            }
        }
    )*};
}

holders! {
    Owned => Borrowed<'s>, |this| &this.0;
    Constant => Borrowed<'s>, |this| &this.0;
    Borrowed<'a> => Borrowed<'a>, |this| this.0;
    BorrowedMut<'a> => Borrowed<'s>, |this| this.0;
    MaybeOwned<'a> => Borrowed<'s>, |this| &this.0;
}

impl DataMut for Owned {}
impl DataMut for BorrowedMut<'_> {}

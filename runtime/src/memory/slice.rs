//! Contiguous elements on a device, and views of them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, Range, RangeBounds};
use std::ptr::NonNull;

use onstream_simt::__private::RawSlice;

use super::Allocation;
use crate::order::{Access, Mode, Region};
use crate::{Device, Error, Plain, Result};

/// Elements in a device's memory: to [`Buffer`](crate::Buffer), [`View`] and [`ViewMut`] what `[T]`
/// is to a `Vec`. A kernel reads a `&DeviceSlice` and writes a `&mut DeviceSlice`.
//
// It is unsized so that `mem::swap` cannot move one out of its owner.
pub struct DeviceSlice<T, Unsized: ?Sized = [()]> {
    /// Kept alive by the owner, or by what the owner borrows from.
    allocation: NonNull<Allocation>,
    address: usize,
    len: usize,
    elements: PhantomData<T>,
    _unsized: Unsized,
}

/// What an owner holds, and dereferences to a [`DeviceSlice`].
pub(crate) type Held<T> = DeviceSlice<T, [(); 0]>;

// SAFETY: it is a shared reference to an `Allocation`, which is `Sync`, and an address.
unsafe impl<T: Plain, U: ?Sized> Send for DeviceSlice<T, U> {}
// SAFETY: as above.
unsafe impl<T: Plain, U: ?Sized> Sync for DeviceSlice<T, U> {}

impl<T> Held<T> {
    /// # Safety
    /// The elements must be aligned and in `allocation`, which must outlive the result.
    #[inline]
    pub(crate) unsafe fn new(allocation: &Allocation, address: usize, len: usize) -> Self {
        Self { allocation: allocation.into(), address, len, elements: PhantomData, _unsized: [] }
    }
}

/// The indices of `range` among `len` things, or an error that calls them `things`.
pub(super) fn within(
    range: impl RangeBounds<usize>,
    len: usize,
    things: &str,
) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(Error::invalid(format_args!(
            "the range {start}..{end} is not within {len} {things}"
        )));
    }
    Ok(start..end)
}

impl<T: Plain> DeviceSlice<T> {
    /// How many elements there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that holds the elements.
    #[inline]
    pub fn device(&self) -> Device {
        self.allocation().device
    }

    /// The first element's address on the device, to learn its alignment. To use the memory in
    /// another library, take a [`Loan`](crate::Loan).
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }

    /// A view of some of the elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        Ok(View::new(self.part(within(range, self.len, "elements")?)))
    }

    /// A view that can write some of the elements.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        Ok(ViewMut::new(self.part(within(range, self.len, "elements")?)))
    }

    /// Views of the elements before `middle` and of the rest. Work on one never waits for the other.
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        let first = within(..middle, self.len, "elements")?;
        Ok((ViewMut::new(self.part(first)), ViewMut::new(self.part(middle..self.len))))
    }

    /// The same bytes as elements of another type, if they are aligned for it and fill a whole number.
    pub fn cast<U: Plain>(&self) -> Result<View<'_, U>> {
        self.recast().map(View::new)
    }

    /// As [`cast`](Self::cast), for writing.
    pub fn cast_mut<U: Plain>(&mut self) -> Result<ViewMut<'_, U>> {
        self.recast().map(ViewMut::new)
    }

    fn recast<U: Plain>(&self) -> Result<Held<U>> {
        let size = super::Block::bytes_of::<U>(1)?;
        if !self.address.is_multiple_of(align_of::<U>()) || !self.bytes().is_multiple_of(size) {
            let (bytes, address, name) = (self.bytes(), self.address, std::any::type_name::<U>());
            return Err(Error::invalid(format_args!(
                "{bytes} bytes at {address:#x} are not whole, aligned `{name}`s"
            )));
        }
        // SAFETY: the same bytes, aligned; the callers tie the result to a borrow of `self`.
        Ok(unsafe { Held::new(self.allocation(), self.address, self.bytes() / size) })
    }

    /// `range` must be in bounds, and the result tied to a borrow of `self`.
    pub(super) fn part(&self, range: Range<usize>) -> Held<T> {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: in bounds, as just checked.
        unsafe {
            Held::new(self.allocation(), self.address + range.start * size_of::<T>(), range.len())
        }
    }

    #[inline]
    pub(crate) fn allocation(&self) -> &Allocation {
        // SAFETY: the promise of `Held::new`.
        unsafe { self.allocation.as_ref() }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    #[inline]
    pub(crate) fn access(&self, mode: Mode) -> Access<'_> {
        Access {
            allocation: self.allocation(),
            region: Region::contiguous(self.address, self.bytes()),
            mode,
        }
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawSlice<T> {
        RawSlice { first: self.address as *mut T, len: self.len }
    }
}

impl<T: Plain> fmt::Debug for DeviceSlice<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}; {}] on {}", std::any::type_name::<T>(), self.len, self.device())
    }
}

/// Some elements of a buffer, or memory of another library, for reading.
pub struct View<'a, T> {
    slice: Held<T>,
    borrow: PhantomData<&'a [T]>,
}

/// Some elements of a buffer, or memory of another library, for reading and writing.
pub struct ViewMut<'a, T> {
    slice: Held<T>,
    borrow: PhantomData<&'a mut [T]>,
}

macro_rules! views {
    ($($view:ident),*) => {$(
        impl<T> $view<'_, T> {
            /// The caller chooses a lifetime for which it may lend the elements in this way.
            #[inline]
            pub(crate) fn new(slice: Held<T>) -> Self {
                Self { slice, borrow: PhantomData }
            }
        }

        impl<T> Deref for $view<'_, T> {
            type Target = DeviceSlice<T>;

            #[inline]
            fn deref(&self) -> &DeviceSlice<T> {
                &self.slice
            }
        }

        impl<T: Plain> fmt::Debug for $view<'_, T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(formatter)
            }
        }
    )*};
}
views!(View, ViewMut);

impl<T> DerefMut for ViewMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        &mut self.slice
    }
}

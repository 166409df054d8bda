//! Views of a buffer as rows, or as some columns of them.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use onstream_simt::__private::RawMatrix;

use super::slice::within;
use super::{Allocation, DeviceSlice, transfer};
use crate::backend::Transfer;
use crate::order::{Access, Mode, Operation, Region};
use crate::{Error, Plain, Result};

/// Rows of a buffer, which need not be adjacent, for a kernel's `Matrix<T>`.
#[derive(Clone, Copy)]
pub struct RowsView<'a, T> {
    allocation: &'a Allocation,
    address: usize,
    height: usize,
    width: usize,
    stride: usize,
    elements: PhantomData<T>,
}

/// Rows of a buffer, which need not be adjacent, for a kernel's `Disjoint<T, Rows>` or `Tiles`.
pub struct RowsViewMut<'a, T>(RowsView<'a, T>);

impl<T: Plain> DeviceSlice<T> {
    /// The elements as rows of `width`, of which they must fill a whole number.
    pub fn rows(&self, width: usize) -> Result<RowsView<'_, T>> {
        super::Block::bytes_of::<T>(width)?;
        if !self.len().is_multiple_of(width) {
            return Err(Error::invalid(format_args!(
                "{} elements are not whole rows of {width}",
                self.len()
            )));
        }
        let (allocation, address, height) =
            (self.allocation(), self.address(), self.len() / width.max(1));
        Ok(RowsView { allocation, address, height, width, stride: width, elements: PhantomData })
    }

    /// As [`rows`](Self::rows), for writing.
    pub fn rows_mut(&mut self, width: usize) -> Result<RowsViewMut<'_, T>> {
        self.rows(width).map(RowsViewMut)
    }
}

impl<'a, T: Plain> RowsView<'a, T> {
    /// How many rows there are.
    pub fn height(&self) -> usize {
        self.height
    }

    /// How many elements a row has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Some of the columns of every row.
    pub fn columns(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = within(range, self.width, "columns")?;
        Ok(Self {
            address: self.address + range.start * size_of::<T>(),
            width: range.len(),
            ..self
        })
    }

    #[inline]
    pub(crate) fn access(&self, mode: Mode) -> Access<'a> {
        let region = Region::rows(
            self.address,
            self.width * size_of::<T>(),
            self.stride_bytes(),
            self.height,
        );
        Access { allocation: self.allocation, region, mode }
    }

    fn stride_bytes(&self) -> usize {
        self.stride * size_of::<T>()
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawMatrix<T> {
        RawMatrix {
            first: self.address as *mut T,
            height: self.height,
            width: self.width,
            stride: self.stride,
        }
    }
}

impl<'a, T: Plain> RowsViewMut<'a, T> {
    /// The same rows, for reading.
    pub fn as_view(&self) -> RowsView<'_, T> {
        self.0
    }

    /// The same rows for a shorter time, so that this view can be used again.
    pub fn reborrow(&mut self) -> RowsViewMut<'_, T> {
        RowsViewMut(self.0)
    }

    /// Some of the columns of every row.
    pub fn columns(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.columns(range).map(Self)
    }

    /// The columns before `middle`, and the rest. One launch can write both, and work on one never
    /// waits for the other.
    pub fn split_columns_at(self, middle: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.columns(..middle)?), Self(self.0.columns(middle..)?)))
    }

    /// Copies the rows of `source`, which has the same height and width, on the current stream.
    pub fn copy_from(&mut self, source: RowsView<'_, T>) -> Result<()> {
        let (name, target) = ("copy_from", self.0);
        let [to, from] = [&target, &source].map(|rows| (rows.height, rows.width));
        if to != from {
            return Err(Error::invalid(format_args!(
                "`{name}` was asked to copy rows of shape {from:?} into {to:?}"
            )));
        }
        let [to, from] = [&target, &source].map(|rows| (rows.address, rows.stride_bytes()));
        let accesses = &mut [target.access(Mode::Overwrite), source.access(Mode::Read)];
        let transfer =
            Transfer { to, from, width: target.width * size_of::<T>(), rows: target.height };
        transfer::copy(Operation { marked: true, ..Operation::new(name, accesses) }, transfer)
    }

    pub(crate) fn into_view(self) -> RowsView<'a, T> {
        self.0
    }
}

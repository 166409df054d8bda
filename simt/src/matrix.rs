//! Inputs with rows.

use core::marker::PhantomData;
use core::ops::Index;

use crate::parameter::Scope;
use crate::{Parameter, Plain};

/// Rows of `width` elements that start `stride` elements apart, with `width <= stride`.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawMatrix<T> {
    pub first: *mut T,
    pub height: usize,
    pub width: usize,
    pub stride: usize,
}

impl<T> RawMatrix<T> {
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_add(row * self.stride + column)
    }
}

/// An input of rows, which need not be adjacent: `x[row]` is a slice, `x[row][column]` an element.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    raw: RawMatrix<T>,
    memory: PhantomData<&'a [T]>,
}

// SAFETY: as for `&[T]`.
unsafe impl<T: Plain> Parameter for Matrix<'_, T> {
    type Raw = RawMatrix<T>;
    type Bound<'a> = Matrix<'a, T>;

    #[inline(always)]
    unsafe fn bind(raw: RawMatrix<T>, scope: &Scope) -> Matrix<'_, T> {
        Matrix { raw: RawMatrix { first: scope.input(raw.first), ..raw }, memory: PhantomData }
    }
}

impl<T: Copy> Matrix<'_, T> {
    /// How many rows there are.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.raw.height
    }

    /// How many elements a row has.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.raw.width
    }

    /// The element, if the matrix has it.
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> Option<T> {
        // SAFETY: in bounds, and the rows are alive and unwritten.
        (row < self.height() && column < self.width())
            .then(|| unsafe { self.raw.at(row, column).read() })
    }
}

impl<T: Copy> Index<usize> for Matrix<'_, T> {
    type Output = [T];

    #[inline(always)]
    #[track_caller]
    fn index(&self, row: usize) -> &[T] {
        assert!(row < self.height(), "the matrix has no such row");
        // SAFETY: in bounds, and the rows are alive and unwritten.
        unsafe { core::slice::from_raw_parts(self.raw.at(row, 0), self.width()) }
    }
}

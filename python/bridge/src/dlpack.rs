//! Reads a tensor through DLPack's table of C functions, in one call where Python takes six.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use onstream::Device;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::Dtype;
use crate::layout::Layout;

const MAJOR_VERSION: u32 = 1;

const CPU: i32 = 1;
const CUDA: i32 = 2;

const INT: u8 = 0;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;

/// The start of `DLPackExchangeAPI`.
#[repr(C)]
struct Table {
    major_version: u32,
    minor_version: u32,
    older_table: *const c_void,
    owning_functions: [*const c_void; 3],
    describe: Option<Describe>,
}

type Describe = unsafe extern "C" fn(*mut PyObject, *mut Description) -> c_int;

/// `DLTensor`.
#[repr(C)]
struct Description {
    data: *mut c_void,
    device_type: i32,
    ordinal: i32,
    rank: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

pub struct Dlpack(Describe);

impl Dlpack {
    /// That of the class `torch.Tensor`, if it has a version that we know. Older PyTorch has none.
    pub fn of(class: &Bound<'_, PyAny>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?;
        let table = capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api"));
        let table = table.ok()?.cast::<Table>().as_ptr();
        // SAFETY: a capsule of that name holds a table that lasts for the process. Every version
        // starts with its number, which decides the rest.
        unsafe { ((*table).major_version == MAJOR_VERSION).then(|| (*table).describe)?.map(Self) }
    }

    /// `None` for all but a dense tensor of a common dtype on CUDA or the CPU.
    ///
    /// # Safety
    /// `tensor` must be an instance of the class that this came from.
    #[inline]
    pub unsafe fn layout(&self, tensor: &Bound<'_, PyAny>) -> Option<Layout> {
        let mut description = MaybeUninit::uninit();
        // SAFETY: a live tensor of the table's class, and `Bound` shows that we may call Python.
        if unsafe { self.0(tensor.as_ptr(), description.as_mut_ptr()) } != 0 {
            drop(PyErr::take(tensor.py()));
            return None;
        }
        // SAFETY: the call succeeded, so it wrote every field.
        let description = unsafe { description.assume_init() };
        let (shape, strides) = match description.rank as usize {
            0 => (&[][..], &[][..]),
            // SAFETY: in versions that have the table, both point to one number for each axis.
            // They belong to the tensor, and no Python code runs while we read them.
            rank => unsafe {
                (
                    std::slice::from_raw_parts(description.shape, rank),
                    std::slice::from_raw_parts(description.strides, rank),
                )
            },
        };
        Some(Layout {
            address: description.data as usize + description.byte_offset as usize,
            dtype: description.dtype()?,
            device: description.device()?,
            shape: shape.iter().map(|&size| size as usize).collect(),
            contiguous: is_contiguous(shape, strides),
        })
    }
}

impl Description {
    /// Not the bytes, which have the same description as PyTorch's narrower integers.
    fn dtype(&self) -> Option<Dtype> {
        Some(match (self.type_code, self.bits, self.lanes) {
            (FLOAT, 16, 1) => Dtype::F16,
            (FLOAT, 32, 1) => Dtype::F32,
            (FLOAT, 64, 1) => Dtype::F64,
            (BFLOAT, 16, 1) => Dtype::Bf16,
            (INT, 16, 1) => Dtype::I16,
            (INT, 32, 1) => Dtype::I32,
            (INT, 64, 1) => Dtype::I64,
            _ => return None,
        })
    }

    fn device(&self) -> Option<Device> {
        match self.device_type {
            CUDA => Device::cuda(self.ordinal as usize).ok(),
            CPU => Device::cpu(0).ok(),
            _ => None,
        }
    }
}

/// As in PyTorch, a stride that is never taken does not matter.
fn is_contiguous(shape: &[i64], strides: &[i64]) -> bool {
    let mut packed = 1;
    shape.contains(&0)
        || shape.iter().zip(strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == packed;
            packed *= size;
            fits
        })
}

//! Launching kernels: what the wrappers that `#[kernel]` makes are built from.

mod argument;
mod grid;
mod kernel;
mod lines;

pub use argument::{Argument, HostForm, implicit, value};
pub(crate) use grid::Dimensions;
pub use grid::{Extent, Grid};
pub use kernel::{Kernel, KernelInfo, Module, unpack_ptx};
pub use lines::LineOperands;
use onstream_simt::__private::{Anchors, Scope, Ticket};
use smallvec::SmallVec;

use crate::order::{Access, Operation};
use crate::scope::current;
use crate::{Error, Result};

/// A launch whose arguments are being packed.
#[doc(hidden)]
pub struct Launch<'a> {
    kernel: &'static KernelInfo,
    accesses: SmallVec<[Access<'a>; 12]>,
    shared_bytes: usize,
    /// The only grid on which an argument divides correctly.
    required: Option<Grid<1>>,
    /// How many pieces of memory the arguments have, empty ones too.
    declared: usize,
    /// How many of them belong to an argument that does its own waiting for the previous kernel.
    awaited: usize,
}

impl<'a> Launch<'a> {
    #[inline]
    pub fn new(kernel: &'static KernelInfo) -> Self {
        Self {
            kernel,
            accesses: SmallVec::new(),
            shared_bytes: 0,
            required: None,
            declared: 0,
            awaited: 0,
        }
    }

    #[inline]
    fn declare(&mut self, access: Access<'a>) {
        self.declared += 1;
        if !access.region.is_empty() {
            self.accesses.push(access);
        }
    }

    #[inline]
    fn reserve_shared(&mut self, bytes: usize) {
        // Capped far above any device's limit, so that the sum cannot overflow.
        self.shared_bytes = Scope::next_shared(self.shared_bytes) + bytes.min(1 << 40);
    }

    #[cold]
    fn refuse(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format_args!("cannot launch `{}`: {why}", self.kernel.name()))
    }

    /// # Safety
    /// `packed` must be the anchors, the kernel's arguments, each packed into this launch, and a ticket.
    #[inline]
    pub unsafe fn submit<const RANK: usize, P>(
        &mut self,
        grid: Grid<RANK>,
        mut packed: P,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit_bytes(&grid.erased(), RANK, (&raw mut packed).cast(), size_of::<P>()) }
    }

    unsafe fn submit_bytes(
        &mut self,
        grid: &Grid<1>,
        rank: usize,
        arguments: *mut u8,
        len: usize,
    ) -> Result<()> {
        let kernel = self.kernel;
        current::with_stream(kernel.name(), |stream| {
            let device = stream.device();
            if self.required.as_ref().is_some_and(|required| required != grid) {
                return Err(
                    self.refuse("its `Lines` need the grid that `LineOperands::grid` gives")
                );
            }
            let dimensions =
                grid.resolve(rank, kernel.rules(), self.shared_bytes, device.properties());
            let Some(dimensions) = dimensions.map_err(|why| self.refuse(why))? else {
                return Ok(());
            };
            if self.awaited > 0 && self.awaited == self.declared {
                // SAFETY: the anchors come first, and no argument makes a pointer from them.
                unsafe { (*arguments.cast::<Anchors>()).outputs = std::ptr::null_mut() };
            }
            let driver = device.driver();
            let function = driver.load(kernel)?;
            // SAFETY: the ticket is last, and the accesses keep the arguments' memory alive and ordered.
            stream.submit(Operation::new(kernel.name(), &mut self.accesses), |raw, ticket| unsafe {
                arguments.add(len - size_of::<Ticket>()).cast::<Ticket>().write(ticket);
                driver.launch(raw, (kernel, function), &dimensions, (arguments, len))
            })
        })
    }
}

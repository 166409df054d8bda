//! The safe form of adopting and borrowing, for cudarc's streams and slices.

use std::cell::RefCell;
use std::ops::Deref;
use std::ptr::NonNull;

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop,
};
use smallvec::SmallVec;

use super::{Adopted, Foreign, OnPanic};
use crate::{Device, Error, ErrorKind, Plain, Result, View, ViewMut};

/// The scope in which a cudarc stream is current, and cudarc's slices can be borrowed.
/// They stay borrowed for `'env`, which outlasts the scope.
///
/// A borrow is ordered as cudarc's own operations on the stream are, and no further. cudarc orders
/// a slice's uses across the streams of one `CudaContext`, and only while that
/// [manages them](cudarc::driver::CudaContext::is_managing_stream_synchronization), which takes a
/// live stream from `new_stream`. Without one, the per-thread default streams of two threads race:
/// synchronize the stream before another thread uses or drops the slice.
pub struct CudarcScope<'env> {
    adopted: NonNull<Adopted>,
    stream: &'env CudaStream,
    /// Dropping them tells cudarc of our work. They are not with the views, which can be leaked.
    records: RefCell<SmallVec<[SyncOnDrop<'env>; 8]>>,
}

/// `CudaSlice`, `CudaView` and `CudaViewMut`, whose addresses can be trusted.
pub trait CudarcMemory: sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! memory {
    ($($type:ty),*) => {$(
        impl<T> sealed::Sealed for $type {}
        impl<T> CudarcMemory for $type {}
    )*};
}
memory!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);

fn device_of(stream: &CudaStream) -> Result<Device> {
    if !stream.context().is_primary() {
        let message =
            "onstream works in a GPU's primary context; make cudarc's with `CudaContext::new`";
        return Err(Error::new(ErrorKind::WrongDevice, message));
    }
    Device::cuda(stream.context().ordinal())
}

impl<'env> CudarcScope<'env> {
    /// Calls `work` with `stream` current, as [`Foreign::adopt`] does. A capture of the stream must
    /// begin and end outside it.
    pub fn adopt<R, E: From<Error>>(
        stream: &'env CudaStream,
        on_panic: OnPanic,
        work: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let foreign =
            Foreign::cuda(device_of(stream)?, stream.cu_stream().cast()).on_panic(on_panic);
        let records = RefCell::default();
        // SAFETY: a stream of that device, which the borrow keeps alive.
        unsafe { foreign.adopt(|it| work(&Self { adopted: it.into(), stream, records })) }
    }

    fn check_device(&self, owner: &CudaStream) -> Result<()> {
        if owner.context().cu_ctx() != self.stream.context().cu_ctx() {
            let (theirs, ours) = (device_of(owner)?, device_of(self.stream)?);
            let message =
                format!("a slice of {theirs} cannot be borrowed under a stream of {ours}");
            return Err(Error::new(ErrorKind::WrongDevice, message));
        }
        Ok(())
    }

    /// Borrows `slice` for reading.
    pub fn read<T: Plain>(
        &self,
        slice: &'env (impl DevicePtr<T> + CudarcMemory),
    ) -> Result<View<'_, T>> {
        self.check_device(slice.stream())?;
        let (address, record) = slice.device_ptr(self.stream);
        self.records.borrow_mut().push(record);
        // SAFETY: memory of this device, which the borrow keeps allocated. For its order we rely on
        // `device_ptr` and `record`, as cudarc's safe copies do: they put this stream after the
        // slice's writers and before its later uses and release, if cudarc is managing streams. If
        // not, they do nothing, and per-thread streams can race here as they can in those copies.
        unsafe { self.borrow(address as _, slice.len()) }
    }

    /// Borrows `slice` for reading and writing.
    pub fn write<T: Plain>(
        &self,
        slice: &'env mut (impl DevicePtrMut<T> + CudarcMemory),
    ) -> Result<ViewMut<'_, T>> {
        self.check_device(slice.stream())?;
        let len = slice.len();
        let (address, record) = slice.device_ptr_mut(self.stream);
        self.records.borrow_mut().push(record);
        // SAFETY: as in `read`, after its readers too.
        unsafe { self.borrow_mut(address as _, len) }
    }
}

impl Deref for CudarcScope<'_> {
    type Target = Adopted;

    fn deref(&self) -> &Adopted {
        // SAFETY: a scope exists only inside the call that lends it this.
        unsafe { self.adopted.as_ref() }
    }
}

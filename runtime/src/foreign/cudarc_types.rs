//! The safe form of adopting and borrowing, for cudarc's streams and slices.

use std::ops::{Deref, DerefMut};

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop,
};

use super::{Adopted, Foreign, OnPanic};
use crate::{Device, DeviceSlice, Error, ErrorKind, Plain, Result, View, ViewMut};

/// The scope in which a cudarc stream is current, and cudarc's slices can be borrowed.
///
/// A borrow is ordered as cudarc's own operations on the stream are, and no further. cudarc orders
/// a slice's uses across the streams of one `CudaContext`, and only while that
/// [manages them](cudarc::driver::CudaContext::is_managing_stream_synchronization), which takes a
/// live stream from `new_stream`. Without one, the per-thread default streams of two threads race:
/// synchronize the stream before another thread uses or drops the slice.
pub struct CudarcScope<'a> {
    adopted: &'a Adopted,
    stream: &'a CudaStream,
}

/// A cudarc slice as a [`DeviceSlice`]. When it is dropped, cudarc records the work done on it, if
/// it is [ordering streams](CudarcScope). Do not leak it, or the slice may be freed under that work.
pub struct Borrowed<'a, V> {
    view: V,
    _record: SyncOnDrop<'a>,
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

impl CudarcScope<'_> {
    /// Calls `work` with `stream` current, as [`Foreign::adopt`] does. A capture of the stream must
    /// begin and end outside it.
    pub fn adopt<R, E: From<Error>>(
        stream: &CudaStream,
        on_panic: OnPanic,
        work: impl FnOnce(&CudarcScope<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        let foreign =
            Foreign::cuda(device_of(stream)?, stream.cu_stream().cast()).on_panic(on_panic);
        // SAFETY: a stream of that device, which the borrow keeps alive.
        unsafe { foreign.adopt(|adopted| work(&CudarcScope { adopted, stream })) }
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
    pub fn read<'a, T: Plain>(
        &'a self,
        slice: &'a (impl DevicePtr<T> + CudarcMemory),
    ) -> Result<Borrowed<'a, View<'a, T>>> {
        self.check_device(slice.stream())?;
        let (address, record) = slice.device_ptr(self.stream);
        // SAFETY: memory of this device, which the borrow keeps allocated. For its order we rely on
        // `device_ptr` and `record`, as cudarc's safe copies do: they put this stream after the
        // slice's writers and before its later uses and release, if cudarc is managing streams. If
        // not, they do nothing, and per-thread streams can race here as they can in those copies.
        let view = unsafe { self.adopted.borrow(address as _, slice.len()) }?;
        Ok(Borrowed { view, _record: record })
    }

    /// Borrows `slice` for reading and writing.
    pub fn write<'a, T: Plain>(
        &'a self,
        slice: &'a mut (impl DevicePtrMut<T> + CudarcMemory),
    ) -> Result<Borrowed<'a, ViewMut<'a, T>>> {
        self.check_device(slice.stream())?;
        let len = slice.len();
        let (address, record) = slice.device_ptr_mut(self.stream);
        // SAFETY: as in `read`, after its readers too.
        let view = unsafe { self.adopted.borrow_mut(address as _, len) }?;
        Ok(Borrowed { view, _record: record })
    }
}

impl Deref for CudarcScope<'_> {
    type Target = Adopted;

    fn deref(&self) -> &Adopted {
        self.adopted
    }
}

impl<T, V: Deref<Target = DeviceSlice<T>>> Deref for Borrowed<'_, V> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        &self.view
    }
}

impl<T> DerefMut for Borrowed<'_, ViewMut<'_, T>> {
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        &mut self.view
    }
}

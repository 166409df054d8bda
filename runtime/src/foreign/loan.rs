//! Lends our buffers and the current stream to another library's call.

use std::cell::Cell;
use std::ffi::c_void;

use crate::order::{Access, Mode, Operation};
use crate::scope::current;
use crate::{Device, DeviceSlice, Error, Plain, Result};

thread_local! {
    static LENDING: Cell<bool> = const { Cell::new(false) };
}

/// The stream is locked during a loan, so using it from inside would never return.
#[inline]
pub fn check_not_lending(name: &str) -> Result<()> {
    if LENDING.get() {
        return Err(Error::invalid(format_args!(
            "`{name}` was called inside `Loan::call`; call it before or after"
        )));
    }
    Ok(())
}

/// Declares what a library's call reads and writes, so that it is ordered, and captured, like a launch.
///
/// ```
/// # use onstream::{Buffer, Device, Loan};
/// # fn library_scale(_: *mut std::ffi::c_void, _: *const f32, _: *mut f32) -> onstream::Result<()> { Ok(()) }
/// # let _guard = Device::auto()?.stream()?.enter();
/// # let (x, mut y) = (Buffer::<f32>::zeros(4)?, Buffer::<f32>::zeros(4)?);
/// let mut loan = Loan::new("library_scale");
/// let (x, y) = (loan.read(&x), loan.write(&mut y));
/// loan.call(|lent| library_scale(lent.cu_stream(), x, y))??;
/// # Ok::<(), onstream::Error>(())
/// ```
pub struct Loan<'a> {
    name: &'a str,
    accesses: Vec<Access<'a>>,
}

/// The stream that a [`Loan`]'s call must queue its work on.
pub struct Lent {
    device: Device,
    stream: usize,
}

impl Lent {
    /// The stream's device, which is current during the call.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The `CUstream`. It can differ from call to call, so give it to the library each time.
    ///
    /// On the CPU device it is null: the memory is ready, and the call works on it directly.
    pub fn cu_stream(&self) -> *mut c_void {
        self.stream as _
    }
}

impl<'a> Loan<'a> {
    /// A loan of nothing yet. `name` is for errors.
    pub fn new(name: &'a str) -> Self {
        Self { name, accesses: Vec::new() }
    }

    /// Declares an input, and gives its device address, which only the call may use.
    pub fn read<T: Plain>(&mut self, slice: &'a DeviceSlice<T>) -> *const T {
        self.declare(slice, Mode::Read)
    }

    /// Declares an output, and gives its device address, which only the call may use.
    pub fn write<T: Plain>(&mut self, slice: &'a mut DeviceSlice<T>) -> *mut T {
        self.declare(slice, Mode::Update)
    }

    fn declare<T: Plain>(&mut self, slice: &'a DeviceSlice<T>, mode: Mode) -> *mut T {
        self.accesses.extend(Some(slice.access(mode)).filter(|_| !slice.is_empty()));
        slice.address() as _
    }

    /// Orders the current stream after all conflicting work, and calls `work`, which must queue its
    /// own on the lent stream and nowhere else. It cannot call onstream.
    pub fn call<R>(mut self, work: impl FnOnce(&Lent) -> R) -> Result<R> {
        struct Lending;
        impl Drop for Lending {
            fn drop(&mut self) {
                LENDING.set(false);
            }
        }

        let stream = current::with_stream(self.name, |stream| Ok(stream.clone()))?;
        let (device, mut result) = (stream.device(), None);
        let operation = Operation {
            capturable: device.is_gpu(),
            ..Operation::new(self.name, &mut self.accesses)
        };
        stream.submit(operation, |raw, _| {
            if !device.is_gpu() {
                let ready = crate::order::OwnedEvent::new(device, false)?;
                device.driver().record(ready.raw, raw)?;
                device.driver().synchronize(ready.raw)?;
            }
            LENDING.set(true);
            let _lending = Lending;
            result = Some(work(&Lent { device, stream: if device.is_gpu() { raw.0 } else { 0 } }));
            Ok(())
        })?;
        Ok(result.expect("a submitted operation is issued"))
    }
}

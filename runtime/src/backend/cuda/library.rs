//! Finds the NVIDIA driver, and turns its results into errors.
//!
//! cudarc panics when the library or a symbol is missing, so nothing is called through it until the
//! library has been opened here and found new enough.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUevent, CUresult};

use crate::{Error, ErrorKind, Result};

/// CUDA 12.0, the first that can tell streams apart by number.
const OLDEST_DRIVER: c_int = 12_000;

/// In the order in which cudarc tries them.
const NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

pub struct Library {
    /// cudarc has this function or its successor, by a feature that the user chooses.
    pub event_elapsed_time: unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult,
    pub devices: usize,
    /// The CUDA version that the driver supports: 12,030 for 12.3.
    pub version: c_int,
    _loaded: libloading::Library,
}

pub fn get() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    LIBRARY.get_or_init(load).as_ref().map_err(Error::clone)
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Driver, format_args!("the NVIDIA driver cannot be used: {why}"))
}

fn open() -> Result<libloading::Library> {
    let mut failure = Error::new(ErrorKind::NoDevice, "no NVIDIA driver is installed");
    for name in NAMES {
        // SAFETY: the driver's initialisers have no conditions.
        match unsafe { libloading::Library::new(*name) } {
            Ok(library) => return Ok(library),
            Err(error) => {
                // The loader names the file that it found, with its folder, if it could not use it.
                let why =
                    std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
                if cfg!(target_os = "linux")
                    && !why.starts_with(name)
                    && !why.contains(&format!(" {name}:"))
                {
                    failure = broken(why);
                }
            }
        }
    }
    Err(failure)
}

fn load() -> Result<Library> {
    let loaded = open()?;
    let (mut version, mut devices) = (0, 0);
    // SAFETY: these are the signatures in `cuda.h`, and each call gets a valid place to write.
    unsafe {
        let get_version =
            loaded.get::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDriverGetVersion");
        get_version.map_err(|_| broken("its library has no `cuDriverGetVersion`"))?(&mut version);
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(broken(format_args!(
                "it supports CUDA {major}.{minor}, and onstream needs 12.0; install driver 525 or newer"
            )));
        }
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => {}
            CUresult::CUDA_SUCCESS => check(sys::cuDeviceGetCount(&mut devices), "counting GPUs")?,
            failure => return Err(broken(format_args!("starting it failed with {failure:?}"))),
        }
        let event_elapsed_time = *loaded.get("cuEventElapsedTime").map_err(broken)?;
        Ok(Library { event_elapsed_time, devices: devices as usize, version, _loaded: loaded })
    }
}

#[inline]
pub fn check(result: CUresult, doing: &str) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(result, doing)) }
}

#[cold]
fn failure(result: CUresult, doing: &str) -> Error {
    let mut text = std::ptr::null();
    // SAFETY: the driver writes a pointer to a static C string, or null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    // A trap ends the context, and every later call fails without saying where.
    let trapped = crate::order::trapped()
        .filter(|_| result as u32 >= CUresult::CUDA_ERROR_ILLEGAL_ADDRESS as u32);
    trapped.unwrap_or_else(|| {
        Error::new(
            ErrorKind::Driver,
            format_args!("{doing} failed: {} ({result:?})", text.to_string_lossy()),
        )
    })
}

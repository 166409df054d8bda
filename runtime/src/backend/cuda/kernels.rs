//! Loads and launches kernels.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUjit_option, CUresult};

use super::library::check;
use crate::backend::{RawFunction, RawStream};
use crate::launch::Dimensions;
use crate::{Error, ErrorKind, KernelInfo, Properties, Result};

const PRINT: &[u8] = b"vprintf";
/// Formatting makes indirect calls, whose stack the driver cannot work out; its default is 1 KiB.
const PRINTING_STACK: usize = 6 << 10;

/// Compiles the kernel for the current context. Its module stays loaded.
pub fn load(kernel: &KernelInfo, properties: &Properties) -> Result<RawFunction> {
    let doing = format!("loading kernel `{}`", kernel.name());
    let c_string =
        |text: String| CString::new(text).map_err(|_| Error::invalid("a kernel's PTX holds a NUL"));
    let (ptx, entry) = (c_string(kernel.ptx(properties.arch)?)?, c_string(kernel.entry().into())?);
    let mut log = [0_u8; 4096];
    let mut options = [
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        CUjit_option::CU_JIT_GENERATE_LINE_INFO,
    ];
    let mut values =
        [log.as_mut_ptr() as usize, log.len() - 1, 1].map(|value| value as *mut c_void);
    let (mut module, mut function) = (null_mut(), null_mut());
    // SAFETY: C strings, as many values as options, a log of the stated size, and places to write.
    unsafe {
        let loaded = sys::cuModuleLoadDataEx(
            &mut module,
            ptx.as_ptr().cast(),
            3,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        );
        check(loaded, &doing).map_err(|error| match CStr::from_bytes_until_nul(&log) {
            Ok(log) if !log.is_empty() => {
                Error::new(ErrorKind::Driver, format_args!("{error}\n{}", log.to_string_lossy()))
            }
            _ => error,
        })?;
        if ptx.to_bytes().windows(PRINT.len()).any(|word| word == PRINT) {
            let (limit, mut bytes) = (sys::CUlimit::CU_LIMIT_STACK_SIZE, 0);
            check(sys::cuCtxGetLimit(&mut bytes, limit), &doing)?;
            check(sys::cuCtxSetLimit(limit, bytes.max(PRINTING_STACK)), &doing)?;
        }
        check(sys::cuModuleGetFunction(&mut function, module, entry.as_ptr()), &doing)?;
        let set = |attribute, value: usize| {
            check(sys::cuFuncSetAttribute(function, attribute, value as i32), &doing)
        };
        set(
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            properties.shared_per_block,
        )?;
        if kernel.rules().clustered() && properties.max_cluster > 1 {
            set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
    }
    Ok(RawFunction(function as usize))
}

/// # Safety
/// `arguments` must be the `len` bytes that `function` takes, and what they point to must be valid.
#[inline]
pub unsafe fn launch(
    stream: RawStream,
    function: RawFunction,
    (dimensions, starts_early): (&Dimensions, bool),
    (arguments, mut len): (*const u8, usize),
) -> CUresult {
    let &Dimensions { grid: [x, y, z], block: [width, height, depth], cluster, shared_bytes } =
        dimensions;
    // `CU_LAUNCH_PARAM_BUFFER_POINTER`, `.._SIZE` and `.._END`: one copy for all the arguments.
    let mut extra =
        [1, arguments as usize, 2, (&raw mut len) as usize, 0].map(|word| word as *mut c_void);
    let (function, stream, extra) = (function.0 as _, stream.0 as _, extra.as_mut_ptr());
    // SAFETY: all zeros is a valid attribute, and the rest is the caller's promise.
    unsafe {
        let mut attributes: [sys::CUlaunchAttribute; 2] = std::mem::zeroed();
        let [early, clustered] = &mut attributes;
        early.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        early.value.programmaticStreamSerializationAllowed = 1;
        clustered.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        let size = &mut clustered.value.clusterDim;
        (size.x, size.y, size.z) = (cluster, 1, 1);
        let attributes = &mut attributes[usize::from(!starts_early)..1 + usize::from(cluster > 1)];
        let configuration = sys::CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: width,
            blockDimY: height,
            blockDimZ: depth,
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        sys::cuLaunchKernelEx(&configuration, function, null_mut(), extra)
    }
}

//! Opens a GPU and reads its properties.

use std::ffi::CStr;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use onstream_simt::__private::{Scope, shared_limit};

use super::context::Context;
use super::library::{self, check};
use super::{Gpu, create_stream};
use crate::backend::{Driver, RawContext};
use crate::{Error, ErrorKind, Priority, Properties, Result, settings};

const OLDEST_ARCH: u32 = 75;

pub fn open(ordinal: usize) -> Result<(Box<dyn Driver>, Properties)> {
    let library = library::get()?;
    if ordinal >= library.devices {
        let message =
            format!("there is no cuda:{ordinal}; the NVIDIA driver sees {} GPUs", library.devices);
        return Err(Error::new(ErrorKind::NoDevice, message));
    }
    let doing = &format!("opening cuda:{ordinal}");
    let (mut device, mut context, mut name) = (0, null_mut(), [0_u8; 256]);
    // SAFETY: the ordinal exists, and each call gets a valid place to write.
    unsafe {
        check(sys::cuDeviceGet(&mut device, ordinal as i32), doing)?;
        check(
            sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device),
            doing,
        )?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: as above.
        check(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }, doing)
            .map(|()| value as usize)
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let mut arch = (10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
        as u32;
    if arch < OLDEST_ARCH {
        let message = format!("{name} is sm_{arch}, and onstream needs sm_{OLDEST_ARCH} or newer");
        return Err(Error::new(ErrorKind::Driver, message));
    }
    if attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        let message = format!(
            "{name} has no stream-ordered allocation in this driver mode, and onstream needs it"
        );
        return Err(Error::new(ErrorKind::Driver, message));
    }
    let mut shared_per_block =
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            - Scope::RESERVED_SHARED;
    let parse = |value: &str| value.parse().ok().filter(|arch| [75, 80, 86, 89, 90].contains(arch));
    if let Some(cap) = settings::read("ONSTREAM_MAX_ARCH", "75, 80, 86, 89 or 90", parse)? {
        (arch, shared_per_block) = (arch.min(cap), shared_per_block.min(shared_limit(cap)));
    }
    if arch >= 90 && library.version < 12_010 {
        let message = format!("onstream needs CUDA 12.1 for {name}; install driver 530 or newer");
        return Err(Error::new(ErrorKind::Driver, message));
    }
    let properties = Properties {
        name,
        arch,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_per_block,
        emulated: false,
        // Sixteen is beyond the portable size; the data-centre chips have it.
        max_cluster: match arch {
            ..90 => 1,
            90..110 => 16,
            110.. => 8,
        },
    };

    // SAFETY: as above.
    check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, device) }, doing)?;
    let context = Context(RawContext(context as usize));
    let housekeeping = create_stream(context, Priority::Normal)?;
    // Before CUDA 12.3 a graph cannot hold such a launch.
    let starts_early = arch >= 90 && library.version >= 12_030;
    let gpu = Gpu {
        library,
        ordinal,
        context,
        housekeeping,
        properties: properties.clone(),
        starts_early,
    };
    Ok((Box::new(gpu), properties))
}

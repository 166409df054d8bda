//! Devices: finding them, and what each keeps for the life of the process.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use crate::backend::{Driver, Kind, cpu, cuda};
use crate::memory::{MemoryStats, Pool};
use crate::order::FaultSlots;
use crate::scope::current;
use crate::{DeviceGuard, ErrorKind, Priority, Result, Stream, fork, lock, settings};

/// A GPU, or a virtual device on the CPU that runs the same kernels.
#[derive(Clone, Copy)]
pub struct Device(&'static DeviceState);

pub(crate) struct DeviceState {
    pub kind: Kind,
    pub ordinal: usize,
    pub driver: Box<dyn Driver>,
    pub properties: Properties,
    pub memory: Pool,
    pub pinned: Pool,
    pub fault_slots: FaultSlots,
}

/// What kernels may assume of a device, and choose their strategy by.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Properties {
    /// The product's name.
    pub name: String,
    /// The compute capability without its dot: 90 for an H100, and for the CPU device.
    pub arch: u32,
    /// Streaming multiprocessors, or the CPU's cores.
    pub multiprocessors: usize,
    /// The most shared memory that a kernel's parameters may take, in bytes.
    pub shared_per_block: usize,
    /// The most blocks in a cluster: 1 if the chip has no clusters.
    pub max_cluster: usize,
    /// Whether threads take turns on the host's cores, so that a few busy ones beat many.
    pub emulated: bool,
}

/// Settings for [`Device::cpu_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuOptions {
    /// Whether to report races in shared memory, reads of it before any write, and barriers or
    /// shuffles that only some threads reach.
    pub checking: bool,
    /// If set, work is put off until the host waits for it, and streams then take turns in an order
    /// drawn from this seed, so that missing waits show.
    pub hostile_seed: Option<u64>,
}

static DEVICES: Mutex<BTreeMap<(Kind, usize), Device>> = Mutex::new(BTreeMap::new());

impl Device {
    /// How many virtual devices [`Device::cpu`] has.
    pub const CPUS: usize = 8;

    /// The first GPU; or the CPU if there is no NVIDIA driver or GPU. A broken driver is an error.
    ///
    /// `ONSTREAM_DEVICE` overrides the choice, with a name that [`str::parse`] takes.
    pub fn auto() -> Result<Self> {
        match settings::read("ONSTREAM_DEVICE", NAMES, parse_name)? {
            Some((kind, ordinal)) => Self::open(kind, ordinal),
            None => match Self::cuda(0) {
                Err(error) if error.kind() == ErrorKind::NoDevice => Self::cpu(0),
                found => found,
            },
        }
    }

    /// An NVIDIA GPU, through the primary context that other libraries use too.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Self::open(Kind::Cuda, ordinal)
    }

    /// A virtual device on the CPU. Its checks are on in debug builds, or as `ONSTREAM_CHECK` says.
    pub fn cpu(ordinal: usize) -> Result<Self> {
        Self::open(Kind::Cpu, ordinal)
    }

    /// One more virtual device on the CPU, for tests. Like every device it lasts for the process.
    pub fn cpu_with(options: CpuOptions) -> Result<Self> {
        fork::check()?;
        let mut devices = lock(&DEVICES);
        let ordinal = Self::CPUS + devices.len();
        let device = Self::new(Kind::Cpu, ordinal, cpu::open(options))?;
        devices.insert((Kind::Cpu, ordinal), device);
        Ok(device)
    }

    fn open(kind: Kind, ordinal: usize) -> Result<Self> {
        fork::check()?;
        let mut devices = lock(&DEVICES);
        if let Some(&device) = devices.get(&(kind, ordinal)) {
            return Ok(device);
        }
        let opened = match kind {
            Kind::Cuda => cuda::open(ordinal)?,
            Kind::Cpu if ordinal < Self::CPUS => {
                let checking = settings::switch("ONSTREAM_CHECK", cfg!(debug_assertions))?;
                cpu::open(CpuOptions { checking, hostile_seed: None })
            }
            Kind::Cpu => {
                let message =
                    format!("there is no cpu:{ordinal}; the CPU has {} devices", Self::CPUS);
                return Err(crate::Error::new(ErrorKind::NoDevice, message));
            }
        };
        let device = Self::new(kind, ordinal, opened)?;
        devices.insert((kind, ordinal), device);
        Ok(device)
    }

    fn new(
        kind: Kind,
        ordinal: usize,
        (driver, properties): (Box<dyn Driver>, Properties),
    ) -> Result<Self> {
        fork::watch();
        let reuse = settings::switch("ONSTREAM_POOL", true)?;
        let (memory, pinned) = (Pool::for_device(reuse), Pool::for_pinned());
        let fault_slots = FaultSlots::default();
        let state = DeviceState { kind, ordinal, driver, properties, memory, pinned, fault_slots };
        Ok(Self(Box::leak(Box::new(state))))
    }

    /// The thread's current device, if a guard has set one.
    pub fn current() -> Option<Self> {
        current::device()
    }

    /// Makes this the current device until the guard ends. Its current stream, if an outer guard
    /// set one, is then the one that operations take.
    pub fn enter(self) -> DeviceGuard {
        DeviceGuard::new(self)
    }

    /// This device's current stream on this thread.
    pub fn current_stream(self) -> Option<Stream> {
        current::newest_stream(|device| device == self).map(Stream::wrap)
    }

    /// A new stream. It never waits for another unless it uses that one's data.
    pub fn stream(self) -> Result<Stream> {
        self.stream_with_priority(Priority::Normal)
    }

    /// A new stream with a priority.
    pub fn stream_with_priority(self, priority: Priority) -> Result<Stream> {
        Stream::create(self, priority)
    }

    /// Whether this is a GPU.
    pub fn is_gpu(self) -> bool {
        self.0.kind != Kind::Cpu
    }

    /// The device's number among those of its kind.
    pub fn ordinal(self) -> usize {
        self.0.ordinal
    }

    /// The device's size and abilities.
    pub fn properties(self) -> &'static Properties {
        &self.0.properties
    }

    /// How much of the device's memory onstream holds.
    pub fn memory_stats(self) -> MemoryStats {
        self.0.memory.stats()
    }

    /// How much pinned host memory onstream holds for this device.
    pub fn pinned_stats(self) -> MemoryStats {
        self.0.pinned.stats()
    }

    /// Limits the device memory that onstream takes from now on; `None` lifts the limit.
    pub fn set_memory_limit(self, bytes: Option<usize>) {
        self.0.memory.set_limit(bytes.unwrap_or(usize::MAX));
    }

    /// Waits for the work on dropped buffers, and gives their memory back to the driver.
    pub fn release_cache(self) -> Result<()> {
        fork::check()?;
        self.0.memory.release(self, true)?;
        self.0.pinned.release(self, true)
    }

    #[inline]
    pub(crate) fn state(self) -> &'static DeviceState {
        self.0
    }

    #[inline]
    pub(crate) fn driver(self) -> &'static dyn Driver {
        &*self.0.driver
    }
}

const NAMES: &str = "`cpu` or `cuda`, with an optional number as in `cuda:1`";

fn parse_name(name: &str) -> Option<(Kind, usize)> {
    let (kind, ordinal) = name.split_once(':').unwrap_or((name, "0"));
    let kind = [Kind::Cpu, Kind::Cuda].into_iter().find(|known| known.name() == kind)?;
    Some((kind, ordinal.parse().ok()?))
}

/// Opens `cpu`, `cuda`, `cpu:N` or `cuda:N`.
impl std::str::FromStr for Device {
    type Err = crate::Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown =
            || crate::Error::invalid(format_args!("{name:?} is no device; write {NAMES}"));
        let (kind, ordinal) = parse_name(name).ok_or_else(unknown)?;
        Self::open(kind, ordinal)
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.0.kind.name(), self.0.ordinal)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

//! Guards, which make a device or a stream current until they end.

use std::marker::PhantomData;

use super::current::{self, EntryId, Target};
use crate::backend::{Any, Backend};
use crate::{Device, Stream};

/// Keeps a device current, for onstream and for other libraries, until it is dropped.
///
/// Guards may end in any order; the newest that is left is in force. One that is leaked stays in
/// force, and harms no memory.
#[must_use = "the device is current only until the guard is dropped"]
pub struct DeviceGuard {
    entry: Option<EntryId>,
    original: Option<Device>,
    current: Option<Device>,
    /// Its entry is in this thread's stack.
    not_send: PhantomData<*const ()>,
}

impl DeviceGuard {
    /// Makes `device` current. With `None` the guard changes nothing until it is [`set`](Self::set).
    pub fn new(device: impl Into<Option<Device>>) -> Self {
        let mut guard =
            Self { entry: None, original: current::device(), current: None, not_send: PhantomData };
        device.into().into_iter().for_each(|device| guard.set(device));
        guard
    }

    /// Points the guard at another device.
    pub fn set(&mut self, device: Device) {
        self.point_at(Target { device, stream: None });
    }

    fn point_at(&mut self, target: Target) {
        self.current = Some(target.device);
        match self.entry {
            Some(entry) => current::replace(entry, Some(target)),
            None => self.entry = current::enter(target),
        }
    }

    /// The device that was current when the guard was made.
    pub fn original_device(&self) -> Option<Device> {
        self.original
    }

    /// The device that the guard points at.
    pub fn current_device(&self) -> Option<Device> {
        self.current
    }
}

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        self.entry.into_iter().for_each(|entry| current::replace(entry, None));
    }
}

/// Keeps a stream and its device current until it is dropped. Then the device, the driver's context
/// and the current stream of every device are as they were.
///
/// It cannot be held across an `.await` in a `Send` future; use [`Stream::bind`] there.
#[must_use = "the stream is current only until the guard is dropped"]
pub struct StreamGuard<B: Backend = Any> {
    device: DeviceGuard,
    original: Option<Stream<B>>,
    current: Option<Stream<B>>,
}

impl<B: Backend> StreamGuard<B> {
    /// Makes `stream` current. With `None` the guard changes nothing until it is [`set`](Self::set).
    pub fn new<'a>(stream: impl Into<Option<&'a Stream<B>>>) -> Self {
        let device = DeviceGuard::new(None);
        let preferred = device.original.filter(|&device| B::has(device));
        let original =
            current::newest_stream(|device| preferred.map_or(B::has(device), |it| it == device));
        let mut guard = Self { device, original: original.map(Stream::wrap), current: None };
        stream.into().into_iter().for_each(|stream| guard.set(stream));
        guard
    }

    /// Points the guard at another stream, which may be on another device. The device that it
    /// leaves gets its earlier stream back.
    pub fn set(&mut self, stream: &Stream<B>) {
        self.device
            .point_at(Target { device: stream.device(), stream: Some(stream.state().clone()) });
        self.current = Some(stream.clone());
    }

    /// The stream that was current when the guard was made. If that is of another back end than
    /// `B`, the newest current stream of `B`.
    pub fn original_stream(&self) -> Option<&Stream<B>> {
        self.original.as_ref()
    }

    /// The stream that the guard points at.
    pub fn current_stream(&self) -> Option<&Stream<B>> {
        self.current.as_ref()
    }

    /// The device that was current when the guard was made.
    pub fn original_device(&self) -> Option<Device> {
        self.device.original_device()
    }

    /// The device of the stream that the guard points at.
    pub fn current_device(&self) -> Option<Device> {
        self.device.current_device()
    }

    pub(super) fn entry(&self) -> Option<EntryId> {
        self.device.entry
    }
}

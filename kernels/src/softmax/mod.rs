//! The host's side of softmax: shapes, outputs and workspace.

mod dispatch;
mod gpu;

pub use dispatch::{FORMS, Precision};
use onstream::simt::Real;
use onstream::simt::lines::{Form, Shape, Sizes};
use onstream::{Buffer, Device, DeviceSlice, Error, LineOperands, Result};

use crate::plan::{Alignment, Plan};

/// A softmax over one axis of a shape. Each method queues it on the current stream.
///
/// ```
/// # use onstream::{Buffer, Device, f16};
/// # use onstream_kernels::Softmax;
/// # let _guard = Device::auto()?.stream()?.enter();
/// let x = Buffer::<f16>::zeros(2 * 4 * 3)?;
/// let y: Buffer<f32> = Softmax::new(&[2, 4, 3], 1)?.forward(&x)?;
/// assert_eq!(y.to_vec()?, [0.25; 24]);
/// # Ok::<(), onstream::Error>(())
/// ```
pub struct Softmax<'w> {
    shape: Shape,
    elements: usize,
    log: bool,
    plan: Option<Plan>,
    workspace: Option<&'w mut DeviceSlice<u8>>,
}

impl<'w> Softmax<'w> {
    /// Along `axis` of a contiguous tensor of `shape`. A negative axis counts from the end, and a
    /// scalar, whose shape is empty, has the axes 0 and -1.
    #[inline]
    pub fn new(shape: &[usize], axis: isize) -> Result<Self> {
        let sizes = if shape.is_empty() { &[1] } else { shape };
        let rank = sizes.len() as isize;
        if !(-rank..rank).contains(&axis) {
            let last = rank - 1;
            return Err(Error::invalid(format_args!(
                "axis {axis} is not in -{rank}..={last}, for shape {shape:?}"
            )));
        }
        let at = (if axis < 0 { axis + rank } else { axis }) as usize;
        let product = |sizes: &[usize]| {
            sizes.iter().fold(1, |product: usize, &size| product.saturating_mul(size))
        };
        let elements = product(sizes);
        if elements == usize::MAX {
            return Err(Error::invalid(format_args!(
                "shape {shape:?} has more elements than any memory"
            )));
        }
        let shape = Shape {
            outer: product(&sizes[..at]),
            len: sizes[at],
            inner: product(&sizes[at + 1..]),
        };
        Ok(Self { shape, elements, log: false, plan: None, workspace: None })
    }

    /// Makes it a log-softmax.
    pub fn log(self, log: bool) -> Self {
        Self { log, ..self }
    }

    /// Gives it scratch memory of [`workspace_bytes`](Self::workspace_bytes), aligned to 16 bytes.
    /// Without that, it allocates what it needs on the current stream.
    pub fn workspace(self, workspace: &'w mut DeviceSlice<u8>) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Overrides the choice of strategy, for tests and tuning.
    pub fn plan(self, plan: Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// The scratch memory that a call may need on `device`, in any precision and direction. It is
    /// zero unless there are only a few, long lines.
    pub fn workspace_bytes(&self, device: Device) -> usize {
        Plan::most_workspace(self.shape, device.properties())
    }

    /// The softmax of `x`, in a new buffer.
    #[inline]
    pub fn forward<X: Precision<Y>, Y: Real>(&mut self, x: &DeviceSlice<X>) -> Result<Buffer<Y>> {
        self.check("x", x)?;
        let mut y = Buffer::for_overwrite(self.elements)?;
        self.forward_into(x, &mut y).map(|()| y)
    }

    /// Writes the softmax of `x` to `y`.
    #[inline]
    pub fn forward_into<X: Precision<Y>, Y: Real>(
        &mut self,
        x: &DeviceSlice<X>,
        y: &mut DeviceSlice<Y>,
    ) -> Result<()> {
        self.check("x", x).and(self.check("y", y))?;
        self.run([Some(x)], y, X::forward)
    }

    /// Replaces `x` by its softmax.
    pub fn forward_in_place<T: Precision<T>>(&mut self, x: &mut DeviceSlice<T>) -> Result<()> {
        self.check("x", x)?;
        self.run([None], x, T::forward)
    }

    /// The input's gradient, from the output `y` and its gradient `dy`, in a new buffer.
    #[inline]
    pub fn backward<X: Precision<Y>, Y: Real>(
        &mut self,
        y: &DeviceSlice<Y>,
        dy: &DeviceSlice<Y>,
    ) -> Result<Buffer<X>> {
        self.check("y", y)?;
        let mut dx = Buffer::for_overwrite(self.elements)?;
        self.backward_into(y, dy, &mut dx).map(|()| dx)
    }

    /// Writes the input's gradient to `dx`.
    #[inline]
    pub fn backward_into<X: Precision<Y>, Y: Real>(
        &mut self,
        y: &DeviceSlice<Y>,
        dy: &DeviceSlice<Y>,
        dx: &mut DeviceSlice<X>,
    ) -> Result<()> {
        self.check("y", y).and(self.check("dy", dy)).and(self.check("dx", dx))?;
        self.run([Some(y), Some(dy)], dx, X::backward)
    }

    /// Replaces the output's gradient `dy` by the input's.
    pub fn backward_in_place<T: Precision<T>>(
        &mut self,
        y: &DeviceSlice<T>,
        dy: &mut DeviceSlice<T>,
    ) -> Result<()> {
        self.check("y", y).and(self.check("dy", dy))?;
        self.run([Some(y), None], dy, T::backward)
    }

    #[inline]
    fn check<T: Real>(&self, name: &str, operand: &DeviceSlice<T>) -> Result<()> {
        let (len, elements) = (operand.len(), self.elements);
        if len != elements {
            return Err(Error::invalid(format_args!(
                "softmax's `{name}` has {len} elements, but its shape has {elements}"
            )));
        }
        Ok(())
    }

    #[inline]
    fn run<I: Real, O: Real, const K: usize>(
        &mut self,
        inputs: [Option<&DeviceSlice<I>>; K],
        output: &mut DeviceSlice<O>,
        launch: fn(LineOperands<'_, I, O, K>, Form, bool) -> Result<()>,
    ) -> Result<()> {
        if self.elements == 0 {
            return Ok(());
        }
        let sizes = Sizes::of::<I, O>(K);
        // Lines of one element are held best side by side.
        let shape = match (self.shape.len, self.plan) {
            (1, None) => Shape { outer: 1, len: 1, inner: self.elements },
            _ => self.shape,
        };
        let choose = || {
            Plan::choose(shape, sizes, Alignment::of(&inputs, output), output.device().properties())
        };
        let plan = self.plan.unwrap_or_else(choose);
        let mut own = match plan.split && self.workspace.is_none() {
            true => Some(Buffer::for_overwrite(plan.workspace_bytes(shape, sizes))?),
            false => None,
        };
        let mut workspace = own.as_deref_mut().or(self.workspace.as_deref_mut());
        plan.passes().iter().try_for_each(|&pass| {
            let operands = LineOperands::new(
                inputs,
                output,
                shape,
                (plan.form, plan.tiling, pass),
                workspace.as_deref_mut(),
            )?;
            launch(operands, plan.form, self.log)
        })
    }
}

//! Runs a softmax between poisoned guards, and compares it with the reference.

use onstream::simt::Real;
use onstream::{Buffer, DeviceSlice, Result};
use onstream_examples::reference::{self, Exact};
use onstream_kernels::plan::Plan;
use onstream_kernels::{Precision, Softmax};

const GUARD: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub shape: [usize; 3],
    pub log: bool,
    /// How many elements past an aligned address x, y, dy and dx start.
    pub offsets: [usize; 4],
    pub plan: Option<Plan>,
}

impl Case {
    pub fn new(shape: [usize; 3]) -> Self {
        Self { shape, log: false, offsets: [0; 4], plan: None }
    }

    pub fn softmax(&self) -> Result<Softmax<'static>> {
        let softmax = Softmax::new(&self.shape, 1)?.log(self.log);
        Ok(match self.plan {
            Some(plan) => softmax.plan(plan),
            None => softmax,
        })
    }

    pub fn random<T: Exact>(&self, seed: u64, spread: f64) -> Vec<T> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..self.shape.iter().product())
            .map(|_| T::nearest((random.f64() - 0.5) * spread))
            .collect()
    }

    /// Forward and backward, on random data.
    pub fn check<X: Precision<Y> + Exact, Y: Exact>(&self) -> Result<()> {
        self.forward::<X, Y>(&self.random(1, 12.0))
            .and_then(|y| self.backward::<X, Y>(&y, &self.random(2, 2.0)).map(drop))
            .inspect_err(|_| eprintln!("in {self:?} {}", std::any::type_name::<(X, Y)>()))
    }

    pub fn forward<X: Precision<Y> + Exact, Y: Exact>(&self, x: &[X]) -> Result<Vec<Y>> {
        let (input, mut y) =
            (Guarded::new(x, self.offsets[0])?, Guarded::<Y>::poisoned(x.len(), self.offsets[1])?);
        self.softmax()?.forward_into(&input.view()?, &mut y.view_mut()?)?;
        let y = y.read()?;
        let error = reference::forward_error(x, &y, self.shape, self.log);
        assert!(
            error <= 1.0,
            "forward is off by {error} times the tolerance: {self:?} {}",
            std::any::type_name::<(X, Y)>()
        );
        Ok(y)
    }

    pub fn backward<X: Precision<Y> + Exact, Y: Exact>(&self, y: &[Y], dy: &[Y]) -> Result<Vec<X>> {
        let [output, gradient] =
            [Guarded::new(y, self.offsets[1])?, Guarded::new(dy, self.offsets[2])?];
        let mut dx = Guarded::<X>::poisoned(y.len(), self.offsets[3])?;
        self.softmax()?.backward_into(&output.view()?, &gradient.view()?, &mut dx.view_mut()?)?;
        let dx = dx.read()?;
        let error = reference::backward_error(y, dy, &dx, self.shape, self.log);
        assert!(
            error <= 1.0,
            "backward is off by {error} times the tolerance: {self:?} {}",
            std::any::type_name::<(X, Y)>()
        );
        Ok(dx)
    }
}

/// Elements with NaNs on each side, which spoil whatever reads them and show whatever writes them.
/// With `ONSTREAM_POOL=off` a sanitizer sees accesses beyond those.
struct Guarded<T> {
    buffer: Buffer<T>,
    inside: std::ops::Range<usize>,
}

impl<T: Exact> Guarded<T> {
    fn poisoned(len: usize, offset: usize) -> Result<Self> {
        let start = GUARD + offset;
        Ok(Self {
            buffer: Buffer::filled(T::nearest(f64::NAN), start + len + GUARD)?,
            inside: start..start + len,
        })
    }

    fn new(values: &[T], offset: usize) -> Result<Self> {
        let mut guarded = Self::poisoned(values.len(), offset)?;
        guarded.view_mut()?.upload(values).map(|()| guarded)
    }

    fn view(&self) -> Result<onstream::View<'_, T>> {
        self.buffer.slice(self.inside.clone())
    }

    fn view_mut(&mut self) -> Result<onstream::ViewMut<'_, T>> {
        self.buffer.slice_mut(self.inside.clone())
    }

    fn read(&self) -> Result<Vec<T>> {
        let mut all = self.buffer.to_vec()?;
        let inside = all.drain(self.inside.clone()).collect();
        assert!(all.iter().all(|guard| guard.exact().is_nan()), "a neighbour was written");
        Ok(inside)
    }
}

/// The bytes of some elements, to compare results bit for bit.
pub fn bits<T: Real>(values: &DeviceSlice<T>) -> Result<Vec<u8>> {
    values.cast()?.to_vec()
}

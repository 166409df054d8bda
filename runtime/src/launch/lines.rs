//! The host's side of `simt::lines`.

use onstream_simt::Real;
use onstream_simt::lines::{Form, Hold, Layout, Lines, Pass, RawLines, Shape, Sizes, Tiling};

use super::{Argument, Grid, HostForm, Launch};
use crate::order::{Access, Mode};
use crate::{DeviceSlice, Error, Result};

/// What the host passes for a kernel's [`Lines`]: the operands, and how threads are laid over them.
pub struct LineOperands<'a, I, O, const K: usize> {
    /// `None` stands for the output, which is then changed in place.
    inputs: [Option<&'a DeviceSlice<I>>; K],
    output: &'a mut DeviceSlice<O>,
    workspace: Option<Access<'a>>,
    workspace_address: usize,
    form: Form,
    layout: Layout,
}

impl<'a, I: Real, O: Real, const K: usize> LineOperands<'a, I, O, K> {
    /// Checks the operands against `shape`, and a way to hold and tile its lines against both.
    ///
    /// An input that is `None` is the output itself. The two passes of a split need the same
    /// `workspace`, of [`Layout::workspace_bytes`].
    #[inline]
    pub fn new(
        inputs: [Option<&'a DeviceSlice<I>>; K],
        output: &'a mut DeviceSlice<O>,
        shape: Shape,
        (form, tiling, pass): (Form, Tiling, Pass),
        workspace: Option<&'a mut DeviceSlice<u8>>,
    ) -> Result<Self> {
        let refuse = |why: &str| {
            Error::invalid(format_args!(
                "cannot hold lines of {shape:?} as {form:?} with {tiling:?}: {why}"
            ))
        };
        let sizes = Sizes::of::<I, O>(K);
        let layout = Layout::new(shape, sizes, form, tiling, pass).map_err(refuse)?;
        let lengths = inputs.iter().flatten().map(|input| input.len()).chain([output.len()]);
        if { lengths }.any(|len| Some(len) != shape.elements()) {
            return Err(refuse("an operand has another number of elements"));
        }
        if size_of::<I>() != size_of::<O>() && inputs.iter().any(Option::is_none) {
            return Err(refuse("only an input of the output's size can be the output"));
        }
        let lanes = form.lanes(sizes);
        match Self::misalignment(&inputs, output, lanes) {
            Some(0) => {}
            Some(_) if form.has_ends() => {}
            _ => return Err(refuse("the operands are not aligned for it")),
        }
        let workspace = workspace.map(|workspace| &*workspace).filter(|_| pass != Pass::Whole);
        let fits = |it: &DeviceSlice<u8>| {
            it.len() >= layout.workspace_bytes() && it.address().is_multiple_of(16)
        };
        if pass != Pass::Whole && !workspace.is_some_and(fits) {
            let bytes = layout.workspace_bytes();
            return Err(Error::invalid(format_args!(
                "the workspace must have {bytes} bytes, aligned to 16"
            )));
        }
        let workspace_address = workspace.map_or(0, DeviceSlice::address);
        let workspace = workspace.map(|workspace| workspace.access(Mode::Update));
        Ok(Self { inputs, output, workspace, workspace_address, form, layout })
    }

    /// By how many elements every operand starts past a vector of `lanes`, a power of two; `None`
    /// if they differ.
    #[inline]
    pub fn misalignment(
        inputs: &[Option<&DeviceSlice<I>>; K],
        output: &DeviceSlice<O>,
        lanes: usize,
    ) -> Option<usize> {
        let offset = (output.address() / size_of::<O>()) & (lanes - 1);
        inputs
            .iter()
            .flatten()
            .all(|input| (input.address() / size_of::<I>()) & (lanes - 1) == offset)
            .then_some(offset)
    }

    /// The grid to launch the kernel with.
    #[inline]
    pub fn grid(&self) -> Grid {
        Grid::blocks(self.layout.blocks()).block(self.layout.block()).cluster(self.layout.cluster())
    }
}

// SAFETY: declares every operand, the shared memory and the grid, for the form that `new` checked.
#[diagnostic::do_not_recommend]
unsafe impl<I: Real, O: Real, H: Hold, const K: usize> Argument<Lines<'static, I, O, H, K>>
    for LineOperands<'_, I, O, K>
{
    #[inline]
    fn pack<'a>(self, launch: &mut Launch<'a>) -> Result<RawLines<K>>
    where
        Self: 'a,
    {
        let grid = self.grid();
        if self.form != H::FORM || launch.required.replace(grid).is_some_and(|other| other != grid)
        {
            return Err(launch.refuse("its `LineOperands` were laid out for another hold or grid"));
        }
        let Self { inputs, output, workspace, workspace_address, layout, .. } = self;
        let (output, before): (&'a DeviceSlice<O>, _) = (output, launch.declared);
        inputs.iter().flatten().for_each(|input| launch.declare(input.access(Mode::Read)));
        launch.declare(output.access(Mode::Update));
        workspace.into_iter().for_each(|workspace| launch.declare(workspace));
        launch.awaited = launch.declared - before;
        launch.reserve_shared(layout.shared_bytes());
        let releases = layout.blocks().saturating_mul(layout.block())
            <= Layout::BRIEF_THREADS * output.device().properties().multiprocessors;
        let inputs =
            inputs.map(|input| input.map_or(output.address(), DeviceSlice::address) as *const u8);
        Ok(RawLines {
            inputs,
            output: output.address() as _,
            workspace: workspace_address as _,
            layout,
            releases: releases.into(),
        })
    }
}

impl<I: Real, O: Real, H: Hold, const K: usize> HostForm for Lines<'static, I, O, H, K> {
    type Host<'a> = LineOperands<'a, I, O, K>;
}

//! Chooses how to hold and tile a tensor's lines, by rule, from its shape and the device.
//!
//! The thresholds come from `benches`' `tune`, which times every plan for a shape.

mod columns;
mod emulated;
mod problem;
mod rows;
mod slabs;

use onstream::simt::Real;
use onstream::simt::lines::{Form, Layout, Pass, Shape, Sizes, Tiling};
use onstream::{DeviceSlice, LineOperands, Properties};

use self::problem::Problem;

/// A strategy for a kernel that takes `simt::lines::Lines`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How a thread holds its share of a line.
    pub form: Form,
    /// How threads are laid over the lines.
    pub tiling: Tiling,
    /// Whether it takes two launches, which exchange summaries through a workspace.
    pub split: bool,
}

/// How the operands lie on vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// All start on one.
    Aligned,
    /// All start the same number of elements past one.
    Shifted,
    /// They differ.
    Mixed,
}

impl Alignment {
    /// That of these operands, where an input of `None` is the output.
    #[inline]
    pub fn of<I: Real, O: Real, const K: usize>(
        inputs: &[Option<&DeviceSlice<I>>; K],
        output: &DeviceSlice<O>,
    ) -> Self {
        match LineOperands::misalignment(inputs, output, 16 / size_of::<I>().max(size_of::<O>())) {
            Some(0) => Self::Aligned,
            Some(_) => Self::Shifted,
            None => Self::Mixed,
        }
    }
}

impl Plan {
    /// The fastest strategy for a shape that is not empty.
    #[inline]
    pub fn choose(shape: Shape, sizes: Sizes, alignment: Alignment, device: &Properties) -> Self {
        let problem = Problem { shape, sizes, alignment, device };
        if device.emulated
            && let Some(plan) = emulated::choose(&problem)
        {
            return plan;
        }
        if shape.inner == 1 { rows::choose(&problem) } else { columns::choose(&problem) }
    }

    /// The launches to make, in order.
    #[inline]
    pub fn passes(&self) -> &'static [Pass] {
        if self.split { &[Pass::Summarise, Pass::Finish] } else { &[Pass::Whole] }
    }

    /// The workspace that the plan needs for a shape that it fits.
    pub fn workspace_bytes(&self, shape: Shape, sizes: Sizes) -> usize {
        Layout::new(shape, sizes, self.form, self.tiling, self.passes()[0])
            .map_or(0, |layout| layout.workspace_bytes())
    }

    /// The most workspace that [`Plan::choose`] asks for a shape, for any operands.
    pub fn most_workspace(shape: Shape, device: &Properties) -> usize {
        problem::most_workspace(shape, device)
    }
}

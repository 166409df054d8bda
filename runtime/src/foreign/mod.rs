//! Living in another library's program: adopting its stream, borrowing its memory, lending it ours.

mod adopt;
mod borrowed;
#[cfg(feature = "cudarc")]
mod cudarc_types;
mod loan;

pub use adopt::{Adopted, Adoption, Foreign, OnPanic};
pub use borrowed::{check_overlap, other_lender, submit_beside};
#[cfg(feature = "cudarc")]
pub use cudarc_types::{CudarcMemory, CudarcScope};
pub use loan::{Lent, Loan, check_not_lending};

//! Operations on borrowed memory, of which the borrow checker and the histories know nothing.

use std::sync::Arc;

use onstream_simt::__private::Ticket;

use crate::backend::RawStream;
use crate::memory::Place;
use crate::order::{Mode, Operation, StreamState};
use crate::{Error, ErrorKind, Result};

/// Refuses an operation that writes what it also reaches through another argument.
#[inline]
pub fn check_overlap(Operation { name, accesses, .. }: &Operation<'_, '_>) -> Result<()> {
    for (index, a) in accesses.iter().enumerate() {
        if accesses[..index]
            .iter()
            .any(|b| (a.mode != Mode::Read || b.mode != Mode::Read) && a.region.overlaps(&b.region))
        {
            return Err(Error::invalid(format_args!(
                "an output of `{name}` overlaps another of its arguments"
            )));
        }
    }
    Ok(())
}

/// The adopted stream that the operation's memory was borrowed under, unless that is `stream`.
#[inline]
pub fn other_lender(
    stream: &StreamState,
    operation: &Operation<'_, '_>,
) -> Result<Option<Arc<StreamState>>> {
    let mut others =
        operation.accesses.iter().filter_map(|access| match &access.allocation.place {
            Place::Borrowed(lender) if !std::ptr::eq(lender.as_ptr(), stream) => Some(lender),
            _ => None,
        });
    let Some(lender) = others.next() else { return Ok(None) };
    if others.any(|other| !other.ptr_eq(lender)) {
        let name = operation.name;
        return Err(Error::invalid(format_args!(
            "`{name}` uses memory that was borrowed under two other streams"
        )));
    }
    Ok(lender.upgrade())
}

type Issue<'a> = Box<dyn FnOnce(RawStream, Ticket) -> Result<()> + 'a>;

/// Runs an operation on `side` between two points of `lender`, so that the memory's owner, which
/// knows only that stream, sees it as its own.
#[cold]
pub fn submit_beside(
    lender: &StreamState,
    side: &StreamState,
    operation: Operation<'_, '_>,
    issue: Issue<'_>,
) -> Result<()> {
    let name = operation.name;
    if lender.in_foreign_capture() {
        let message = format!(
            "`{name}` uses borrowed memory on a side stream, while its own stream is being captured"
        );
        return Err(Error::new(ErrorKind::Capture, message));
    }
    let before = lender.end(name)?;
    // The owner cannot be told of a fault, so a panic does what it would do on the owner's stream.
    let theirs = before.lineage.run.ticket(before.sequence + 1);
    let issue = |raw, ours| issue(raw, if before.lineage.run.slot.traps { theirs } else { ours });
    let issued = side.enqueue(Operation { after: Some(&before), marked: true, ..operation }, issue);
    let after = side.position();
    issued.and(
        lender
            .enqueue(Operation { after: Some(&after), ..Operation::new(name, &mut []) }, |_, _| {
                Ok(())
            }),
    )
}

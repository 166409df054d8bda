//! Which threads of a cluster wait for which: the state behind barriers and shuffles.
//!
//! As on a GPU, a meeting does not wait for threads that have ended.

use std::collections::VecDeque;
use std::panic::Location;

use onstream_simt::__private::Meeting;

use super::panics::Failure;

type Place = (Meeting, &'static Location<'static>);

/// A warp, a block or the cluster.
struct Group {
    size: u32,
    live: u32,
    waiting: Vec<u32>,
    /// Where the first of them waits.
    place: Option<Place>,
    held: u64,
    /// When it last met at a barrier, on the checker's clock.
    synchronised: u64,
}

pub struct Meetings {
    /// All the warps, then the blocks, then the cluster.
    groups: Vec<Group>,
    /// For each thread, its three groups.
    groups_of: Vec<[u32; 3]>,
    /// For each warp, the words of two exchanges: a lane may start one before all have read the last.
    words: Vec<[[u64; 32]; 2]>,
    pub ready: VecDeque<u32>,
    /// Counts barriers, and goes on from one cluster to the next.
    pub clock: u64,
    checking: bool,
}

fn describe((meeting, _): Place) -> &'static str {
    match meeting {
        Meeting::Exchange => "shuffle or vote",
        Meeting::Warp => "warp barrier",
        Meeting::Block => "block barrier",
        Meeting::Cluster => "cluster barrier",
    }
}

fn only_some(place: Place, others: &str) -> Failure {
    Failure::at(
        place.1,
        format!("only some threads reach this {}; the others {others}", describe(place)),
    )
}

impl Meetings {
    pub fn new(block_threads: u32, blocks: u32, checking: bool) -> Self {
        let warps = block_threads.div_ceil(32);
        let warp_sizes = (0..warps * blocks).map(|warp| 32.min(block_threads - warp % warps * 32));
        let sizes =
            warp_sizes.chain((0..blocks).map(|_| block_threads)).chain([block_threads * blocks]);
        let group = |size| Group {
            size,
            live: size,
            waiting: Vec::new(),
            place: None,
            held: 0,
            synchronised: 0,
        };
        let groups_of = |thread: u32| {
            let (block, rank) = (thread / block_threads, thread % block_threads);
            [block * warps + rank / 32, blocks * warps + block, blocks * warps + blocks]
        };
        Self {
            groups: sizes.map(group).collect(),
            groups_of: (0..block_threads * blocks).map(groups_of).collect(),
            words: vec![[[0; 32]; 2]; (warps * blocks) as usize],
            ready: VecDeque::new(),
            clock: 0,
            checking,
        }
    }

    pub fn start_cluster(&mut self) {
        self.clock += 1;
        self.groups.iter_mut().for_each(|group| group.live = group.size);
    }

    /// The words of the exchange that the thread's warp is about to hold.
    #[inline]
    pub fn words(&mut self, thread: u32) -> *mut [u64; 32] {
        let warp = self.groups_of[thread as usize][0] as usize;
        &raw mut self.words[warp][self.groups[warp].held as usize % 2]
    }

    /// Returns whether the thread must wait.
    #[inline]
    pub fn arrive(&mut self, thread: u32, place: Place) -> Result<bool, Failure> {
        let level = match place.0 {
            Meeting::Exchange | Meeting::Warp => 0,
            Meeting::Block => 1,
            Meeting::Cluster => 2,
        };
        let index = self.groups_of[thread as usize][level] as usize;
        let group = &mut self.groups[index];
        let first = *group.place.get_or_insert(place);
        if self.checking && group.live < group.size {
            return Err(only_some(place, "have returned"));
        }
        if self.checking && first != place {
            return Err(only_some(
                place,
                &format!("wait at the {} at {}", describe(first), first.1),
            ));
        }
        let waits = group.waiting.len() as u32 + 1 < group.live;
        if waits {
            group.waiting.push(thread)
        } else {
            self.release(index)
        }
        Ok(waits)
    }

    #[inline]
    fn release(&mut self, index: usize) {
        let group = &mut self.groups[index];
        if group.place.take().is_some_and(|(meeting, _)| meeting != Meeting::Exchange) {
            self.clock += 1;
            group.synchronised = self.clock;
        }
        group.held += 1;
        self.ready.extend(group.waiting.drain(..));
    }

    #[inline]
    pub fn depart(&mut self, thread: u32) -> Result<(), Failure> {
        for index in self.groups_of[thread as usize] {
            let group = &mut self.groups[index as usize];
            group.live -= 1;
            match group.place {
                Some(place) if self.checking => return Err(only_some(place, "have returned")),
                Some(_) if group.waiting.len() as u32 == group.live => self.release(index as usize),
                _ => {}
            }
        }
        Ok(())
    }

    /// A thread that still waits when none can run, and why.
    pub fn deadlock(&self) -> Option<(u32, Failure)> {
        let mut stuck =
            self.groups.iter().filter_map(|group| Some((*group.waiting.first()?, group.place?)));
        let (thread, place) = stuck.next()?;
        let others = match stuck.find(|(_, other)| *other != place) {
            Some((_, other)) => format!("wait at the {} at {}", describe(other), other.1),
            None => "wait elsewhere".into(),
        };
        Some((thread, only_some(place, &others)))
    }

    /// Whether a barrier has ordered what `earlier` did at `time` before what `thread` does now.
    #[inline]
    pub fn ordered(&self, earlier: u32, time: u64, thread: u32) -> bool {
        let common =
            self.groups_of[earlier as usize].into_iter().zip(self.groups_of[thread as usize]);
        earlier == thread || { common }
            .any(|(a, b)| a == b && self.groups[a as usize].synchronised > time)
    }

    pub fn same_warp(&self, a: u32, b: u32) -> bool {
        self.groups_of[a as usize][0] == self.groups_of[b as usize][0]
    }
}

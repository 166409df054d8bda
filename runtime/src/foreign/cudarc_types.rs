//! The safe form of adopting and borrowing, for cudarc's streams and slices.

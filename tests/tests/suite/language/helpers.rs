//! A module without kernels, which the manifest names as device code.

pub trait Area {
    fn area(&self) -> u32;
}

pub enum Figure {
    Square(u32),
    Oblong { width: u32, height: u32 },
}

impl Area for Figure {
    fn area(&self) -> u32 {
        match *self {
            Self::Square(side) => side * side,
            Self::Oblong { width, height } => width * height,
        }
    }
}

impl Area for u32 {
    fn area(&self) -> u32 {
        *self
    }
}

/// Recursive, so that it stays a function in the PTX.
pub fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

//! Softmax of a safetensors file; or, without one, a checked and timed run on generated data.

mod demo;
mod file;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use onstream::Device;

/// Softmax, forward and backward. Without a file it runs on generated data, and checks and times that.
#[derive(Parser)]
struct Arguments {
    /// A safetensors file with a tensor `x`, and for the backward pass `dy`
    input: Option<PathBuf>,
    /// Where to write `y` and `dx` [default: INPUT with the ending .softmax.safetensors]
    #[arg(long, requires = "input")]
    output: Option<PathBuf>,
    /// The axis; a negative one counts from the end
    #[arg(long, default_value_t = -1, allow_negative_numbers = true, requires = "input")]
    dim: isize,
    /// Compute log-softmax
    #[arg(long)]
    log: bool,
    /// `cpu` or `cuda` [default: a GPU if there is one]
    #[arg(long)]
    device: Option<String>,
}

fn run(Arguments { input, output, dim, log, device }: Arguments) -> anyhow::Result<()> {
    let device = device.map_or_else(Device::auto, |name| name.parse())?;
    match input {
        None => demo::run(device, log),
        Some(input) => {
            let output = output.unwrap_or_else(|| input.with_extension("softmax.safetensors"));
            device.stream()?.run(|| file::run(&input, &output, dim, log))
        }
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("softmax: {error:#}");
            ExitCode::FAILURE
        }
    }
}

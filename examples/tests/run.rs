//! Runs the examples, which check their own results, and the `softmax` command on files.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use onstream::{bf16, f16};
use onstream_examples::reference::{self, Exact};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// `cargo test` builds the examples beside the folder of the tests.
fn example(name: &str, arguments: &[&str], folder: &Path) -> Output {
    // A GPU's driver is very slow to make many contexts at once, or one with many queues.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let binary = env::current_exe().unwrap().with_file_name("../examples").join(name);
    Command::new(&binary)
        .args(arguments)
        .current_dir(folder)
        .env_remove("CUDA_DEVICE_MAX_CONNECTIONS")
        .output()
        .unwrap_or_else(|why| panic!("{binary:?}: {why}"))
}

fn succeeds(name: &str, arguments: &[&str], folder: &Path) {
    let output = example(name, arguments, folder);
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
}

macro_rules! examples {
    ($($(#[$attribute:meta])* $name:ident,)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            succeeds(stringify!($name), &[], Path::new("."));
        }
    )*};
}
examples! {
    softmax, saxpy, sum, transpose, histogram, rms_norm, kv_cache, matmul, layer_norm, prefetch,
    #[ignore = "needs a GPU and cuBLAS"] attention,
    #[ignore = "needs a GPU and NCCL"] all_reduce,
}

fn write(path: &Path, tensors: &[(&str, Dtype, &[usize], &[u8])]) {
    let view = |&(name, dtype, shape, data): &(&str, _, &[usize], _)| {
        (name.to_owned(), TensorView::new(dtype, shape.into(), data).unwrap())
    };
    fs::write(path, safetensors::serialize(tensors.iter().map(view), None).unwrap()).unwrap();
}

fn round_trip<T: Exact, const N: usize>(
    dtype: Dtype,
    to_bytes: fn(T) -> [u8; N],
    from_bytes: fn([u8; N]) -> T,
) {
    let (folder, shape) = (tempfile::tempdir().unwrap(), [4, 5, 6]);
    let [x, dy] = [1, 2].map(|seed| onstream_examples::random::<T>(seed, 120, 3.0));
    let [x_bytes, dy_bytes] =
        [&x, &dy].map(|values| values.iter().flat_map(|&it| to_bytes(it)).collect::<Vec<_>>());
    write(
        &folder.path().join("my input.safetensors"),
        &[("x", dtype, &shape, &x_bytes), ("dy", dtype, &shape, &dy_bytes)],
    );

    for (options, output, lines) in [
        (&["--output", "out", "--dim", "-2", "--log"][..], "out", shape),
        (&[], "my input.softmax.safetensors", [20, 6, 1]),
    ] {
        succeeds("softmax", &[&["my input.safetensors"], options].concat(), folder.path());
        let bytes = fs::read(folder.path().join(output)).unwrap();
        let [y, dx] = ["y", "dx"].map(|name| {
            let tensor = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
            assert_eq!((tensor.dtype(), tensor.shape()), (dtype, &shape[..]));
            tensor.data().as_chunks().0.iter().map(|&bytes| from_bytes(bytes)).collect::<Vec<T>>()
        });
        let log = options.contains(&"--log");
        assert!(
            reference::forward_error(&x, &y, lines, log) <= 1.0
                && reference::backward_error(&y, &dy, &dx, lines, log) <= 1.0
        );
    }
}

#[test]
fn softmax_of_a_file_in_each_dtype() {
    round_trip(Dtype::F16, f16::to_le_bytes, f16::from_le_bytes);
    round_trip(Dtype::BF16, bf16::to_le_bytes, bf16::from_le_bytes);
    round_trip(Dtype::F32, f32::to_le_bytes, f32::from_le_bytes);
    round_trip(Dtype::F64, f64::to_le_bytes, f64::from_le_bytes);
}

#[test]
fn a_bad_file_gets_one_line_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let x = ("x", Dtype::F32, &[2, 2][..], &[0; 16][..]);
    write(&at("good"), &[x]);
    write(&at("empty"), &[("x", Dtype::F32, &[3, 0], &[])]);
    write(&at("unnamed"), &[("z", Dtype::F32, &[4], &[0; 16])]);
    write(&at("integers"), &[("x", Dtype::I32, &[4], &[0; 16])]);
    write(&at("other shape"), &[x, ("dy", Dtype::F32, &[4], &[0; 16])]);
    write(&at("other dtype"), &[x, ("dy", Dtype::F16, &[2, 2], &[0; 8])]);
    fs::write(at("cut"), &fs::read(at("good")).unwrap()[..70]).unwrap();
    succeeds("softmax", &["empty", "--output", "out"], folder.path());
    let contents = || {
        fs::read_dir(folder.path())
            .unwrap()
            .map(|it| fs::read(it.unwrap().path()).unwrap())
            .collect::<Vec<_>>()
    };
    let before = contents();

    for (input, output, option, cause) in [
        ("missing", "out", "--log", "cannot read \"missing\""),
        ("cut", "out", "--log", "not a safetensors file"),
        ("unnamed", "out", "--log", "no tensor `x`"),
        ("integers", "out", "--log", "dtype I32"),
        ("other shape", "out", "--log", "shape [4]"),
        ("other dtype", "out", "--log", "dtype F16"),
        ("good", "out", "--dim=2", "axis 2"),
        ("good", "out", "--device=tpu", "\"tpu\" is no device"),
        ("good", "nowhere/out", "--log", "cannot write"),
        ("good", "./good", "--log", "would replace the input"),
    ] {
        let output = example("softmax", &[input, "--output", output, option], folder.path());
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1)
                && complaint.lines().count() == 1
                && complaint.contains(cause),
            "{complaint}"
        );
        assert_eq!(contents(), before);
    }
}

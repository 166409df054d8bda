//! Softmax as users call it, on the shapes and values that have broken others.

use onstream::{Buffer, ErrorKind::InvalidArgument, Graph, Result, bf16, f16};
use onstream_examples::reference::Exact;
use onstream_kernels::{Softmax, log_softmax, softmax};
use onstream_tests::{assert_error, setup, setup_unchecked};

use super::oracle::{Case, bits};

#[test]
fn m1_every_width_up_to_4100() -> Result<()> {
    let _fixture = setup_unchecked()?;
    for width in 1..=4100 {
        let case = Case { log: width % 3 == 0, ..Case::new([3, width, 1]) };
        case.check::<f32, f32>().and(case.check::<bf16, bf16>())?;
    }
    Ok(())
}

fn in_every_precision(shape: [usize; 3]) -> Result<()> {
    for log in [false, true] {
        let case = Case { log, ..Case::new(shape) };
        case.check::<f32, f32>().and(case.check::<f64, f64>())?;
        case.check::<f16, f16>().and(case.check::<bf16, bf16>())?;
        case.check::<f16, f32>().and(case.check::<bf16, f32>())?;
    }
    Ok(())
}

#[test]
fn every_precision_on_every_kind_of_shape() -> Result<()> {
    let _fixture = setup()?;
    let rows = [
        [9, 1, 1],
        [300, 8, 1],
        [77, 10, 1],
        [5, 197, 1],
        [3, 2048, 1],
        [2, 5003, 1],
        [1, 70_000, 1],
    ];
    let inner = [[3, 21, 256], [2, 700, 4], [1, 300, 33], [40, 5, 3], [1, 9000, 8], [3, 5003, 7]];
    rows.into_iter().chain(inner).try_for_each(in_every_precision)
}

/// That is an H100's plan for this shape, which stands apart since synccheck cannot run it.
#[test]
fn nine_clusters_of_sixteen() -> Result<()> {
    let _fixture = setup()?;
    in_every_precision([1, 2100, 132])
}

#[test]
fn m3_no_grid_limit_is_met() -> Result<()> {
    let _fixture = setup_unchecked()?;
    [[65_536, 8, 1], [2, 3, 68_921], [70_000, 1, 1], [70_000, 2, 2]]
        .into_iter()
        .try_for_each(|shape| Case::new(shape).check::<f32, f32>())
}

#[test]
fn m4_operands_at_any_offset() -> Result<()> {
    let _fixture = setup()?;
    for offset in 0..8 {
        for offsets in [
            [offset; 4],
            [offset, 0, 0, 0],
            [0, offset, 0, 0],
            [0, 0, offset, 0],
            [0, 0, 0, offset],
        ] {
            for shape in [[3, 1999, 1], [5, 64, 1], [2, 9, 16], [2, 2101, 3]] {
                let case = Case { offsets, ..Case::new(shape) };
                case.check::<f32, f32>()
                    .and(case.check::<f16, f16>())
                    .and(case.check::<bf16, f32>())?;
            }
        }
    }
    Ok(())
}

#[test]
fn m5_a_long_row_of_minus_infinity_with_two_zeros() -> Result<()> {
    let _fixture = setup_unchecked()?;
    for len in [1000, 50_257, 300_000] {
        let (mut x, mut expected) = (vec![f32::NEG_INFINITY; len], vec![0.0; len]);
        (x[3], x[len - 2], expected[3], expected[len - 2]) = (0.0, 0.0, 0.5, 0.5);
        assert!(Case::new([1, len, 1]).forward::<f32, f32>(&x)? == expected);
    }
    Ok(())
}

#[test]
fn m6_rows_without_a_softmax_are_nan_and_spoil_no_other() -> Result<()> {
    let _fixture = setup()?;
    for (len, log) in
        [1, 7, 64, 1023, 20_000].into_iter().flat_map(|len| [(len, false), (len, true)])
    {
        let case = Case { log, ..Case::new([5, len, 1]) };
        let mut x = case.random::<f32>(3, 8.0);
        x[len..2 * len].fill(f32::NEG_INFINITY);
        (x[3 * len - 1], x[3 * len + len / 2]) = (f32::INFINITY, f32::NAN);
        let halves: Vec<_> = x.iter().map(|&x| bf16::from_f32(x)).collect();
        case.forward::<bf16, bf16>(&halves)?;
        let y = case.forward::<f32, f32>(&x)?;
        assert!(
            y.iter().enumerate().all(|(index, y)| y.is_nan() == (1..4).contains(&(index / len)))
        );
    }
    Ok(())
}

#[test]
fn m7_large_magnitudes_lose_nothing() -> Result<()> {
    let _fixture = setup()?;
    let y = log_softmax(&Buffer::from_slice(&[0.0 - 1e7, 1.0 - 1e7, 2.0 - 1e7_f32])?, &[3], 0)?
        .to_vec()?;
    assert!(
        y.iter()
            .zip([-2.40761, -1.40761, -0.40761])
            .all(|(y, expected)| (y - expected).abs() < 1e-5),
        "{y:?}"
    );
    let extremes = [f32::MIN, f32::MIN, f32::MAX, f32::MIN];
    assert_eq!(
        softmax(&Buffer::from_slice(&extremes)?, &[2, 2], 1)?.to_vec()?,
        [0.5, 0.5, 1.0, 0.0]
    );
    Ok(())
}

#[test]
fn m8_sums_of_halves_are_kept_wide() -> Result<()> {
    let _fixture = setup()?;
    assert_eq!(
        softmax(&Buffer::<f16>::zeros(4096)?, &[4096], -1)?.to_vec()?,
        [f16::nearest(1.0 / 4096.0); 4096]
    );
    Ok(())
}

#[test]
fn m9_half_to_single_on_an_inner_axis() -> Result<()> {
    let _fixture = setup()?;
    Case::new([2, 3, 5]).check::<f16, f32>()
}

#[test]
fn m10_empty_shapes_give_empty_results() -> Result<()> {
    let _fixture = setup()?;
    let empty = Buffer::<f32>::zeros(0)?;
    for shape in [&[0, 3][..], &[3, 0], &[2, 0, 5], &[usize::MAX, 2, 0]] {
        for axis in 0..shape.len() as isize {
            assert!(softmax(&empty, shape, axis)?.is_empty());
        }
    }
    // Without a stream, a launch would be an error.
    let mut y = Buffer::<f32>::zeros(0)?;
    std::thread::spawn(move || Softmax::new(&[3, 0], 1)?.forward_into(&empty, &mut y))
        .join()
        .unwrap()?;
    assert_eq!(softmax(&Buffer::from_slice(&[3.0_f32])?, &[], -1)?.to_vec()?, [1.0]);
    Ok(())
}

#[test]
fn m12_every_run_gives_the_same_bits() -> Result<()> {
    let fixture = setup_unchecked()?;
    let long_runs = if fixture.device.is_gpu() { 1000 } else { 10 };
    for (shape, runs) in
        [([2, 4000, 1], 1000), ([1, 200_000, 1], long_runs), ([1, 3_000_000, 1], long_runs / 5)]
    {
        let x = Buffer::from_slice(&Case::new(shape).random::<f32>(4, 10.0))?;
        let first = bits(&softmax(&x, &shape, 1)?)?;
        for _ in 0..runs {
            assert!(bits(&softmax(&x, &shape, 1)?)? == first);
        }
    }
    Ok(())
}

#[test]
fn in_place_in_a_graph_and_with_a_given_workspace() -> Result<()> {
    let fixture = setup_unchecked()?;
    for shape in [
        [50, 10, 1],
        [4, 1024, 1],
        [3, 4097, 1],
        [2, 150_000, 1],
        [1, 2_500_000, 1],
        [2, 600, 12],
        [2, 90_001, 7],
    ] {
        let case = Case::new(shape);
        let (mut x, mut dy) = (
            Buffer::from_slice(&case.random::<f32>(5, 9.0))?,
            Buffer::from_slice(&case.random(6, 2.0))?,
        );
        let y: Buffer<f32> = case.softmax()?.forward(&x)?;
        let dx: Buffer<f32> = case.softmax()?.backward(&y, &dy)?;

        let mut workspace = Buffer::filled(0xff, case.softmax()?.workspace_bytes(fixture.device))?;
        let before = fixture.device.memory_stats();
        let (graph, ()) = Graph::capture(|| {
            let mut softmax = Softmax::new(&shape, 1)?.workspace(&mut workspace);
            softmax.forward_in_place(&mut x).and_then(|()| softmax.backward_in_place(&x, &mut dy))
        })?;
        assert_eq!(fixture.device.memory_stats(), before);
        graph.replay()?;
        assert!(bits(&x)? == bits(&y)? && bits(&dy)? == bits(&dx)?, "{shape:?}");
    }
    Ok(())
}

#[test]
fn a_shape_that_does_not_fit_is_an_error_before_any_launch() -> Result<()> {
    let _fixture = setup()?;
    let (x, mut y) = (Buffer::<f32>::zeros(6)?, Buffer::filled(7.0_f32, 5)?);
    assert_error(softmax(&x, &[2, 4], 1), InvalidArgument, &["`x` has 6 elements", "shape has 8"]);
    assert_error(softmax(&x, &[2, 3], 2), InvalidArgument, &["axis 2", "-2..=1"]);
    assert_error(softmax(&x, &[2, 3], -3), InvalidArgument, &["axis -3"]);
    assert_error(softmax(&x, &[usize::MAX / 2, 3], 0), InvalidArgument, &["more elements"]);
    assert_error(
        Softmax::new(&[2, 3], 1)?.forward_into(&x, &mut y),
        InvalidArgument,
        &["`y` has 5"],
    );
    assert_eq!(y.to_vec()?, [7.0; 5]);
    Ok(())
}

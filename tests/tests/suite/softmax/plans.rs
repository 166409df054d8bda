//! Every way to hold a line, whether or not this device's rule would choose it.

use onstream::simt::lines::{Access, Layout, Shape, Sizes, Tiling};
use onstream::{Properties, Result, bf16};
use onstream_kernels::FORMS;
use onstream_kernels::plan::{Alignment, Plan};
use onstream_tests::{setup, setup_unchecked};

use super::oracle::Case;

/// Devices that the rule must serve: an H100, a T4, and a large CPU.
fn devices(own: &Properties) -> [Properties; 3] {
    [(132, 16, 227), (40, 1, 64), (20, 1, 99)].map(|(multiprocessors, max_cluster, shared)| {
        let mut device = own.clone();
        (device.multiprocessors, device.max_cluster) =
            (multiprocessors, max_cluster.min(own.max_cluster));
        device.shared_per_block = (shared * 1024 - 128).min(own.shared_per_block);
        device.emulated = multiprocessors == 20;
        device
    })
}

#[test]
fn random_tilings_of_every_hold() -> Result<()> {
    let fixture = setup()?;
    let mut random = fastrand::Rng::with_seed(9);
    for &form in FORMS {
        let mut found = 0;
        while found < 12 {
            let inner = if form.is_along() {
                1
            } else if form.access == Access::Apart {
                random.usize(1..300)
            } else if form.access == Access::Folded {
                1 + (random.usize(..160) >> random.u32(..6))
            } else {
                random.usize(1..20) * if form.access == Access::Across { 4 } else { 1 }
            };
            let shape = Shape {
                outer: random.usize(1..6),
                len: 1 + (random.usize(..6000) >> random.u32(..12)),
                inner,
            };
            let (block, across, split) =
                (32 * random.usize(1..6), 1 << random.u32(..6), random.u32(..4) == 0);
            let along = match form.access {
                Access::Folded => inner * random.usize(1..=block.div_ceil(inner)),
                _ if random.bool() => block / across,
                _ => 1 << random.u32(..6),
            };
            let most_parts =
                if split { 40 } else { fixture.device.properties().max_cluster.min(6) };
            let parts = if random.bool() { 1 } else { random.usize(1..=most_parts) };
            let plan = Plan {
                form,
                tiling: Tiling { block, across, along, parts, keep: random.usize(..40_000) },
                split,
            };
            let fits =
                |sizes| Layout::new(shape, sizes, form, plan.tiling, plan.passes()[0]).is_ok();
            if [1, 2].into_iter().all(|inputs| {
                fits(Sizes::of::<f32, f32>(inputs)) && fits(Sizes::of::<bf16, bf16>(inputs))
            }) {
                let offsets = match form.access {
                    Access::Along | Access::Across => [0; 4],
                    Access::Ragged | Access::Folded => [random.usize(..8); 4],
                    Access::Single | Access::Apart | Access::Staged => {
                        [(); 4].map(|()| random.usize(..8))
                    }
                };
                let case = Case {
                    shape: [shape.outer, shape.len, inner],
                    log: random.bool(),
                    offsets,
                    plan: Some(plan),
                };
                case.check::<f32, f32>().and(case.check::<bf16, bf16>())?;
                found += 1;
            }
        }
    }
    Ok(())
}

#[test]
fn the_rule_gives_a_valid_plan_for_any_shape() -> Result<()> {
    let fixture = setup()?;
    let (mut random, devices) =
        (fastrand::Rng::with_seed(10), devices(fixture.device.properties()));
    let sizes = [
        Sizes::of::<f32, f32>,
        Sizes::of::<f64, f64>,
        Sizes::of::<bf16, bf16>,
        Sizes::of::<bf16, f32>,
        Sizes::of::<f32, bf16>,
    ];
    for _ in 0..200_000 {
        let [outer, len, inner] = [(); 3]
            .map(|()| (1 + (random.usize(..1 << 34) >> random.u32(..36))) << random.u32(..4));
        let shape = Shape { outer, len, inner: if random.bool() { 1 } else { inner } };
        if shape.elements().is_none_or(|elements| elements > 1 << 36) {
            continue;
        }
        let (sizes, device) =
            (sizes[random.usize(..5)](random.usize(1..=2)), &devices[random.usize(..3)]);
        let alignment =
            [Alignment::Aligned, Alignment::Shifted, Alignment::Mixed][random.usize(..3)];
        let plan = Plan::choose(shape, sizes, alignment, device);
        let about = || format!("{plan:?} for {shape:?} {sizes:?} {alignment:?} on {device:?}");
        let layout = Layout::new(shape, sizes, plan.form, plan.tiling, plan.passes()[0]);
        let layout = layout.unwrap_or_else(|why| panic!("{why}: {}", about()));
        assert!(
            FORMS.contains(&plan.form) && layout.block() <= 512 && layout.blocks() < 1 << 31,
            "{}",
            about()
        );
        assert!(
            layout.shared_bytes() <= device.shared_per_block
                && layout.cluster() <= device.max_cluster,
            "{}",
            about()
        );
        assert!(layout.workspace_bytes() <= Plan::most_workspace(shape, device), "{}", about());
        match plan.form.access {
            Access::Along | Access::Across => {
                assert_eq!(alignment, Alignment::Aligned, "{}", about())
            }
            Access::Ragged | Access::Folded => {
                assert_ne!(alignment, Alignment::Mixed, "{}", about())
            }
            Access::Single | Access::Apart | Access::Staged => {}
        }
    }
    Ok(())
}

#[test]
fn m1_each_side_of_every_change_of_strategy() -> Result<()> {
    let fixture = setup_unchecked()?;
    for (device, inner) in devices(fixture.device.properties())
        .iter()
        .take(2)
        .flat_map(|it| [(it, 1), (it, 4), (it, 3)])
    {
        // Planned for many slabs and for two, and run on two.
        for (outer, step) in [(4096, 8), (4096, 1), (2, 8)] {
            let plan = |len| {
                Plan::choose(
                    Shape { outer, len, inner },
                    Sizes::of::<f32, f32>(1),
                    Alignment::Aligned,
                    device,
                )
            };
            let kind = |plan: Plan| {
                (
                    plan.form,
                    plan.split,
                    plan.tiling.parts > 1,
                    plan.tiling.across * plan.tiling.along > 32,
                )
            };
            let lens: Vec<_> = (0..)
                .map(|index| step + index * 8)
                .take_while(|len| len * inner < 1_200_000)
                .collect();
            for pair in lens.windows(2).filter(|pair| kind(plan(pair[0])) != kind(plan(pair[1]))) {
                for &len in pair {
                    let case = Case { plan: Some(plan(len)), ..Case::new([2, len, inner]) };
                    case.forward::<f32, f32>(&case.random(11, 12.0))?;
                    Case { plan: None, ..case }.check::<f32, f32>()?;
                }
            }
        }
    }
    Ok(())
}

#[test]
fn m11_an_odd_width_is_loaded_as_vectors_too() -> Result<()> {
    let fixture = setup()?;
    for len in [702, 704] {
        let shape = Shape { outer: 100_000, len, inner: 1 };
        let plan = Plan::choose(
            shape,
            Sizes::of::<bf16, bf16>(1),
            Alignment::Aligned,
            &devices(fixture.device.properties())[0],
        );
        assert!(plan.form.is_along() && !plan.form.long, "{plan:?}");
    }
    Ok(())
}

//! Assembles every PTX module that has been built, for the oldest chip that it allows and for an H100.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rayon::prelude::*;

fn modules_under(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.is_symlink() {
            modules_under(&path, found);
        } else if path.to_string_lossy().ends_with(".ptx.lz4") {
            found.push(path);
        }
    }
}

/// Whether `griddepcontrol.wait` is ahead of every load and store in the machine code.
fn waits_first(cubin: &Path) -> bool {
    let listing = Command::new("nvdisasm").arg("-c").arg(cubin).output();
    let listing = String::from_utf8(listing.expect("nvdisasm is on the PATH").stdout).unwrap();
    let entry = listing.split_once("\n.text.onstream_").expect("an entry").1;
    let before = entry.split_once("ACQBULK").map(|(before, _)| before);
    before.is_some_and(|before| {
        [" LDG", " STG", " LD.", " ST."].iter().all(|it| !before.contains(it))
    })
}

fn complaint(module: &Path, arch: u32) -> Option<String> {
    let ptx = onstream::__private::unpack_ptx(&fs::read(module).unwrap(), arch).unwrap();
    let name = ptx.lines().next().unwrap().trim_start_matches("//onstream: kernel ");
    let target =
        ptx.lines().find_map(|line| line.strip_prefix(".target sm_")).unwrap().parse().unwrap();
    let [file, cubin] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, &ptx).unwrap();
    let mut ptxas = Command::new("ptxas");
    let output = ptxas.args(["-v", &format!("-arch=sm_{}", arch.max(target)), "-o"]);
    let output = output.args([cubin.path(), file.path()]);
    let output = output.output().expect("ptxas is on the PATH");
    let report = String::from_utf8_lossy(&output.stderr);
    let in_registers =
        report.contains(" 0 bytes stack frame, 0 bytes spill stores") && !ptx.contains(".local");
    let fine = output.status.success() && (in_registers || !name.starts_with("softmax"));
    if fine && arch >= 90 && ptx.contains("ld.global.nc") && !waits_first(cubin.path()) {
        return Some(format!("{name} touches memory before it waits for the previous kernel"));
    }
    (!fine).then(|| {
        format!(
            "{name} for sm_{arch}: {}",
            report.lines().find(|line| line.contains("spill")).unwrap_or(&report)
        )
    })
}

#[test]
#[ignore = "needs ptxas and nvdisasm"]
fn every_module_assembles_and_softmax_stays_in_registers() {
    let default = || env::current_exe().unwrap().with_file_name("../build");
    let mut modules = Vec::new();
    modules_under(
        &env::var_os("ONSTREAM_BUILD_FOLDER").map_or_else(default, PathBuf::from),
        &mut modules,
    );
    // Checking, linting and building each keep a copy.
    modules.sort_by_cached_key(|module| fs::read(module).unwrap());
    modules.dedup_by_key(|module| fs::read(module).unwrap());
    assert!(modules.len() > 300, "only {} modules were found", modules.len());
    let complaints: Vec<_> = modules
        .par_iter()
        .flat_map_iter(|it| [75, 90].map(|arch| complaint(it, arch)))
        .flatten()
        .collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

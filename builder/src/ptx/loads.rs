//! Keeps a load ahead of the stores that the source has after it.
//!
//! `ptxas` moves a read-only load down past a bounds check, to where its value is used. If a store
//! of an earlier load lies between, the two are then waited for in turn. A plain load stays put.

const READ_ONLY: &str = "ld.global.nc.";

fn registers(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '\t', '\n', ',', ';', '[', ']', '{', '}', '+'])
        .filter(|it| it.starts_with('%'))
}

/// Whether a store and then a branch come before the first use of what `load` loads.
fn would_sink(load: &str, later: &[&str]) -> bool {
    let loaded: Vec<_> = registers(load.split('[').next().unwrap_or(load)).collect();
    let mut before_use =
        later.iter().take_while(|line| !registers(line).any(|it| loaded.contains(&it)));
    before_use.any(|line| line.starts_with("st.global"))
        && before_use.any(|line| line.starts_with('@') && line.contains(" bra"))
}

pub fn hold_in_place(code: &str) -> String {
    let lines: Vec<_> = code.split_inclusive('\n').collect();
    let mut text = String::with_capacity(code.len());
    for (index, line) in lines.iter().enumerate() {
        match line.strip_prefix(READ_ONLY) {
            Some(rest) if would_sink(rest, &lines[index + 1..]) => {
                text.extend(["ld.global.", rest])
            }
            _ => text.push_str(line),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_load_that_would_sink_past_a_store_becomes_plain() {
        let code = "ld.global.nc.v2.b32 {%r1, %r2}, [%rd1];
ld.global.nc.b32 %r10, [%rd2];
ld.global.nc.b32 %r3, [%rd1+8];
@%p1 bra $ok;
st.global.v2.b32 [%rd3], {%r1, %r2};
st.global.b32 [%rd3+8], %r3;
@%p2 bra $also_ok;
st.global.b32 [%rd4], %r10;
";
        assert_eq!(super::hold_in_place(code), code.replace("nc.b32 %r10", "b32 %r10"));
    }
}

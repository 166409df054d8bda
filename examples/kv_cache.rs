//! Writes each token's key and value, out of a fused QKV buffer, to its slot of a paged cache.

use onstream::{Buffer, Device, Grid, f16};
use onstream_examples::random;

pub(crate) mod gpu {
    use onstream::simt::prelude::*;

    pub type Eight = Vector<f16, 8>;

    /// Pages of `[head][token of the page][head_len]` vectors.
    #[derive(Arguments)]
    pub struct Cache<'a> {
        pub keys: Scatter<'a, Eight>,
        pub values: Scatter<'a, Eight>,
        pub page_tokens: u32,
        pub head_len: u32,
    }

    /// One block a token. A negative slot marks padding; one past the cache is an error.
    #[kernel(block = 128)]
    pub fn append(keys: Matrix<Eight>, values: Matrix<Eight>, slots: &[i32], cache: Cache<'_>) {
        let token = block::rank();
        let Ok(slot) = u32::try_from(slots[token]) else { return };
        let (key, value, page_tokens, head_len) =
            (&keys[token], &values[token], cache.page_tokens, cache.head_len);
        let page = (slot / page_tokens * page_tokens) as usize * key.len();
        for column in block::stride(key.len()) {
            let (head, within) = (column as u32 / head_len, column as u32 % head_len);
            let at =
                page + ((head * page_tokens + slot % page_tokens) * head_len + within) as usize;
            let (key, value) = (key[column], value[column]);
            cache.keys[at].set(key);
            cache.values[at].set(value);
        }
    }
}

fn main() -> onstream::Result<()> {
    let _guard = Device::auto()?.stream()?.enter();
    let (heads, head_len, page_tokens, slots) = (3, 8, 16, [37, -1, 0, 63, 16]);
    let width = heads * head_len;
    let qkv = random::<f16>(1, slots.len() * 3 * width * 8, 1.0);

    let input = Buffer::from_slice(&qkv)?;
    let (mut keys, mut values) =
        (Buffer::<gpu::Eight>::zeros(64 * width)?, Buffer::zeros(64 * width)?);
    let cache =
        gpu::CacheHost { keys: &mut keys, values: &mut values, page_tokens: 16, head_len: 8 };
    let vectors = input.cast()?;
    let [key, value] =
        [1, 2].map(|part| vectors.rows(3 * width)?.columns(part * width..(part + 1) * width));
    gpu::append(Grid::blocks(slots.len()), key?, value?, &Buffer::from_slice(&slots)?, cache)?;

    for (part, found) in [(1, keys), (2, values)] {
        let mut expected = vec![f16::ZERO; found.len() * 8];
        for (token, slot) in slots
            .iter()
            .enumerate()
            .filter_map(|(token, &slot)| Some((token, usize::try_from(slot).ok()?)))
        {
            for (head, data) in
                qkv[(3 * token + part) * width * 8..][..width * 8].chunks(head_len * 8).enumerate()
            {
                let at = ((slot / page_tokens * heads + head) * page_tokens + slot % page_tokens)
                    * data.len();
                expected[at..][..data.len()].copy_from_slice(data);
            }
        }
        assert_eq!(found.cast::<f16>()?.to_vec()?, expected);
    }
    Ok(())
}

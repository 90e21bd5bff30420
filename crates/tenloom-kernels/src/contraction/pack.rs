//! Packing panels straight from strided memory, through tables of offsets.
//!
//! This is the block-scatter method of Matthews (arXiv:1607.00291).

/// One block of an input.
pub(super) struct Source<'a> {
    /// The element on line `i` at depth `k` is at `first + lines[i] + depth[k]`, in bytes.
    pub first: *const u8,
    pub lines: &'a [isize],
    pub depth: &'a [isize],
    /// How much of the depth to pack across all panels before going on.
    pub sweep: usize,
}

/// Packs a block. The source's elements must be readable, and the destination must have room for
/// whole panels.
pub(super) type Pack = unsafe fn(&Source<'_>, *mut u8);

/// Whether the offsets are those of consecutive elements of `size` bytes.
#[inline(always)]
pub(super) fn is_run(offsets: &[isize], size: usize) -> bool {
    let expected = |i: usize| offsets[0].wrapping_add((i * size) as isize);
    offsets.iter().enumerate().fold(true, |all, (i, &offset)| all & (offset == expected(i)))
}

/// A [`Pack`] for panels of `WIDTH` lines of `T`.
#[inline(always)]
pub(super) unsafe fn pack<T: Copy + Default, const WIDTH: usize>(
    source: &Source<'_>,
    packed: *mut u8,
) {
    let packed = packed.cast::<[T; WIDTH]>();
    for (sweep, depth) in source.depth.chunks(source.sweep).enumerate() {
        for (panel, lines) in source.lines.chunks(WIDTH).enumerate() {
            // SAFETY: the caller vouches for the source's elements and for the panels' room.
            unsafe {
                let to = packed.add(panel * source.depth.len() + sweep * source.sweep);
                let steps = depth
                    .iter()
                    .enumerate()
                    .map(|(k, &offset)| (to.add(k), source.first.offset(offset)));
                match <[isize; WIDTH]>::try_from(lines) {
                    Ok(lines) if is_run(&lines, size_of::<T>()) => {
                        steps.for_each(|(to, from)| {
                            to.write(from.offset(lines[0]).cast::<[T; WIDTH]>().read())
                        });
                    }
                    Ok(lines) => steps.for_each(|(to, from)| {
                        for (i, &line) in lines.iter().enumerate() {
                            to.cast::<T>().add(i).write(from.offset(line).cast::<T>().read());
                        }
                    }),
                    Err(_) => steps.for_each(|(to, from)| {
                        let element =
                            |i| lines.get(i).map(|&line| from.offset(line).cast::<T>().read());
                        to.write(std::array::from_fn(|i| element(i).unwrap_or_default()));
                    }),
                }
            }
        }
    }
}

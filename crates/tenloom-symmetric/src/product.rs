//! Contracting two tensors, as one matrix product for each charge that passes between them.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenloom_array::{Array, Error, Result, apply_op};
use tenloom_ops::Op;
use tenloom_ops::grouped::{ProductGroup, Tile, TiledVector};
use tenloom_tensor::Order;

use crate::Charge;
use crate::copies::Copies;
use crate::error::at_most;
use crate::leg::MOST_BLOCKS;
use crate::placement::Placement;
use crate::signs::OddLegs;
use crate::structure::{Key, other_axes};

/// A leg whose sectors have this many indices on average gives runs that are worth copying whole.
const SHORTEST_RUN: usize = 4;
/// A kernel computes about so many columns at once.
const LANES: usize = 8;
/// In the time of such a step, it packs so many elements: if the columns are consecutive, and if they are not.
const PACKED_PER_STEP: [f64; 2] = [2.0, 0.5];

pub(crate) struct Product {
    /// From each operand to its matrices.
    copies: [Copies; 2],
    group: Arc<ProductGroup>,
    /// The operand whose matrices are the left factors.
    left: usize,
}

/// Some legs of a tensor as one index for each matrix, along which their keys follow one another.
struct Lines {
    /// The matrix of each key, and its first index there.
    places: FxHashMap<Key, [usize; 2]>,
    /// The number of indices of each matrix.
    extents: Vec<usize>,
}

impl Lines {
    fn with_capacity(keys: usize) -> Self {
        Self {
            places: FxHashMap::with_capacity_and_hasher(keys, FxBuildHasher),
            extents: Vec::new(),
        }
    }

    /// The key's first index. A new key is appended to `matrix`, with so many indices.
    fn place(&mut self, key: Key, matrix: usize, extent: usize) -> usize {
        self.extents.resize(self.extents.len().max(matrix + 1), 0);
        self.places.entry(key).or_insert_with(|| {
            self.extents[matrix] += extent;
            [matrix, self.extents[matrix] - extent]
        })[1]
    }

    /// Each key with its matrix and its first index, in that order.
    fn sorted(&self) -> Vec<([usize; 2], &Key)> {
        let mut keys = Vec::from_iter(self.places.iter().map(|(key, &place)| (place, key)));
        keys.sort_unstable_by_key(|&(place, _)| place);
        keys
    }
}

/// One operand, as matrices between its free legs and its contracted ones.
struct Operand<'a> {
    placement: &'a Placement,
    /// In the order of the legs, which the signs of fermions follow.
    free: Vec<usize>,
    /// In their order in the matrices, slowest first.
    free_in_memory: Vec<usize>,
    inner: &'a [usize],
    lines: Lines,
    /// For each block that has a partner, its matrix and its first free and contracted indices there.
    places: Vec<Option<[usize; 3]>>,
    /// Whether the free legs are to be the faster side of the matrices, which spares the copies a transposition.
    is_free_fast: bool,
}

impl Product {
    /// Contracts the axes `inner[0]` of the first tensor with `inner[1]` of the second. The result has the other legs of
    /// the first, and then those of the second.
    pub(crate) fn new(tensors: [&Placement; 2], inner: [&[usize]; 2]) -> Result<(Self, Placement)> {
        let depth = contracted_lines(tensors, inner);
        let operands = [0, 1].map(|it| Operand::new(tensors[it], inner[it], &depth));
        let left = usize::from(
            operands[0].cost_as_right(&operands[1], &depth)
                < operands[1].cost_as_right(&operands[0], &depth),
        );
        let (rows, columns) = (&operands[left], &operands[1 - left]);
        let sizes = depth
            .extents
            .iter()
            .enumerate()
            .map(|(i, &k)| [rows.lines.extents[i], k, columns.lines.extents[i]]);
        let order = |is_row_major| if is_row_major { Order::RowMajor } else { Order::ColumnMajor };
        let orders = [order(!rows.is_free_fast), order(columns.is_free_fast)];
        let group = ProductGroup::new(sizes.collect(), orders).map_err(Error::custom)?;

        // The contracted legs keep the order in which the larger operand has them in memory.
        let larger = usize::from(tensors[1].vector.len > tensors[0].vector.len);
        let pair_of = |axis| inner[larger].iter().position(|&own| own == axis);
        let pairs = Vec::from_iter(tensors[larger].memory_order().filter_map(pair_of));
        let [first, second] = &operands;
        let copies = [
            first.copies(&depth, &pairs, |odd| {
                odd.permuted(first.free.iter().chain(inner[0]))
                    ^ odd.contracted(&tensors[0].legs, inner[0])
            })?,
            second
                .copies(&depth, &pairs, |odd| odd.permuted(inner[1].iter().chain(&second.free)))?,
        ];
        let result = result_of(&operands, left, group.lens()[2])?;
        Ok((Self { copies, group: group.into(), left }, result))
    }

    /// The operands must have one dtype. Each is freed as soon as it is copied.
    pub(crate) fn run(&self, operands: [Array; 2]) -> Result<Array> {
        let matrices = self.copies.iter().zip(operands).map(|(copies, x)| copies.apply(&x));
        let mut matrices = matrices.collect::<Result<Vec<_>>>()?;
        matrices.swap(0, self.left);
        Ok(apply_op(Op::GroupedProduct { group: self.group.clone() }, matrices)?.swap_remove(0))
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.copies.iter().map(Copies::bytes).sum::<usize>() + size_of_val(self.group.sizes())
    }
}

/// The keys of the contracted legs that both tensors have. Those of one charge make one matrix.
fn contracted_lines([first, second]: [&Placement; 2], inner: [&[usize]; 2]) -> Lines {
    let mut partners = FxHashSet::from_iter(second.blocks().map(|it| it.key_at(inner[1])));
    let (mut lines, mut matrices) = (Lines::with_capacity(partners.len()), FxHashMap::default());
    for block in first.blocks() {
        if let Some(key) = partners.take(&block.key_at(inner[0])) {
            let flows = inner[0].iter().map(|&axis| first.legs[axis].flow(block.key[axis]));
            let (flow, next) =
                (flows.fold(Charge::neutral(), |sum, it| sum.plus(&it)), matrices.len());
            lines.place(key, *matrices.entry(flow).or_insert(next), block.extent(inner[0]));
        }
    }
    lines
}

impl<'a> Operand<'a> {
    fn new(placement: &'a Placement, inner: &'a [usize], depth: &Lines) -> Self {
        let (free, mut lines) = (
            other_axes(placement.legs.len(), inner),
            Lines::with_capacity(placement.blocks().len()),
        );
        let places = Vec::from_iter(placement.blocks().map(|block| {
            let [matrix, step] = *depth.places.get(&block.key_at(inner))?;
            Some([matrix, lines.place(block.key_at(&free), matrix, block.extent(&free)), step])
        }));
        let run = |axis: &usize| {
            let leg = &placement.legs[*axis];
            leg.size().div_ceil(leg.sectors().len().max(1)).min(SHORTEST_RUN)
        };
        let is_free_fast =
            placement.memory_order().max_by_key(run).is_some_and(|axis| free.contains(&axis));
        let mut free_in_memory =
            Vec::from_iter(placement.memory_order().filter(|axis| free.contains(axis)));
        if !is_free_fast {
            // Any order is as quick to copy to, and the result may get its fastest axis from here.
            free_in_memory.sort_by_key(run);
        }
        Self { placement, free, free_in_memory, inner, lines, places, is_free_fast }
    }

    /// Roughly the steps of a kernel if this operand gives the columns of the result.
    fn cost_as_right(&self, other: &Self, depth: &Lines) -> f64 {
        let of_matrix = |(matrix, &k): (usize, &usize)| {
            let (m, n) = (other.lines.extents[matrix] as f64, self.lines.extents[matrix]);
            k as f64
                * (m * n.div_ceil(LANES) as f64
                    + n as f64 / PACKED_PER_STEP[usize::from(!self.is_free_fast)])
        };
        depth.extents.iter().enumerate().map(of_matrix).sum()
    }

    /// `pairs` is the order in memory of the contracted legs.
    fn copies(
        &self,
        depth: &Lines,
        pairs: &[usize],
        is_negated: impl Fn(OddLegs) -> bool,
    ) -> Result<Copies> {
        let mut len = 0;
        let matrices =
            Vec::from_iter(self.lines.extents.iter().zip(&depth.extents).map(|(&free, &inner)| {
                let (start, pitch) = (len, if self.is_free_fast { free } else { inner });
                len += free * inner;
                Tile { start, pitch }
            }));
        let blocks = self.placement.blocks().zip(&self.places).filter_map(|(block, place)| {
            let [matrix, free, inner] = (*place)?;
            let (Tile { start, pitch }, [i, j]) =
                (matrices[matrix], if self.is_free_fast { [inner, free] } else { [free, inner] });
            Some(
                block
                    .copied_to(Tile { start: start + i * pitch + j, pitch }, is_negated(block.odd)),
            )
        });
        let (free, inner) =
            (self.free_in_memory.clone(), pairs.iter().map(|&pair| self.inner[pair]).collect());
        let (rows, columns) = if self.is_free_fast { (inner, free) } else { (free, inner) };
        Copies::new([self.placement.vector.clone(), TiledVector { len, rows, columns }], blocks)
    }
}

/// The blocks of the products, which have `len` elements. The operand `left` gives their rows.
fn result_of(
    operands @ [first, second]: &[Operand<'_>; 2],
    left: usize,
    len: usize,
) -> Result<Placement> {
    let legs =
        operands.iter().flat_map(|it| it.free.iter().map(|&axis| it.placement.legs[axis].clone()));
    let (legs, keys) = (Vec::from_iter(legs), [first, second].map(|it| it.lines.sorted()));
    let [of_first, of_second] = keys.each_ref().map(|all| all.chunk_by(|a, b| a.0[0] == b.0[0]));
    let matrices = of_first.zip(of_second);
    let count = matrices.clone().map(|(a, b)| a.len() * b.len()).sum();
    at_most(legs.len(), OddLegs::CAPACITY, "legs")?;
    at_most(count, MOST_BLOCKS, "blocks")?;
    let [rows, columns] = [left, 1 - left].map(|side| {
        let (operand, skipped) = (&operands[side], side * first.free.len());
        let axis_of = |axis| skipped + operand.free.partition_point(|&own| own < axis);
        operand.free_in_memory.iter().copied().map(axis_of).collect()
    });
    let (mut result, mut start) =
        (Placement::new(legs, TiledVector { len, rows, columns }, count), 0);
    for (matrix, (of_first, of_second)) in matrices.enumerate() {
        let [height, pitch] = [left, 1 - left].map(|side| operands[side].lines.extents[matrix]);
        let (rows, columns) = if left == 0 { (of_first, of_second) } else { (of_second, of_first) };
        for ([_, i], row) in rows {
            for ([_, j], column) in columns {
                let key: [&[usize]; 2] = if left == 0 { [row, column] } else { [column, row] };
                result.push(&key, Tile { start: start + i * pitch + j, pitch });
            }
        }
        start += height * pitch;
    }
    Ok(result)
}

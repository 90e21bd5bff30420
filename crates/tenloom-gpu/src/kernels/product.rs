//! A pairwise contraction as a batch of matrix products whose rows, columns and depth are each a group of axes.
//!
//! A workgroup makes one square tile of the result. It copies slabs of both inputs to shared memory through tables
//! of positions, so any strides will do, and each thread keeps a small square of sums in registers.

use std::fmt::Write;
use std::sync::Arc;

use tenloom_ops::BinaryOp;
use tenloom_schedule::{Formula, Walk};
use tenloom_tensor::{DType, Layout};

use super::FusedLoop;
use crate::Outcome;
use crate::encoder::Encoder;
use crate::operand::Operand;
use crate::shader::{Shader, THREADS, Type, word_count};

const A: usize = 0;
const B: usize = 1;
const D: usize = 2;

/// The threads along a tile's side.
const SIDE: usize = THREADS.isqrt();
/// The depth of a slab.
const SLAB: usize = 8;
/// The depths that one workgroup may sum. With a lower limit, the partial results of a deep product could outgrow
/// its inputs.
const LONGEST_SUM: usize = 1024;
const SHORTEST_SUM: usize = 512;
/// With fewer tiles than this, the depth is shared out too.
const ENOUGH_TILES: usize = 256;
/// Thinner products would leave most of a tile empty.
const THINNEST: usize = 8;

/// Two factors and a result of one shape. Each repeats along the axes that it lacks, and the result's dtype is wide.
pub(crate) struct Product {
    pub operands: [Operand; 3],
    pub prologues: Prologues,
}

type Prologues = [Option<Arc<Formula>>; 2];

struct Matrices {
    operands: [Operand; 3],
    prologues: Prologues,
    batch: Walk,
    rows: Walk,
    columns: Walk,
    depth: Walk,
    /// The side of a thread's square.
    registers: usize,
}

/// The sums that one dispatch makes for each element, of `length` terms each.
struct Sums {
    /// The first one's first term. If that is not 0, they add to what is there.
    start: usize,
    length: usize,
    count: usize,
}

impl Product {
    pub(crate) fn finish(self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let mut matrices = self.matrices(self.operands.clone());
        let thinnest =
            matrices.rows.count().min(matrices.columns.count()).min(2 * matrices.depth.count());
        if thinnest < THINNEST {
            return self.finish_thin(encoder);
        }
        let (depth, tiles) = (matrices.depth.count(), matrices.tiles().iter().product::<usize>());
        let even_share = depth.div_ceil(ENOUGH_TILES.div_ceil(tiles));
        let length = even_share.next_multiple_of(SLAB).clamp(SHORTEST_SUM, LONGEST_SUM);
        let count = depth.div_ceil(length);
        if count == 1 || tiles >= ENOUGH_TILES {
            return (0..count).try_for_each(|part| {
                matrices.launch(&Sums { start: part * length, length, count: 1 }, encoder)
            });
        }
        let [a, b, d] = &self.operands;
        let kept_extent = |axis| if self.is_summed(axis) { 1 } else { d.shape()[axis] };
        let kept = Vec::from_iter((0..d.rank()).map(kept_extent));
        let shape = [&[count], &kept[..]].concat();
        let partial = encoder.scratch(d.dtype, &shape)?;
        let first = partial.with_layout(Layout::row_major(&kept)?.broadcast(d.shape())?);
        matrices = self.matrices([a.clone(), b.clone(), first]);
        matrices.launch(&Sums { start: 0, length, count }, encoder)?;
        let mut fused = FusedLoop::new("reduction of the parts", &shape);
        let term = fused.load(&partial);
        fused.combine(BinaryOp::Add, term, &d.following(&shape, |axis| Some(axis + 1))?);
        fused.finish_reducing(&[0], encoder)
    }

    fn is_summed(&self, axis: usize) -> bool {
        self.operands[D].strides()[axis] == 0 && self.operands[D].shape()[axis] > 1
    }

    /// Multiplies index by index.
    fn finish_thin(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let result = &self.operands[D];
        let mut fused = FusedLoop::new("thin contraction", result.shape());
        let [a, b] = [A, B].map(|input| {
            let element = fused.load(&self.operands[input]);
            let stored = (element.dtype, element.to_string());
            let value =
                fused.shader.prologue(self.prologues[input].as_deref(), stored, result.dtype)?;
            Outcome::Ok(fused.define(result.dtype, &value))
        });
        let term = fused.binary(BinaryOp::Mul, a?, b?)?;
        let summed = Vec::from_iter((0..result.rank()).filter(|&axis| self.is_summed(axis)));
        if summed.is_empty() {
            fused.store(term, result)
        } else {
            fused.combine(BinaryOp::Add, term, result)
        }
        fused.finish_reducing(&summed, encoder)
    }

    /// The columns have the result's fastest axis, if the rows could have had it.
    fn matrices(&self, mut operands: [Operand; 3]) -> Matrices {
        let walks = |operands: &[Operand; 3]| {
            Walk::of_product(operands[D].shape(), operands.each_ref().map(Operand::strides))
        };
        let mut prologues = self.prologues.clone();
        if let [_, rows, columns, _] = walks(&operands)
            && rows.distance(D) < columns.distance(D)
        {
            operands.swap(A, B);
            prologues.swap(A, B);
        }
        let [batch, rows, columns, depth] = walks(&operands);
        let row_order = if rows.distance(A) < depth.distance(A) { A } else { D };
        let depth_order = if depth.distance(A) < rows.distance(A) { A } else { B };
        let shorter = rows.count().min(columns.count());
        let is_large =
            shorter >= 128 && rows.count() * columns.count() * batch.count() >= ENOUGH_TILES << 13;
        let registers = match word_count(operands[D].dtype) {
            1 if is_large => 8,
            1 | 2 if shorter > 32 => 4,
            _ => 2,
        };
        let (rows, depth) = (rows.following(row_order), depth.following(depth_order));
        let (batch, columns) = (batch.following(D), columns.following(D));
        Matrices { operands, prologues, batch, rows, columns, depth, registers }
    }
}

impl Matrices {
    /// Along the rows, the columns and the batch.
    fn tiles(&self) -> [usize; 3] {
        let along = |walk: &Walk| walk.count().div_ceil(SIDE * self.registers);
        [along(&self.rows), along(&self.columns), self.batch.count()]
    }

    /// Sum `n` goes `n` whole results further on.
    fn launch(&self, sums: &Sums, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let (dtype, tile) = (self.operands[D].dtype, SIDE * self.registers);
        let (mut shader, own) = (Shader::default(), Type::of(dtype));
        for name in ["rows", "columns"] {
            shader.share(name, "vec3<u32>", tile);
        }
        shader.share("depths", "vec2<u32>", SLAB);
        let starts = self.operands.each_ref().map(|it| shader.position(it)).join(", ");
        let mut advance = |walk, steps| shader.advance(walk, steps, &["at.x", "at.y", "at.z"]);
        let to_matrix = advance(&self.batch, "matrix")?;
        let to_row = advance(&self.rows, "corner.x + thread")?;
        let to_column = advance(&self.columns, "corner.y + thread")?;
        let to_depth = shader.advance(&self.depth, "next + thread", &["at.x", "at.y"])?;
        let [row_tiles, column_tiles, matrices] = self.tiles();
        let [n_row_tiles, n_column_tiles] = shader.counts([row_tiles, column_tiles])?;
        let [n_rows, n_columns] = shader.counts([self.rows.count(), self.columns.count()])?;
        let [n_matrices, n_depth] = shader.counts([matrices, self.depth.count()])?;
        let [start, length] = shader.counts([sums.start, sums.length])?;
        let a = self.loader(&mut shader, A, &self.rows)?;
        let b = self.loader(&mut shader, B, &self.columns)?;
        let Square { declarations, products, stores } =
            self.square(&shader.output(self.operands[D].source, own), &start);
        let main = format!(
            "let corner = vec2(group / {n_column_tiles} % {n_row_tiles}, group % {n_column_tiles}) * {tile}u;
            let matrix = group / ({n_row_tiles} * {n_column_tiles}) % {n_matrices};
            let part = group / ({n_row_tiles} * {n_column_tiles} * {n_matrices});
            let left = vec2({n_rows}, {n_columns}) - corner;
            var start = vec3({starts}) + vec3(0u, 0u, part * {n_matrices} * {n_rows} * {n_columns});
            {{ var at = start; {to_matrix} start = at; }}
            if thread < {tile}u {{
                var at = start;
                {to_row}
                rows[thread] = at;
                at = vec3(0u, start.y, 0u);
                {to_column}
                columns[thread] = at;
            }}
            let place = vec2(thread / {SIDE}u, thread % {SIDE}u);
            {} {} {declarations}
            let first = {start} + part * {length};
            let end = min(first + {length}, {n_depth});
            // Each turn asks for a slab, and multiplies the one before while that arrives.
            for (var next = first; next < end + {SLAB}u; next += {SLAB}u) {{
                {} {}
                if thread < {SLAB}u {{ var at = vec2(0u); {to_depth} depths[thread] = at; }}
                workgroupBarrier();
                {} {}
                if next > first {{ for (var k = 0u; k < {SLAB}u; k++) {{ {products} }} }}
                workgroupBarrier();
            }}
            {stores}",
            a.declarations, b.declarations, a.stores, b.stores, a.loads, b.loads
        );
        let workgroups = row_tiles * column_tiles * matrices * sums.count;
        let per_term = (dtype.size() / dtype.real().size()).pow(2);
        let work = tile * tile * sums.length.min(self.depth.count()) * per_term;
        encoder.push("tiled contraction", shader.finish(workgroups, work, &main)?)
    }

    /// A slab's width in shared memory. The excess spreads a column over the banks.
    fn pitch(&self) -> usize {
        SIDE * self.registers + 4
    }

    /// Neighbouring threads load along the side or along the depth, whichever is nearer in memory.
    fn loader(&self, shader: &mut Shader, input: usize, side: &Walk) -> Outcome<SlabLoader> {
        let (name, table, part) = [("a", "rows", "x"), ("b", "columns", "y")][input];
        let (factor, tile, pitch) = (&self.operands[input], SIDE * self.registers, self.pitch());
        let dtype = self.operands[D].dtype;
        let own = Type::of(dtype);
        let is_along_side = shader.flag(side.distance(input) < self.depth.distance(input));
        shader.share(&format!("slab_{name}"), own, SLAB * pitch);
        let at = format!("{table}[at.x].{part} + depths[at.y].{part}");
        let stored = shader.load(factor.source, factor.dtype, Type::of(factor.dtype), &at);
        let element =
            shader.prologue(self.prologues[input].as_deref(), (factor.dtype, stored), dtype)?;
        let mut loader = SlabLoader::default();
        for turn in 0..tile * SLAB / THREADS {
            let number = format!("(thread + {}u)", turn * THREADS);
            _ = writeln!(
                loader.declarations,
                "var {name}_next{turn} = {own}();
                let {name}_at{turn} = select(vec2({number} / {SLAB}u, {number} % {SLAB}u), vec2({number} % {tile}u, {number} / {tile}u), {is_along_side});"
            );
            _ = writeln!(
                loader.loads,
                "{{ let at = {name}_at{turn};
                {name}_next{turn} = {own}();
                if at.x < left.{part} && next + at.y < end {{ {name}_next{turn} = {element}; }} }}"
            );
            _ = writeln!(
                loader.stores,
                "slab_{name}[{name}_at{turn}.y * {pitch}u + {name}_at{turn}.x] = {name}_next{turn};"
            );
        }
        Ok(loader)
    }

    /// A thread's rows, and its columns, come in runs of up to four, which a compiler can load as one vector.
    fn square(&self, output: &str, start: &str) -> Square {
        let (dtype, run, pitch) = (self.operands[D].dtype, self.registers.min(4), self.pitch());
        let own = Type::of(dtype);
        let line = |part: &str, i: usize| {
            format!("(place.{part} * {run}u + {}u)", i / run * run * SIDE + i % run)
        };
        let mut square = Square::default();
        for i in 0..self.registers {
            _ = writeln!(square.products, "let a{i}_ = slab_a[k * {pitch}u + {}];", line("x", i));
            _ = writeln!(square.products, "let b{i}_ = slab_b[k * {pitch}u + {}];", line("y", i));
        }
        for (i, j) in (0..self.registers.pow(2)).map(|n| (n / self.registers, n % self.registers)) {
            let (sum, a, b) = (format!("sum{i}_{j}"), format!("a{i}_"), format!("b{j}_"));
            let (row, column) = (line("x", i), line("y", j));
            _ = writeln!(square.declarations, "var {sum} = {own}();");
            _ = match dtype {
                DType::Bool => writeln!(square.products, "{sum} |= {a} & {b};"),
                DType::Complex32 | DType::Complex64 => writeln!(
                    square.products,
                    "{sum} = {sum} + {a}.x * {b} + {a}.y * {own}(-{b}.y, {b}.x);"
                ),
                _ => writeln!(square.products, "{sum} += {a} * {b};"),
            };
            _ = writeln!(
                square.stores,
                "if {row} < left.x && {column} < left.y {{
                    let at = rows[{row}].z + columns[{column}].z;
                    if {start} != 0u {{ {sum} = add_{own}({output}[at], {sum}); }}
                    {output}[at] = {sum};
                }}"
            );
        }
        square
    }
}

/// The statements that bring one input's slabs to shared memory by way of registers.
#[derive(Default)]
struct SlabLoader {
    declarations: String,
    loads: String,
    stores: String,
}

/// The statements for a thread's square of sums.
#[derive(Default)]
struct Square {
    declarations: String,
    products: String,
    stores: String,
}

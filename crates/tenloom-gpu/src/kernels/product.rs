//! A pairwise contraction as a batch of matrix products whose rows, columns and depth are each a group of axes.
//!
//! A workgroup makes one square tile of the result. It copies slivers of both inputs to shared memory through tables
//! of positions, so any strides will do, and each thread keeps a small square of sums in registers.

use std::fmt::Write;

use tenloom_ops::BinaryOp;
use tenloom_tensor::{DType, Kind, Layout};

use super::Pass;
use crate::Outcome;
use crate::builder::{Builder, Summary};
use crate::place::Place;
use crate::shader::{Shader, THREADS, Type, Walk, word_count};

const A: usize = 0;
const B: usize = 1;
const D: usize = 2;

/// The threads along a tile's side.
const SIDE: usize = THREADS.isqrt();
/// The depth of a sliver.
const SLIVER: usize = 8;
/// The depths that one workgroup may sum. With a lower limit, the partial results of a deep product could outgrow
/// its inputs.
const LONGEST_SUM: usize = 1024;
const SHORTEST_SUM: usize = 256;
/// With fewer tiles than this, the depth is shared out too.
const ENOUGH_TILES: usize = 256;
/// Thinner products would leave most of a tile empty.
const THINNEST: usize = 8;

/// Two inputs and a result of one wide dtype and one shape. Each repeats along the axes that it lacks.
pub(crate) struct Product {
    pub places: [Place; 3],
    /// The axes from here on are summed.
    pub kept: usize,
}

struct Matrices {
    places: [Place; 3],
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
    pub(crate) fn finish(self, builder: &mut Builder<'_>) -> Outcome<()> {
        let mut matrices = self.matrices(self.places.clone());
        if matrices.rows.len().min(matrices.columns.len()).min(2 * matrices.depth.len()) < THINNEST
        {
            let mut pass = Pass::new("thin contraction", self.places[D].shape());
            let [a, b] = [A, B].map(|input| pass.load(&self.places[input]));
            let term = pass.binary(BinaryOp::Mul, a, b)?;
            if matrices.depth.len() == 1 {
                pass.store(term, &self.places[D]);
            } else {
                pass.fold(BinaryOp::Add, term, &self.places[D]);
            }
            return pass.finish_folding(&Vec::from_iter(self.kept..self.places[D].rank()), builder);
        }

        let (depth, tiles) = (matrices.depth.len(), matrices.tiles().iter().product::<usize>());
        let length = depth
            .div_ceil(ENOUGH_TILES.div_ceil(tiles))
            .next_multiple_of(SLIVER)
            .clamp(SHORTEST_SUM, LONGEST_SUM);
        let count = depth.div_ceil(length);
        if count == 1 || tiles >= ENOUGH_TILES {
            return (0..count).try_for_each(|part| {
                matrices.launch(&Sums { start: part * length, length, count: 1 }, builder)
            });
        }
        let [a, b, d] = &self.places;
        let shape = [&[count], &d.shape()[..self.kept]].concat();
        let partial = builder.scratch(d.dtype, &shape)?;
        let first = partial
            .with_layout(Layout::row_major(&shape[1..])?)
            .spread(&Vec::from_iter(0..self.kept), d.shape())?;
        matrices = self.matrices([a.clone(), b.clone(), first]);
        matrices.launch(&Sums { start: 0, length, count }, builder)?;
        let mut pass = Pass::new("fold of the parts", &shape);
        let term = pass.load(&partial);
        pass.fold(
            BinaryOp::Add,
            term,
            &d.following(&shape, |axis| (axis < self.kept).then_some(axis + 1))?,
        );
        pass.finish_folding(&[0], builder)
    }

    /// The columns have the result's fastest axis, if the rows could have had it.
    fn matrices(&self, mut places: [Place; 3]) -> Matrices {
        let walks = |places: &[Place; 3]| {
            let (shape, strides) = (places[D].shape(), places.each_ref().map(Place::strides));
            // An axis that neither input moves along counts as a row.
            let role = |axis: usize| match [A, B].map(|input| strides[input][axis] != 0) {
                _ if axis >= self.kept => 3,
                [true, true] => 0,
                [_, false] => 1,
                [false, true] => 2,
            };
            [0, 1, 2, 3].map(|wanted| Walk::new(shape, &strides, |axis| role(axis) == wanted))
        };
        if let [_, rows, columns, _] = walks(&places)
            && rows.pace(D) < columns.pace(D)
        {
            places.swap(A, B);
        }
        let [batch, rows, columns, depth] = walks(&places);
        let row_order = if rows.pace(A) < depth.pace(A) { A } else { D };
        let depth_order = if depth.pace(A) < rows.pace(A) { A } else { B };
        let shorter = rows.len().min(columns.len());
        let is_large =
            shorter >= 128 && rows.len() * columns.len() * batch.len() >= ENOUGH_TILES << 13;
        let registers = match word_count(places[D].dtype) {
            1 if is_large => 8,
            1 | 2 if shorter > 32 => 4,
            _ => 2,
        };
        let (rows, depth) = (rows.following(row_order), depth.following(depth_order));
        Matrices {
            places,
            batch: batch.following(D),
            rows,
            columns: columns.following(D),
            depth,
            registers,
        }
    }
}

impl Matrices {
    /// Along the rows, the columns and the batch.
    fn tiles(&self) -> [usize; 3] {
        let along = |walk: &Walk| walk.len().div_ceil(SIDE * self.registers);
        [along(&self.rows), along(&self.columns), self.batch.len()]
    }

    /// Sum `n` goes `n` whole results further on.
    fn launch(&self, sums: &Sums, builder: &mut Builder<'_>) -> Outcome<()> {
        let (mut shader, dtype, tile) =
            (Shader::new(), self.places[D].dtype, SIDE * self.registers);
        let own = Type::of(dtype);
        for name in ["rows", "columns"] {
            shader.share(name, "vec3<u32>", tile);
        }
        shader.share("depths", "vec2<u32>", SLIVER);
        let starts = self
            .places
            .each_ref()
            .map(|place| shader.position(place.source, place.layout.offset()))
            .join(", ");
        let mut advance = |walk, steps| shader.advance(walk, steps, &["at.x", "at.y", "at.z"]);
        let to_matrix = advance(&self.batch, "matrix")?;
        let (to_row, to_column) = (
            advance(&self.rows, "corner.x + thread")?,
            advance(&self.columns, "corner.y + thread")?,
        );
        let to_depth = shader.advance(&self.depth, "next + thread", &["at.x", "at.y"])?;
        let ([row_tiles, column_tiles, matrices], [rows, columns]) =
            (self.tiles(), [self.rows.len(), self.columns.len()]);
        let (n_row_tiles, n_column_tiles) = (shader.count(row_tiles)?, shader.count(column_tiles)?);
        let (n_rows, n_columns) = (shader.count(rows)?, shader.count(columns)?);
        let (n_matrices, n_depth) = (shader.count(matrices)?, shader.count(self.depth.len())?);
        let (start, length) = (shader.count(sums.start)?, shader.count(sums.length)?);
        let [a, b] = [(A, &self.rows), (B, &self.columns)]
            .map(|(input, side)| self.feed(&mut shader, input, side));
        let Square { declarations, products, stores } =
            self.square(&shader.output(self.places[D].source, own), &start);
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
            // Each turn asks for a sliver, and multiplies the one before while that arrives.
            for (var next = first; next < end + {SLIVER}u; next += {SLIVER}u) {{
                {} {}
                if thread < {SLIVER}u {{ var at = vec2(0u); {to_depth} depths[thread] = at; }}
                workgroupBarrier();
                {} {}
                if next > first {{ for (var k = 0u; k < {SLIVER}u; k++) {{ {products} }} }}
                workgroupBarrier();
            }}
            {stores}",
            a.declarations, b.declarations, a.stores, b.stores, a.loads, b.loads
        );
        let mut summary = Summary::named("tiled contraction");
        self.places[..D].iter().for_each(|place| summary.reads(place));
        summary.writes(&self.places[D]);
        let depth = (sums.length * sums.count).min(self.depth.len() - sums.start);
        let each = if dtype.kind() == Kind::Complex { 8.0 } else { 2.0 };
        summary.flops =
            [rows, columns, matrices, depth].iter().fold(each, |flops, &n| flops * n as f64);
        builder
            .push(shader.finish(row_tiles * column_tiles * matrices * sums.count, &main)?, summary)
    }

    /// A sliver's width in shared memory. The excess spreads a column over the banks.
    fn pitch(&self) -> usize {
        SIDE * self.registers + 4
    }

    /// Neighbouring threads load along the side or along the depth, whichever is nearer in memory.
    fn feed(&self, shader: &mut Shader, input: usize, side: &Walk) -> Feed {
        let (name, table, part) = [("a", "rows", "x"), ("b", "columns", "y")][input];
        let (place, tile, pitch) = (&self.places[input], SIDE * self.registers, self.pitch());
        let (own, is_along_side) =
            (Type::of(place.dtype), shader.flag(side.pace(input) < self.depth.pace(input)));
        shader.share(&format!("sliver_{name}"), own, SLIVER * pitch);
        let element = shader.load(
            place.source,
            place.dtype,
            own,
            &format!("{table}[at.x].{part} + depths[at.y].{part}"),
        );
        let mut feed = Feed::default();
        for turn in 0..tile * SLIVER / THREADS {
            let number = format!("(thread + {}u)", turn * THREADS);
            _ = writeln!(
                feed.declarations,
                "var {name}_next{turn} = {own}();
                let {name}_at{turn} = select(vec2({number} / {SLIVER}u, {number} % {SLIVER}u), vec2({number} % {tile}u, {number} / {tile}u), {is_along_side});"
            );
            _ = writeln!(
                feed.loads,
                "{{ let at = {name}_at{turn};
                {name}_next{turn} = {own}();
                if at.x < left.{part} && next + at.y < end {{ {name}_next{turn} = {element}; }} }}"
            );
            _ = writeln!(
                feed.stores,
                "sliver_{name}[{name}_at{turn}.y * {pitch}u + {name}_at{turn}.x] = {name}_next{turn};"
            );
        }
        feed
    }

    /// A thread's rows, and its columns, come in runs of up to four, which a compiler can load as one vector.
    fn square(&self, output: &str, start: &str) -> Square {
        let (dtype, run, pitch) = (self.places[D].dtype, self.registers.min(4), self.pitch());
        let own = Type::of(dtype);
        let line = |part: &str, i: usize| {
            format!("(place.{part} * {run}u + {}u)", i / run * run * SIDE + i % run)
        };
        let mut square = Square::default();
        for i in 0..self.registers {
            _ = writeln!(square.products, "let a{i}_ = sliver_a[k * {pitch}u + {}];", line("x", i));
            _ = writeln!(square.products, "let b{i}_ = sliver_b[k * {pitch}u + {}];", line("y", i));
        }
        for (i, j) in (0..self.registers.pow(2)).map(|n| (n / self.registers, n % self.registers)) {
            let (sum, a, b, row, column) = (
                format!("sum{i}_{j}"),
                format!("a{i}_"),
                format!("b{j}_"),
                line("x", i),
                line("y", j),
            );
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

/// The statements that bring one input's slivers to shared memory by way of registers.
#[derive(Default)]
struct Feed {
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

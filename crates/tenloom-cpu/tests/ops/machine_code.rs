//! Generated code gives the bits that the precompiled loops give, with each instruction set that the processor has.

use tenloom_kernels::{CpuTarget, InstructionSet, LinkedSchedule, MachineCode};
use tenloom_ops::{BinaryOp, Comparison, Direction, Op, ReduceOp, UnaryOp};
use tenloom_schedule::{BufferView, Builder, Formula, NodeId, Repeat, Result, Schedule, Watch};
use tenloom_tensor::{DType, Kind, Layout, Primitive, Scalar, Tensor, dispatch};

use crate::compare::{Outcome, compare};
use crate::draw::{Draw, Values};

fn generating_sets() -> Vec<InstructionSet> {
    let sets = [InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Neon];
    sets.into_iter().filter(|set| InstructionSet::available().contains(set)).collect()
}

/// Runs some steps both ways. Gives whether they had machine code, or `None` if they are not valid.
fn agree(
    inputs: &[Tensor],
    steps: impl FnOnce(&mut Builder<'_>, &[BufferView]) -> Result<Vec<BufferView>>,
) -> Option<bool> {
    let target = CpuTarget::default();
    let mut builder = Builder::new(&target);
    let views =
        Vec::from_iter(inputs.iter().map(|x| builder.input(x.dtype(), x.layout()).unwrap()));
    let results = steps(&mut builder, &views).ok()?;
    let schedule = builder.finish(results).unwrap();
    let check = || -> Outcome<bool> {
        let (expected, mut has_code) =
            (run(&schedule, target.machine_code(MachineCode::Never), inputs)?.0, true);
        for set in generating_sets() {
            let (found, bytes) = run(
                &schedule,
                target.instruction_set(set)?.machine_code(MachineCode::Always),
                inputs,
            )?;
            found
                .iter()
                .zip(&expected)
                .try_for_each(|(x, y)| compare(x, y, 0.0))
                .map_err(|it| format!("{set:?}: {it}"))?;
            has_code &= bytes > 0;
        }
        Ok(has_code)
    };
    Some(check().unwrap_or_else(|failure| panic!("{failure}\n{schedule}")))
}

fn run(schedule: &Schedule, target: CpuTarget, inputs: &[Tensor]) -> Outcome<(Vec<Tensor>, usize)> {
    let linked = LinkedSchedule::new(schedule.clone(), target)?;
    let fresh = |dtype, layout: &Layout| Tensor::zeros_in(dtype, layout.clone());
    let results = linked.run(&Vec::from_iter(inputs), &mut [], &fresh, &mut Watch::default())?;
    Ok((results.into_vec(), linked.code_bytes()))
}

/// Each elementwise op, with the number of its operands.
fn ops() -> Vec<(Op, usize)> {
    let unary = UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), 1));
    let binary = BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), 2));
    let comparisons = Comparison::ALL.iter().map(|&op| (Op::Compare(op), 2));
    let conversions = DType::PRIMITIVES.iter().map(|&dtype| (Op::Convert { dtype }, 1));
    unary
        .chain(binary)
        .chain(comparisons)
        .chain(conversions)
        .chain([(Op::Select, 3), (Op::Clamp, 3)])
        .collect()
}

/// A dense vector in which floats have every magnitude, and some are about to overflow an integer or a narrow float.
fn extreme_values(draw: &mut Draw, dtype: DType, length: usize) -> Tensor {
    let mut value = || match (dtype.kind(), draw.below(3)) {
        (Kind::Float, 0) => {
            let exponent = draw
                .pick(&[-1070, -140, -25, -15, 7, 8, 15, 16, 24, 31, 32, 52, 63, 64, 127])
                - draw.below(2) as i32;
            Scalar::Real(
                2_f64.powi(exponent.max(-1000)) * draw.between(-4096, 4096) as f64 / 2048.0,
            )
        }
        _ => draw.value(dtype, Values::Wild),
    };
    dispatch!(dtype, T => Tensor::from_vec(&[length], (0..length).map(|_| T::from_scalar(value())).collect()), _ => unreachable!()).unwrap()
}

#[test]
fn every_op_has_the_same_bits_in_every_dtype() {
    let mut without_code = Vec::new();
    for (seed, (op, count)) in (0..).zip(ops()) {
        for &dtype in DType::PRIMITIVES {
            let mut draw = Draw::new(seed, dtype, 1);
            let length = 150 + draw.below(64);
            let dtype_of =
                |operand| if op == Op::Select && operand == 0 { DType::Bool } else { dtype };
            let inputs = Vec::from_iter(
                (0..count).map(|operand| extreme_values(&mut draw, dtype_of(operand), length)),
            );
            // A few cheap ops beside it make even a function that is only called worth generating code for.
            let has_code = agree(&inputs, |builder, views| {
                let mut formula = Formula::default();
                let operands = views
                    .iter()
                    .map(|view| formula.input(view.dtype))
                    .collect::<Result<Vec<_>>>()?;
                formula.apply(&op, &operands).and_then(|result| formula.store(result))?;
                let start = formula.convert(operands[0], DType::F32)?;
                (0..12).try_fold(start, |x, _| formula.apply(&Op::Unary(UnaryOp::Sqrt), &[x]))?;
                builder.fused(formula, &[length], views, &[], &[None])
            });
            without_code.extend((has_code == Some(false)).then(|| (op.clone(), dtype)));
        }
    }
    assert_eq!(without_code, []);
}

/// Some ops on the nodes so far, which are converted as needed.
fn grow(draw: &mut Draw, formula: &mut Formula, nodes: &mut Vec<NodeId>, count: usize) {
    let (ops, goal) = (ops(), nodes.len() + count);
    let arithmetic = [BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul].map(|op| (Op::Binary(op), 2));
    while nodes.len() < goal {
        let (op, operands) = if draw.below(2) == 0 {
            &arithmetic[draw.below(3)]
        } else {
            &ops[draw.below(ops.len())]
        };
        let dtype = formula.dtype(draw.pick(nodes)).unwrap();
        let mut operand = |position| {
            let dtype = if *op == Op::Select && position == 0 { DType::Bool } else { dtype };
            match draw.below(6) {
                0 => formula.constant(dtype, draw.value(dtype, Values::Regular)).unwrap(),
                _ => formula.convert(draw.pick(nodes), dtype).unwrap(),
            }
        };
        let operands = Vec::from_iter((0..*operands).map(&mut operand));
        nodes.extend(formula.apply(op, &operands));
    }
}

fn any_dtype(draw: &mut Draw) -> DType {
    if draw.below(4) == 0 { draw.pick(DType::PRIMITIVES) } else { draw.dtype }
}

fn seeded(seed: u64) -> Draw {
    let mut draw = Draw::new(seed, DType::F64, 1);
    draw.dtype = draw.pick(&[
        DType::F32,
        DType::F32,
        DType::F64,
        DType::F64,
        DType::Complex32,
        DType::Complex64,
        DType::I32,
    ]);
    draw
}

/// `TENLOOM_ROUNDS=100` runs a hundred times as many.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("TENLOOM_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

#[test]
fn random_loops_have_the_same_bits() {
    let mut with_code = 0;
    for seed in seeds(600) {
        let mut draw = seeded(seed);
        let mut shape = vec![
            draw.pick(&[1, 2, 3, 4, 6]),
            1 + draw.below(20),
            draw.pick(&[5, 16, 40, 70, 130]) + draw.below(30),
        ];
        if seed % 16 == 0 {
            shape = vec![draw.pick(&[1, 2, 3]), draw.pick(&[1, 2]), 2000 + draw.below(9000)];
        }
        let shape = Vec::from_iter(draw.order(3).into_iter().map(|axis| shape[axis]));
        let values = draw.pick(&[Values::Wild, Values::Summable, Values::Regular]);
        let count = draw.pick(&[1, 2, 3, 14]);
        let inputs = Vec::from_iter((0..count).map(|_| {
            let dtype = any_dtype(&mut draw);
            draw.tensor_of(dtype, &shape, values)
        }));
        let has_code = agree(&inputs, |builder, views| {
            let (mut formula, reduced) = (Formula::default(), draw.axes(3));
            let mut nodes =
                views.iter().map(|view| formula.input(view.dtype)).collect::<Result<Vec<_>>>()?;
            let count = draw.pick(&[0, 1, 3, 8, 40]);
            grow(&mut draw, &mut formula, &mut nodes, count);
            for node in nodes.into_iter().rev().take(draw.pick(&[1, 2, 5])) {
                // A sum of what is finite shows its order.
                let is_finite = formula
                    .apply(&Op::Unary(UnaryOp::IsFinite), &[node])
                    .ok()
                    .filter(|_| draw.below(4) > 0);
                let (dtype, op) = (
                    formula.dtype(node)?,
                    draw.pick(&[&[ReduceOp::Sum; 6], ReduceOp::ALL].concat()),
                );
                let third = formula.constant(dtype, Scalar::Real(1.0 / 3.0))?;
                let term = is_finite
                    .map_or(Ok(node), |mask| formula.apply(&Op::Select, &[mask, node, third]))?;
                let total =
                    if op.is_statistic() && op != ReduceOp::Mean || op == ReduceOp::SumOfSquares {
                        dtype.real()
                    } else {
                        dtype
                    };
                if draw.below(3) == 0 || formula.reduce(op, term, total).is_err() {
                    formula.store(node)?;
                }
            }
            let outputs = vec![None; formula.outputs().len()];
            builder.fused(formula, &shape, views, &reduced, &outputs)
        });
        with_code += u64::from(has_code.unwrap());
    }
    assert!(with_code > seeds(600).end * 3 / 4, "{with_code}");
}

/// Each loop has carries, a sequence, a table that it reads and updates at a computed position, a branch and an exit.
#[test]
fn random_scalar_loops_have_the_same_bits() {
    let mut with_code = 0;
    for seed in seeds(200) {
        let mut draw = seeded(seed);
        let (turns, carries) = (if seed % 50 == 0 { 5000 } else { 9 }, draw.pick(&[1, 2, 3, 12]));
        let shape = draw.pick(&[&[][..], &[], &[2], &[3]]);
        let mut shapes = vec![[&[turns], shape].concat(), [&[5], shape].concat()];
        shapes.resize(2 + carries, shape.into());
        let mut inputs = Vec::from_iter(shapes.iter().map(|shape| {
            let dtype = any_dtype(&mut draw);
            draw.tensor_of(dtype, shape, Values::Regular)
        }));
        let index_dtype = draw.index_dtype();
        inputs.push(draw.tensor_of(index_dtype, &[turns], Values::Indices));
        let has_code = agree(&inputs, |builder, views| {
            let ([sequence, first @ .., positions], direction) =
                (views, draw.pick(&[Direction::Ascending, Direction::Descending]))
            else {
                unreachable!()
            };
            let zero = builder.zero(sequence.dtype)?;
            let stack = builder.filled(sequence.dtype, sequence.shape(), &zero)?;
            let sequences = [sequence.clone(), positions.clone(), stack.clone()];
            let inner = builder.open_loop(
                first,
                Repeat::Rows { count: turns, sequences: &sequences, direction },
            )?;
            let [table, carried @ .., row, position, stacked] = &inner[..] else { unreachable!() };
            let starts = vec![position.clone(); table.rank()];
            let window = [&[1], shape].concat();
            let entry = builder.scratch(table.dtype, &window)?;
            let slice =
                Op::DynamicSlice { sizes: window.iter().map(|&extent| extent.into()).collect() };
            builder.op(
                slice,
                [std::slice::from_ref(table), &starts].concat(),
                vec![entry.clone()],
            )?;

            let read = [carried, &[row.clone(), entry.index_axis(0, 0)?]].concat();
            let mut formula = Formula::default();
            let mut nodes =
                read.iter().map(|view| formula.input(view.dtype)).collect::<Result<Vec<_>>>()?;
            grow(&mut draw, &mut formula, &mut nodes, 5);
            for dtype in read.iter().map(|view| view.dtype).chain([DType::Bool]) {
                formula.convert(draw.pick(&nodes), dtype).and_then(|node| formula.store(node))?;
            }
            let results = builder.fused(formula, shape, &read, &[], &vec![None; read.len() + 1])?;
            let [next @ .., output, update, mask] = &results[..] else { unreachable!() };
            let any = builder.reduce(
                ReduceOp::Any,
                mask,
                &Vec::from_iter(0..shape.len()),
                DType::Bool,
            )?;
            let chosen = builder.scratch(row.dtype, shape)?;
            builder.open_branch(&any)?;
            builder.copy(output, &chosen)?;
            builder.otherwise()?;
            builder.copy(row, &chosen)?;
            builder.close_branch()?;
            builder.copy(&chosen, stacked)?;
            if seed % 3 == 0 {
                builder.exit_unless(&any)?;
            }
            let updated = builder.dense_copy(table)?;
            builder.op(
                Op::DynamicUpdateSlice,
                [&[update.repeat_to(&window)?], &starts[..]].concat(),
                vec![updated.clone()],
            )?;
            let mut next = [&[updated], next].concat();
            if carries > 1 && carried[0].dtype == carried[1].dtype {
                next[2] = carried[0].clone();
            }
            Ok([builder.close_loop(&next)?, vec![stack]].concat())
        });
        with_code += u64::from(has_code.unwrap());
    }
    assert!(with_code > seeds(200).end * 3 / 4, "{with_code}");
}

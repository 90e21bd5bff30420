//! A tensor as the matrices between two sets of its legs, and the way from their factors back to tensors.

use tenloom_array::{Array, Axes, Error, Result, apply_op, check, s, stop_gradient};
use tenloom_linalg::BlockDiagonal;
use tenloom_ops::Op;
use tenloom_ops::grouped::{CopiedBlock, ProductGroup, Tile, TiledVector};
use tenloom_ops::linalg::{MatrixError, epsilon};
use tenloom_tensor::Order;

use crate::charge::tuple;
use crate::copies::Copies;
use crate::leg::Counts;
use crate::matrices::{MatrixForm, Signs};
use crate::structure::{Structure, other_axes};
use crate::truncation::Selection;
use crate::{Charge, Direction, Keep, Leg, Problem, SymmetricTensor};

pub(crate) struct Sides<'a> {
    structure: &'a Structure,
    /// Those of the rows, and those of the columns.
    pub axes: [Vec<usize>; 2],
    pub form: MatrixForm,
    pub matrices: BlockDiagonal,
}

impl<'a> Sides<'a> {
    pub(crate) fn new(tensor: &'a SymmetricTensor, left: Vec<usize>, signs: Signs) -> Result<Self> {
        let right = other_axes(tensor.rank(), &left);
        Self::between(tensor, [left, right], signs)
    }

    pub(crate) fn between(
        tensor: &'a SymmetricTensor,
        axes: [Vec<usize>; 2],
        signs: Signs,
    ) -> Result<Self> {
        let form = MatrixForm::new(&tensor.structure, [&axes[0], &axes[1]], signs)?;
        let matrices = BlockDiagonal::new(
            &form.copies.apply(tensor.elements()?)?,
            form.shapes.values().copied().collect(),
        )?;
        Ok(Self { structure: &tensor.structure, axes, form, matrices })
    }

    pub(crate) fn of_operator(tensor: &'a SymmetricTensor, left: Axes) -> Result<Self> {
        let sides = Self::new(tensor, left.resolve(tensor.rank())?, Signs::Acting)?;
        let ([rows, columns], Structure { legs, charge, .. }) = (&sides.axes, sides.structure);
        if rows.len() != columns.len() {
            return Err(Problem::NotSquare([rows.len(), columns.len()]).into());
        } else if !charge.is_neutral() {
            return Err(
                Problem::TotalCharge { found: charge.clone(), needed: charge.zero() }.into()
            );
        }
        for (&row, &column) in rows.iter().zip(columns) {
            legs[row]
                .check_dual(&legs[column], || [row, column].map(|axis| format!("leg {axis}")))?;
        }
        Ok(sides)
    }

    /// Applies a function to the matrices. If one fails outside a trace, the error names its sector.
    pub(crate) fn factorise<T>(&self, function: fn(&BlockDiagonal) -> Result<T>) -> Result<T> {
        function(&self.matrices).map_err(|error| {
            let named = MatrixError::of(&error).and_then(|failure| {
                let charge = self.form.shapes.keys().nth(*failure.index.last()?)?.clone();
                Some(Problem::Matrix { charge, defect: failure.defect })
            });
            named.map_or(error, Error::from)
        })
    }

    /// Each matrix must be Hermitian in half of its own digits, or in all but the last few of the whole tensor's norm.
    pub(crate) fn check_hermitian(&self) -> Result<()> {
        let (shapes, a) = (&self.form.shapes, stop_gradient(self.matrices.elements().clone())?);
        if shapes.is_empty() {
            return Ok(());
        }
        // The norm alone could overflow.
        let a = a.divide(a.abs()?.max(..)?)?;
        let (a, epsilon) = (a.divide(a.norm(..)?)?, epsilon(a.dtype()));
        let allowed = self.norms(&a)?.multiply(epsilon.sqrt())?.add(64.0 * epsilon)?;
        // A NaN passes here, and is reported by the factorisation.
        let is_skew = self.norms(&a.subtract(self.transposes(&a)?.conj()?)?)?.greater(allowed)?;
        let (numbers, count) = (
            Vec::from_iter(shapes.keys().flat_map(Charge::values)),
            self.structure.charge.values().count(),
        );
        let charge =
            Array::from_vec([shapes.len(), count], numbers)?.take(&is_skew.argmax(0)?, 0)?;
        let shown =
            (0..count).map(|number| charge.slice(s![number])).collect::<Result<Vec<_>>>()?;
        let blanks = tuple(shown.iter().map(|_| "{}"));
        let message =
            format!("split_eigh: the operator is not Hermitian in the sector of charge {blanks}");
        check(&is_skew.any(..)?.invert()?, &message, &Vec::from_iter(&shown))
    }

    /// That of each matrix in a vector, whose squares must be in range.
    fn norms(&self, elements: &Array) -> Result<Array> {
        let sizes = self.form.shapes.values().map(|[m, n]| [1, m * n, 1]).collect();
        let group = ProductGroup::new(sizes, [Order::RowMajor; 2]).map_err(Error::custom)?.into();
        apply_op(Op::GroupedProduct { group }, [&elements.abs()?; 2])?[0].sqrt()
    }

    /// That of each square matrix in a vector.
    fn transposes(&self, elements: &Array) -> Result<Array> {
        let mut len = 0;
        let blocks = Vec::from_iter(self.form.shapes.values().map(|shape @ &[n, _]| {
            len += n * n;
            CopiedBlock {
                shape,
                tiles: [Tile { start: len - n * n, pitch: n }; 2],
                is_negated: false,
            }
        }));
        let vectors =
            [0, 1].map(|axis| TiledVector { len, rows: vec![axis], columns: vec![1 - axis] });
        Copies::new(vectors, blocks)?.apply(elements)
    }

    pub(crate) fn resolve(&self, keep: Keep) -> Result<Selection, Problem> {
        keep.resolve(self.structure, &self.axes[0])
    }

    /// The number of values of each matrix.
    pub(crate) fn counts(&self) -> Counts {
        self.form.shapes.iter().map(|(flow, &[m, n])| (flow.clone(), m.min(n))).collect()
    }

    /// The tensor of the left factors, which have so many columns each.
    pub(crate) fn left(&self, ranks: &[usize], factors: &Array) -> Result<SymmetricTensor> {
        let legs = [self.structure.legs_at(&self.axes[0]), vec![self.bond(Direction::In, ranks)?]];
        from_matrices(legs, self.structure.charge.zero(), factors)
    }

    /// The tensor of the right factors, which have so many rows each.
    pub(crate) fn right(&self, ranks: &[usize], factors: &Array) -> Result<SymmetricTensor> {
        let legs = [vec![self.bond(Direction::Out, ranks)?], self.structure.legs_at(&self.axes[1])];
        from_matrices(legs, self.structure.charge.clone(), factors)
    }

    fn bond(&self, direction: Direction, ranks: &[usize]) -> Result<Leg, Problem> {
        Leg::of(direction, self.form.shapes.keys().cloned().zip(ranks.iter().copied()).collect())
    }
}

/// `legs` are those of the rows, and those of the columns.
fn from_matrices(legs: [Vec<Leg>; 2], charge: Charge, matrices: &Array) -> Result<SymmetricTensor> {
    SymmetricTensor::build(legs.concat(), charge, |structure| {
        let axes = Vec::from_iter(0..structure.legs.len());
        let form =
            MatrixForm::new(structure, axes.split_at(legs[0].len()).into(), Signs::Permuted)?;
        form.copies.reversed().apply(matrices)
    })
}

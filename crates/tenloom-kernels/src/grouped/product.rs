//! Many matrix products of different sizes.

use tenloom_ops::grouped::ProductGroup;
use tenloom_schedule::{BlockAxis, BlockProduct, Step};

use super::{Batch, Part, Parts};
use crate::executor::{Addresses, OpKernel};
use crate::products::Contraction;
use crate::{CpuTarget, Result};

/// A wide product with no more rows and terms than this would take as long to pack as to multiply.
const THIN: usize = 32;
/// So it is cut into strips of this many columns, which are multiplied where they lie. Every kernel's panels divide it.
const STRIP: usize = 96;

#[derive(Debug)]
pub(crate) struct GroupedProduct(Parts<Contraction>);

impl GroupedProduct {
    /// The step must be verified.
    pub(crate) fn new(target: CpuTarget, group: &ProductGroup, step: &Step) -> Result<Self> {
        let ((batch, item), mut parts) = (Batch::of(step)?, Vec::new());
        let views = [&item.inputs[0], &item.inputs[1], &item.outputs[0]];
        let mut add = |product: BlockProduct, strips: &[BlockAxis<3>]| -> Result<()> {
            let own = product.step(views, strips)?;
            let kernel = Contraction::among_many(target, &own)?;
            let work = kernel.work();
            parts.push(Part::new(kernel, work, [&own, &item]));
            Ok(())
        };
        for mut product in BlockProduct::all(group) {
            let BlockAxis { extent, strides } = product.columns;
            if extent > 2 * STRIP && product.rows.extent.max(product.depth.extent) <= THIN {
                let strips =
                    BlockAxis { extent: extent / STRIP, strides: strides.map(|it| it * STRIP) };
                product.columns.extent = STRIP;
                add(product, &[strips])?;
                product.columns.extent = extent % STRIP;
                (0..3)
                    .for_each(|side| product.starts[side] += strips.extent * strips.strides[side]);
            }
            if product.columns.extent > 0 {
                add(product, &[])?;
            }
        }
        Ok(Self(Parts::new(batch, parts)))
    }
}

impl OpKernel for GroupedProduct {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: each product's views lie within the step's, which are bound, and no two share an element of the result.
        self.0.run(addresses, self.0.dominant(), |product, own, _| unsafe { product.run(own) })
    }

    fn work(&self) -> usize {
        self.0.work()
    }
}

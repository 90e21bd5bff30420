//! GPT-2, with a cache of the keys and values of earlier tokens.

use std::f64::consts::FRAC_2_PI;

use tenloom::{Array, Result, einsum, keepdims, s, select};

use crate::weights::Weights;

/// A weight and a bias.
type Layer = [Array; 2];

/// The keys and the values of one block, each `[heads, positions, features]`.
pub(crate) type Cache = [Array; 2];

struct Block {
    norms: [Layer; 2],
    attention: [Layer; 2],
    perceptron: [Layer; 2],
}

pub(crate) struct Model {
    heads: usize,
    tokens: Array,
    positions: Array,
    blocks: Vec<Block>,
    norm: Layer,
}

fn linear(x: &Array, [weight, bias]: &Layer) -> Result<Array> {
    x.matmul(weight)?.add(bias)
}

fn layer_norm(x: &Array, [gain, bias]: &Layer) -> Result<Array> {
    let centred = x - x.mean(keepdims(-1))?;
    let variance = (&centred * &centred).mean(keepdims(-1))?;
    (centred * (variance + 1e-5).rsqrt()?).multiply(gain)?.add(bias)
}

fn gelu(x: &Array) -> Result<Array> {
    Ok(0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).tanh()?))
}

impl Model {
    pub(crate) fn new(mut weights: Weights, heads: usize) -> Result<Self> {
        let mut blocks = Vec::new();
        while weights.has(&format!("h.{}.ln_1", blocks.len())) {
            let mut layer = |name: &str| weights.pair(&format!("h.{}.{name}", blocks.len()));
            let norms = [layer("ln_1")?, layer("ln_2")?];
            let attention = [layer("attn.c_attn")?, layer("attn.c_proj")?];
            let perceptron = [layer("mlp.c_fc")?, layer("mlp.c_proj")?];
            blocks.push(Block { norms, attention, perceptron });
        }
        let (tokens, positions) = (weights.take("wte.weight")?, weights.take("wpe.weight")?);
        Ok(Self { heads, tokens, positions, blocks, norm: weights.pair("ln_f")? })
    }

    /// The most tokens that a text may have.
    pub(crate) fn context(&self) -> Result<usize> {
        self.positions.dim(0)?.value()
    }

    /// Room for a text of this length. Its size never changes, so one prepared program serves every later token.
    pub(crate) fn empty_caches(&self, length: usize) -> Result<Vec<Cache>> {
        let features = self.tokens.dim(1)?.floor_div(self.heads);
        let zeros = Array::zeros((self.heads, length, features))?.astype(self.tokens.dtype())?;
        Ok(vec![[zeros.clone(), zeros]; self.blocks.len()])
    }

    /// Reads `tokens` that stand from position `start` on. Gives the logits of the next token, and the new caches.
    pub(crate) fn step(
        &self,
        (tokens, start, caches): (Array, Array, Vec<Cache>),
    ) -> Result<(Array, Vec<Cache>)> {
        let positions = Array::arange(tokens.dim(0)?)? + &start;
        let mut x = self.tokens.take(&tokens, 0)? + self.positions.take(&positions, 0)?;
        let mut updated = Vec::new();
        for (block, cache) in self.blocks.iter().zip(&caches) {
            let projected = linear(&layer_norm(&x, &block.norms[0])?, &block.attention[0])?;
            let (mixed, cache) = self.attend(&projected, &start, cache)?;
            x += linear(&mixed, &block.attention[1])?;
            let hidden = gelu(&linear(&layer_norm(&x, &block.norms[1])?, &block.perceptron[0])?)?;
            x += linear(&hidden, &block.perceptron[1])?;
            updated.push(cache);
        }
        Ok((self.tokens.matmul(&layer_norm(&x.slice(s![-1])?, &self.norm)?)?, updated))
    }

    /// `projected` has each token's queries, keys and values.
    fn attend(
        &self,
        projected: &Array,
        start: &Array,
        [keys, values]: &Cache,
    ) -> Result<(Array, Cache)> {
        let (count, features) = (projected.dim(0)?, keys.dim(2)?.value()?);
        let parts =
            projected.reshape((&count, 3, self.heads, features))?.transpose([1, 2, 0, 3])?;
        let zero = start.full_like(0)?;
        let keys = keys.dynamic_update_slice([&zero, start, &zero], &parts.slice(s![1])?)?;
        let values = values.dynamic_update_slice([&zero, start, &zero], &parts.slice(s![2])?)?;

        let scores =
            einsum("hid,hjd->hij", [&parts.slice(s![0])?, &keys])? / (features as f64).sqrt();
        let own = (Array::arange(&count)? + start).expand_dims(1)?;
        let is_earlier = Array::arange(keys.dim(1)?)?.less_equal(own)?;
        let shares = select(&is_earlier, scores, f64::NEG_INFINITY)?.softmax(-1)?;
        let mixed = einsum("hij,hjd->ihd", [&shares, &values])?;
        Ok((mixed.reshape((count, self.heads * features))?, [keys, values]))
    }
}

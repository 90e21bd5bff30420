//! Continues a text with GPT-2, taking the likeliest token each time; `model.rs` has the network.
//!
//! ```sh
//! hf download openai-community/gpt2 model.safetensors config.json vocab.json --local-dir gpt2
//! cargo run --release --example gpt2 -- gpt2 "The tensor network" 40
//! ```

mod model;
mod vocabulary;
#[path = "../weights/mod.rs"]
mod weights;

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use model::Model;
use tenloom::{Array, Error, Result, jit};
use vocabulary::Vocabulary;
use weights::Weights;

/// Hands `take` each new token with the logits that it was chosen from.
fn generate(
    model: &Model,
    prompt: &[i64],
    count: usize,
    mut take: impl FnMut(i64, &Array) -> Result<()>,
) -> Result<()> {
    let (length, context) = (prompt.len().saturating_add(count), model.context()?);
    if prompt.is_empty() || length > context {
        return Err(Error::custom(format!(
            "the text must not be empty, and may grow to {context} tokens"
        )));
    }
    let step = jit(|inputs| model.step(inputs));
    let (mut unread, mut start, mut caches) = (prompt.to_vec(), 0, model.empty_caches(length)?);
    for _ in 0..count {
        let (tokens, read) =
            (Array::from_vec([unread.len()], unread.clone())?, unread.len() as i64);
        let logits;
        (logits, caches) = step.call((tokens, Array::scalar(start)?, caches))?;
        let token = logits.argmax(0)?.item()?;
        take(token, &logits)?;
        (unread, start) = (vec![token], start + read);
    }
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (arguments, start) = (Vec::from_iter(std::env::args().skip(1)), Instant::now());
    let [folder, text, count] = &arguments[..] else {
        return Err("usage: gpt2 FOLDER TEXT TOKENS".into());
    };
    let folder = Path::new(folder);
    let read =
        |name: &str| std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let config: serde_json::Value = serde_json::from_slice(&read("config.json")?)?;
    let heads = config["n_head"].as_u64().ok_or("config.json has no n_head")?;
    let vocabulary = Vocabulary::new(serde_json::from_slice(&read("vocab.json")?)?);
    let model = Model::new(Weights::load(folder)?, heads.try_into()?)?;

    let (mut out, mut times) = (std::io::stdout(), vec![start.elapsed()]);
    write!(out, "{text}")?;
    generate(&model, &vocabulary.encode(text)?, count.parse()?, |token, _| {
        times.push(start.elapsed());
        out.write_all(vocabulary.bytes(token)).and_then(|()| out.flush()).map_err(Error::custom)
    })?;
    writeln!(out)?;
    if let [loaded, first, .., last] = times[..] {
        let (prompt, each) = (first - loaded, (last - first) / (times.len() as u32 - 2));
        eprintln!(
            "Loading took {loaded:.0?}, the prompt {prompt:.0?}, and each further token {each:.1?}."
        );
    }
    Ok(())
}

#[test]
fn the_cache_gives_what_the_reference_gets_from_the_whole_text() -> Result<()> {
    let mut shapes =
        vec![("wte.weight".to_owned(), vec![11, 8]), ("wpe.weight".to_owned(), vec![9, 8])];
    let block =
        [("ln_1", &[8][..]), ("ln_2", &[8]), ("attn.c_attn", &[8, 24]), ("attn.c_proj", &[8, 8])];
    let block = block.into_iter().chain([("mlp.c_fc", &[8, 16][..]), ("mlp.c_proj", &[16, 8])]);
    let layers = block.flat_map(|(name, shape)| [0, 1].map(|i| (format!("h.{i}.{name}"), shape)));
    for (name, shape) in layers.chain([("ln_f".to_owned(), &[8][..])]) {
        shapes.extend([
            (format!("{name}.weight"), shape.into()),
            (format!("{name}.bias"), vec![shape[shape.len() - 1]]),
        ]);
    }
    let drawn = (0..)
        .zip(shapes)
        .map(|(seed, (name, shape))| Ok((name, Array::normal(shape, tenloom::DType::F64, seed)?)));
    let model = Model::new(Weights(drawn.collect::<Result<_>>()?), 2)?;

    let reference = tenloom::Runtime::new(tenloom_reference::ReferenceBackend).device();
    let (whole, mut text) = (jit(|inputs| model.step(inputs)).on(&reference), vec![3, 1, 4]);
    generate(&model, &text.clone(), 4, |token, logits| {
        let tokens = Array::from_vec([text.len()], text.clone())?;
        let (expected, _) =
            whole.call((tokens, Array::scalar(0_i64)?, model.empty_caches(text.len())?))?;
        let pairs = logits.to_vec::<f64>()?.into_iter().zip(expected.to_vec::<f64>()?);
        pairs.for_each(|(x, y)| assert!((x - y).abs() < 1e-10, "{x} is not {y} after {text:?}"));
        text.push(token);
        Ok(())
    })?;
    assert_eq!(text.len(), 7);
    assert!(generate(&model, &text, 3, |_, _| Ok(())).is_err());
    Ok(())
}

//! Classifies an image with ResNet-18 or ResNet-34, and prints the five likeliest of ImageNet's classes by number.
//!
//! The image is an array of `[height, width, 3]` RGB values from 0 to 255, best of 224 by 224 pixels.
//!
//! ```sh
//! hf download timm/resnet18.a1_in1k model.safetensors --local-dir resnet18
//! cargo run --release --example resnet -- resnet18 image.npy
//! ```

mod weights;

use std::time::Instant;

use tenloom::{Array, Channels, ConvOptions, DType, Error, PoolOptions, Result, jit, load};
use weights::Weights;

/// A convolution with the batch normalisation after it folded in. Images have their channels last.
struct Convolution {
    kernel: Array,
    bias: Array,
    options: ConvOptions,
}

impl Convolution {
    fn new(weights: &mut Weights, [name, norm]: [&str; 2], stride: usize) -> Result<Self> {
        let [gain, bias] = weights.pair(norm)?;
        let scale = gain / (weights.take(&format!("{norm}.running_var"))? + 1e-5).sqrt()?;
        let bias = bias - weights.take(&format!("{norm}.running_mean"))? * &scale;
        // A compiled call's result is row-major, so this also puts the kernel in the order in which it is read.
        let fold =
            jit(|[kernel, scale]: [Array; 2]| kernel.transpose([2, 3, 1, 0])?.multiply(scale));
        let kernel = fold.call([weights.take(&format!("{name}.weight"))?, scale])?;
        let options = ConvOptions::default().stride(stride).padding(kernel.shape()?[0] / 2);
        Ok(Self { kernel, bias, options: options.channels(Channels::Last) })
    }

    fn apply(&self, x: &Array) -> Result<Array> {
        x.conv(&self.kernel, self.options.clone())?.add(&self.bias)
    }
}

struct Block {
    first: Convolution,
    second: Convolution,
    shortcut: Option<Convolution>,
}

struct Model {
    stem: Convolution,
    blocks: Vec<Block>,
    classifier: [Array; 2],
}

impl Model {
    fn new(mut weights: Weights) -> Result<Self> {
        let mut blocks = Vec::new();
        for stage in 1..=4 {
            for name in (0..).map(|number| format!("layer{stage}.{number}")) {
                if !weights.has(&format!("{name}.conv1")) {
                    break;
                }
                let halves = weights.has(&format!("{name}.downsample.0"));
                let mut convolution = |parts: [&str; 2], stride| {
                    let [own, norm] = parts.map(|part| format!("{name}.{part}"));
                    Convolution::new(&mut weights, [&own, &norm], stride)
                };
                blocks.push(Block {
                    first: convolution(["conv1", "bn1"], if halves { 2 } else { 1 })?,
                    second: convolution(["conv2", "bn2"], 1)?,
                    shortcut: halves
                        .then(|| convolution(["downsample.0", "downsample.1"], 2))
                        .transpose()?,
                });
            }
        }
        let stem = Convolution::new(&mut weights, ["conv1", "bn1"], 2)?;
        Ok(Self { stem, blocks, classifier: weights.pair("fc")? })
    }

    fn logits(&self, image: Array) -> Result<Array> {
        let mean = Array::from_vec([3], vec![0.485_f32, 0.456, 0.406])?;
        let deviation = Array::from_vec([3], vec![0.229_f32, 0.224, 0.225])?;
        let x =
            (image.astype(DType::F32)? / 255).subtract(mean)?.divide(deviation)?.expand_dims(0)?;
        let pool = PoolOptions::default().stride(2).padding(1).channels(Channels::Last);
        let mut x = self.stem.apply(&x)?.maximum(0)?.max_pool(3, pool)?;
        for Block { first, second, shortcut } in &self.blocks {
            let residual = second.apply(&first.apply(&x)?.maximum(0)?)?;
            x = residual
                .add(shortcut.as_ref().map_or(Ok(x.clone()), |it| it.apply(&x))?)?
                .maximum(0)?;
        }
        self.classifier[0].matmul(&x.mean([0, 1, 2])?)?.add(&self.classifier[1])
    }
}

fn main() -> Result<()> {
    let [folder, image] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err(Error::custom("usage: resnet FOLDER IMAGE.npy"));
    };
    let (model, image) = (Model::new(Weights::load(folder.as_ref())?)?, load(image)?);
    let classify = jit(|image| model.logits(image));
    let (logits, classes) = classify.call(image.clone())?.top_k(5, 0)?;
    for (class, logit) in classes.to_vec::<i64>()?.into_iter().zip(logits.to_vec::<f32>()?) {
        println!("class {class:3}, logit {logit:.5}");
    }
    let start = Instant::now();
    (0..10).try_for_each(|_| classify.call(image.clone()).map(drop))?;
    eprintln!("Each further image takes {:.1?}.", start.elapsed() / 10);
    Ok(())
}

#[test]
fn a_small_random_network_agrees_with_the_reference() -> Result<()> {
    let convolutions = [
        ("conv1", "bn1", [4, 3, 7, 7]),
        ("layer1.0.conv1", "layer1.0.bn1", [4, 4, 3, 3]),
        ("layer1.0.conv2", "layer1.0.bn2", [4, 4, 3, 3]),
        ("layer2.0.conv1", "layer2.0.bn1", [6, 4, 3, 3]),
        ("layer2.0.conv2", "layer2.0.bn2", [6, 6, 3, 3]),
        ("layer2.0.downsample.0", "layer2.0.downsample.1", [6, 4, 1, 1]),
    ];
    let mut shapes = vec![("fc.weight".to_owned(), vec![5, 6]), ("fc.bias".to_owned(), vec![5])];
    for (name, norm, shape) in convolutions {
        shapes.push((format!("{name}.weight"), shape.into()));
        shapes.extend(
            ["weight", "bias", "running_mean", "running_var"]
                .map(|it| (format!("{norm}.{it}"), vec![shape[0]])),
        );
    }
    let drawn = (0..).zip(shapes).map(|(seed, (name, shape)): (i64, (String, Vec<usize>))| {
        let offset = if shape.len() == 1 { 0.5 } else { -0.5 };
        Ok((name, Array::uniform(shape, DType::F32, seed)? + offset))
    });
    let model = Model::new(Weights(drawn.collect::<Result<_>>()?))?;
    let image = Array::uniform([17, 20, 3], DType::F32, 99)? * 255;
    let reference = tenloom::Runtime::new(tenloom_reference::ReferenceBackend).device();
    let expected = jit(|image| model.logits(image)).on(&reference).call(image.clone())?;
    let expected = Array::from_vec([5], expected.to_vec::<f32>()?)?;
    let error = (jit(|image| model.logits(image)).call(image)? - &expected).norm(..)?
        / expected.norm(..)?;
    assert!(error.item::<f32>()? < 1e-5, "{error}");
    Ok(())
}

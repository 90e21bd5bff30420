//! Convolutions, poolings and searches.

use tenloom::{Border, Channels, ConvOptions, DType, Overlap, PoolOptions, Side, s};

use crate::harness::{Nearness, Row, check};
use crate::rows::rows;

fn conv() -> ConvOptions {
    ConvOptions::default()
}

fn pool() -> PoolOptions {
    PoolOptions::default()
}

#[test]
fn convolutions() {
    let rows = rows! {
        [images kernel] "conv(images, kernel)" => images.conv(kernel, conv());
        [images kernel] "conv(images, kernel, (2, 3), [(1, 1), (2, 2)], (1, 2))" => images.conv(kernel, conv().stride([2, 3]).padding([1, 2]).dilation([1, 2]));
        [images kernel] "conv(images, kernel, (2, 2), [(0, 1), (0, 1)])" => images.conv(kernel, conv().stride(2).padding(Border::Same));
        [images kernel] "conv(images, kernel[:, :2], groups=2)" => images.conv(&kernel.slice(s![.., ..2])?, conv().groups(2));
        [images kernel] "conv(images, kernel[:4, :1], groups=4)" => images.conv(&kernel.slice(s![..4, ..1])?, conv().groups(4));
        [images kernel] "conv(images.astype('i4'), kernel.astype('f4'))" => images.astype(DType::I32)?.conv(&kernel.astype(DType::F32)?, conv());
        [images kernel] "conv(images, kernel, padding=[(1, 1), (0, 1)]).transpose(0, 2, 3, 1)" =>
            images.transpose([0, 2, 3, 1])?.conv(&kernel.transpose([2, 3, 1, 0])?, conv().padding(Border::Same).channels(Channels::Last));
        [images kernel] "conv(images, kernel, groups=3)" => images.conv(kernel, conv().groups(3));
        [images kernel] "conv(images, kernel, dilation=(4, 4))" => images.conv(kernel, conv().dilation(4));
        [images kernel] "conv(images, kernel, (0, 0))" => images.conv(kernel, conv().stride(0));
        [images cube] "conv(images, cube)" => images.conv(cube, conv());

        [images kernel] "conv_transpose(images, kernel[:4, :1], (1, 16, 17), (2, 2), [(1, 1), (1, 1)], (1, 2))" =>
            images.conv_transpose(&kernel.slice(s![..4, ..1])?, conv().stride(2).padding(1).dilation([1, 2]).output_padding([1, 0]));
        [images kernel] "conv_transpose(images, kernel[:4, :1], (2, 16, 27), (2, 3), [(0, 1), (0, 0)], (1, 1), 2)" =>
            images.conv_transpose(&kernel.slice(s![..4, ..1])?, conv().stride([2, 3]).padding(Border::Same).groups(2));

        [waves ties] "np.convolve(waves[0], ties[0])" => waves.slice(s![0])?.convolve(&ties.slice(s![0])?, Overlap::Full);
        [waves ties] "np.convolve(waves[0], ties[0], 'same')" => waves.slice(s![0])?.convolve(&ties.slice(s![0])?, Overlap::Same);
        [waves ties] "np.convolve(ties[0], waves[0], 'valid')" => ties.slice(s![0])?.convolve(&waves.slice(s![0])?, Overlap::Valid);
        [waves ties] "np.correlate(waves[0], ties[0], 'same')" => waves.slice(s![0])?.correlate(&ties.slice(s![0])?, Overlap::Same);
        [waves ties] "np.correlate(ties[0], waves[0], 'same')" => ties.slice(s![0])?.correlate(&waves.slice(s![0])?, Overlap::Same);
        [waves ties] "np.correlate(waves[0], ties[0], 'valid')" => waves.slice(s![0])?.correlate(&ties.slice(s![0])?, Overlap::Valid);
        [waves vector] "np.correlate(vector, waves[0], 'full')" => vector.correlate(&waves.slice(s![0])?, Overlap::Full);
        [vector matrix] "np.convolve(vector, matrix)" => vector.convolve(matrix, Overlap::Full);
    };
    check(&rows, Nearness::Absolute);
}

#[test]
fn poolings() {
    let rows = rows! {
        [images] "windows(images, (2, 2), (2, 2), [(0, 0)] * 2).max((4, 5))" => images.max_pool(2, pool());
        [images] "windows(images - 9, (3, 3), (2, 2), [(1, 1)] * 2, filler=-inf).max((4, 5))" => (images - 9).max_pool(3, pool().stride(2).padding(1));
        [images] "windows(images - 9, (3, 2), (1, 1), [(1, 1), (0, 1)], filler=-inf).max((4, 5)).astype('i1').transpose(0, 2, 3, 1)" =>
            (images - 9).astype(DType::I8)?.transpose([0, 2, 3, 1])?.max_pool([3, 2], pool().stride(1).padding(Border::Same).channels(Channels::Last));
        [images] "windows(images, (3, 3), (2, 2), [(1, 1)] * 2).mean((4, 5))" => images.avg_pool(3, pool().stride(2).padding(1));
        [signal] "windows(signal[..., None], (39, 1), (2, 1), [(0, 0)] * 2).mean((3, 4, 5))" => signal.avg_pool(39, pool().stride(2));
        [images] "windows(images, (9, 9), (9, 9), [(0, 0)] * 2).max((4, 5))" => images.max_pool(9, pool());
    };
    check(&rows, Nearness::Absolute);
}

#[test]
fn searches() {
    let rows = rows! {
        [ties] "np.argsort(-ties, 1, stable=True)[:, :3]" => Ok(ties.top_k(3, 1)?.1);
        [cube] "-np.sort(-cube, 1)[:, :2]" => Ok(cube.top_k(2, -2)?.0);
        [vector] "np.partition(vector, 5)" => Ok(vector.top_k(5, 0)?.0);
        [ties others] "np.searchsorted(np.sort(ties[0]), others * 2)" => ties.slice(s![0])?.sort(0)?.searchsorted(&(others * 2), Side::Left);
        [reals] "np.searchsorted(np.sort(reals), reals)" => reals.sort(0)?.searchsorted(reals, Side::Left);
        [reals] "np.searchsorted(np.sort(reals), reals, 'right')" => reals.sort(0)?.searchsorted(reals, Side::Right);
        [matrix vector] "np.searchsorted(matrix, vector)" => matrix.searchsorted(vector, Side::Left);
    };
    check(&rows, Nearness::Relative);
}

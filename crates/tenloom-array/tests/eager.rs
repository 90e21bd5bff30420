//! What eager arithmetic reuses must never show.

use tenloom_array::{Array, Result};

#[test]
fn a_small_result_keeps_its_values_while_anything_can_read_them() -> Result<()> {
    let x = Array::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    let (held, viewed, tensor) = (&x + &x, (&x * &x).transpose([1, 0])?, (&x / &x).to_tensor()?);
    let mut total = x.clone();
    for _ in 0..10 {
        total = &total + &x - (&x - &x);
    }
    assert_eq!(total.to_vec::<f64>()?, [11.0, 22.0, 33.0, 44.0]);
    assert_eq!(held.to_vec::<f64>()?, [2.0, 4.0, 6.0, 8.0]);
    assert_eq!(viewed.to_vec::<f64>()?, [1.0, 9.0, 4.0, 16.0]);
    assert_eq!(tensor.to_vec::<f64>()?, [1.0; 4]);

    let flat = x.ravel()?;
    assert_eq!((&flat + &flat).shape()?, [4]);
    Ok(())
}

//! The solvers against dense linear algebra, formulas and finite differences.

mod derivatives;
mod eigen;
mod fixtures;
mod linear;
mod nonlinear;
mod ode;

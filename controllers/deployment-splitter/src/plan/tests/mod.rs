mod division;
mod faults;
pub mod fixtures;
mod leaves;
mod model;
mod requests;
mod simulation;
mod steps;

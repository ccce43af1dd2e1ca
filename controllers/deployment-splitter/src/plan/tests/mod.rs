mod division;
mod faults;
mod fixtures;
mod leaves;
mod model;
mod requests;
mod simulation;
mod steps;

mod division;
mod faults;
mod model;
mod simulation;

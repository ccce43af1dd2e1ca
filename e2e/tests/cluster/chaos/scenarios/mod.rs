mod cstor_pool;
mod cstor_replica;
mod deployment_splitter;
mod scale_to_zero;
mod scylla_monitoring;
mod virtualservice;

pub use self::{
    cstor_pool::CstorPool, cstor_replica::CstorReplica, deployment_splitter::DeploymentSplitter,
    scale_to_zero::ScaleToZero, scylla_monitoring::ScyllaMonitoring,
    virtualservice::VirtualService,
};

//! Properties.

use crate::error::Result;
use crate::region::RegionOptions;
use crate::transport::TransportOptions;

/// Keys and values.
pub struct fmq_config;

pub(super) unsafe fn transport_options(_config: *const fmq_config) -> Result<TransportOptions> {
    Ok(TransportOptions::default())
}

pub(super) unsafe fn region_options(_config: *const fmq_config) -> Result<RegionOptions> {
    Ok(RegionOptions::default())
}

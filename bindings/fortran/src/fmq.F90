! libfmq for Fortran 2008: `use fmq`. SPDX-License-Identifier: MIT OR Apache-2.0
!
! This is the only file to compile. One unit lets the compiler inline the small steps that each message goes through.
! A module uses only those above it.

#include "fmq_c.f90"
#include "libc.f90"
#include "texts.f90"
#include "errors.f90"
#include "handles.f90"
#include "layouts.f90"
#include "logging.f90"
#include "configs.f90"
#include "transports.f90"
#include "regions.F90"
#include "streams.f90"
#include "messages.F90"
#include "channels.F90"
#include "pollers.f90"
#include "recordings.f90"
#include "devices.f90"

module fmq
  use fmq_channels, only: fmq_channel
  use fmq_configs, only: fmq_config
  use fmq_constants
  use fmq_devices, only: fmq_device, fmq_source
  use fmq_errors, only: fmq_fail, fmq_last_error
  use fmq_logging
  use fmq_messages, only: fmq_message
  use fmq_pollers, only: fmq_poller
  use fmq_recordings, only: fmq_recording
  use fmq_regions, only: fmq_acknowledge, fmq_region
  use fmq_streams, only: fmq_notice, fmq_position, fmq_stream_named
  use fmq_texts, only: fmq_version
  use fmq_transports, only: fmq_transport
  implicit none
  public
end module fmq

! Where a message stands in its stream, and what a channel tells of its peers and gaps.
module fmq_streams
  use fmq_c
  use fmq_errors, only: report
  use fmq_texts, only: c_text
  implicit none
  private
  public :: fmq_notice, fmq_position, fmq_stream_named

  ! Names one message for good. A publisher's restart begins a new epoch, whose numbers count from 0.
  type :: fmq_position
    integer(c_int64_t) :: stream = 0, epoch = 0, number = 0
  end type fmq_position

  ! `kind` is one of FMQ_NOTICE_*. `count` counts the messages of a gap, or the notices of an overflow.
  type :: fmq_notice
    integer :: kind = -1, peer = 0
    type(fmq_position) :: position
    integer(c_int64_t) :: count = 0
  end type fmq_notice

contains

  ! The number that stands for a stream's name in a position.
  integer(c_int64_t) function fmq_stream_named(name) result(stream)
    character(len=*), intent(in) :: name
    stream = 0
    call report(c_fmq_stream_id(c_text(name), stream))
  end function fmq_stream_named
end module fmq_streams

! A device that prints the events that come on the channel "events", and ends after --count of them.
module event_sink
  use, intrinsic :: iso_fortran_env, only: real32
  use fmq
  implicit none
  private

  type, extends(fmq_device), public :: sink
    integer :: remaining = 0
  contains
    procedure :: setup, pre_run, handle_parts
  end type sink

contains

  subroutine setup(self, stat)
    class(sink), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%add_option("count", FMQ_OPTION_INT32, default="3", help="How many events to take")
    call self%on_parts("events")
  end subroutine setup

  subroutine pre_run(self, stat)
    class(sink), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%config%get("count", self%remaining, stat)
  end subroutine pre_run

  subroutine handle_parts(self, parts, source, stat)
    class(sink), intent(inout) :: self
    type(fmq_message), intent(inout) :: parts(:)
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    integer :: header(2)
    real(real32), pointer :: adc(:)

    if (size(parts) /= 2) stat = fmq_fail("an event must have a header and hits")
    if (stat == FMQ_OK) call parts(1)%copy_to(header, stat=stat)
    if (stat == FMQ_OK) call parts(2)%view(adc, stat=stat)
    if (stat /= FMQ_OK) return
    print "(3(a, i0), a, f0.1)", "run ", header(1), ", event ", header(2), ": ", size(adc), " hits, sum ", sum(adc)
    self%remaining = self%remaining - 1
    if (self%remaining == 0) stat = FMQ_DONE
  end subroutine handle_parts

end module event_sink

program main
  use event_sink, only: sink
  implicit none
  type(sink) :: device

  call device%main()
end program main

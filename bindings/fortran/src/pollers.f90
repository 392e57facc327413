! Waiting on several channels, of any mix of transports.
module fmq_pollers
  use fmq_c
  use fmq_channels, only: fmq_channel
  use fmq_errors, only: refusal_of_size, report
  use fmq_handles, only: check_closed, closed_pointer, handle, is_open, new_handle, pointer_of
  implicit none
  private
  public :: fmq_poller

  type :: fmq_poller
    private
    type(handle) :: handle
  contains
    procedure :: open => open_poller
    procedure :: close => close_poller
    procedure :: wait => wait_for_events
    procedure :: raw, add, has_input, has_output
  end type fmq_poller

contains

  subroutine open_poller(self, stat, errmsg)
    class(fmq_poller), intent(inout) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: poller
    integer :: code

    code = check_closed(self%handle, "the poller")
    if (code == FMQ_OK) code = c_fmq_poller_new(poller)
    if (code == FMQ_OK) self%handle = new_handle(poller)
    call report(code, stat, errmsg)
  end subroutine open_poller

  ! Its channels stay open.
  subroutine close_poller(self)
    class(fmq_poller), intent(inout) :: self
    call c_fmq_poller_free(closed_pointer(self%handle))
  end subroutine close_poller

  type(c_ptr) function raw(self)
    class(fmq_poller), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  ! Watches a channel for input, or for a sum of FMQ_EVENT_*. Channels get the positions 1, 2, 3 and so on.
  subroutine add(self, channel, events, stat, errmsg)
    class(fmq_poller), intent(in) :: self
    class(fmq_channel), intent(in) :: channel
    integer, intent(in), optional :: events
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: mask

    mask = FMQ_EVENT_INPUT
    if (present(events)) mask = events
    call report(c_fmq_poller_add(raw(self), channel%raw(), mask), stat, errmsg)
  end subroutine add

  subroutine wait_for_events(self, timeout_ms, stat, errmsg)
    class(fmq_poller), intent(in) :: self
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: wait_ms

    wait_ms = FMQ_WAIT_FOREVER
    if (present(timeout_ms)) wait_ms = timeout_ms
    call report(c_fmq_poller_wait(raw(self), wait_ms), stat, errmsg)
  end subroutine wait_for_events

  ! Whether the last wait found that the channel at `position` can receive.
  logical function has_input(self, position, stat, errmsg)
    class(fmq_poller), intent(in) :: self
    integer, intent(in) :: position
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    has_input = has_event(self, position, FMQ_EVENT_INPUT, stat, errmsg)
  end function has_input

  logical function has_output(self, position, stat, errmsg)
    class(fmq_poller), intent(in) :: self
    integer, intent(in) :: position
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    has_output = has_event(self, position, FMQ_EVENT_OUTPUT, stat, errmsg)
  end function has_output

  logical function has_event(self, position, event, stat, errmsg)
    type(fmq_poller), intent(in) :: self
    integer, intent(in) :: position, event
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: mask, code

    mask = 0
    code = c_fmq_poller_events(raw(self), position - 1_c_size_t, mask)
    ! The library's own text counts from 0.
    if (code /= FMQ_OK .and. is_open(self%handle)) then
      code = refusal_of_size("the poller has no channel at position ", int(position, c_size_t), ": they count from 1")
    end if
    has_event = iand(mask, event) /= 0
    call report(code, stat, errmsg)
  end function has_event

end module fmq_pollers

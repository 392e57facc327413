! Reading what `fmq record` has written.
module fmq_recordings
  use fmq_c
  use fmq_errors, only: report
  use fmq_handles, only: check_closed, closed_pointer, handle, new_handle, pointer_of
  use fmq_messages, only: fmq_message, pointer_to_fill, set_filled
  use fmq_texts, only: c_text
  implicit none
  private
  public :: fmq_recording

  type :: fmq_recording
    private
    type(handle) :: handle
  contains
    procedure :: open => open_recording
    procedure :: close => close_recording
    procedure :: read => read_part
    procedure :: raw, seek, get
  end type fmq_recording

contains

  subroutine open_recording(self, folder, stat, errmsg)
    class(fmq_recording), intent(inout) :: self
    character(len=*), intent(in) :: folder
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: recording
    integer :: code

    code = check_closed(self%handle, "the recording")
    if (code == FMQ_OK) code = c_fmq_recording_open(c_text(folder), recording)
    if (code == FMQ_OK) self%handle = new_handle(recording)
    call report(code, stat, errmsg)
  end subroutine open_recording

  subroutine close_recording(self)
    class(fmq_recording), intent(inout) :: self
    call c_fmq_recording_free(closed_pointer(self%handle))
  end subroutine close_recording

  type(c_ptr) function raw(self)
    class(fmq_recording), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  ! Goes to any place that `fmq replay --from` takes.
  subroutine seek(self, start, stat, errmsg)
    class(fmq_recording), intent(in) :: self
    character(len=*), intent(in) :: start
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_recording_seek(raw(self), c_text(start)), stat, errmsg)
  end subroutine seek

  ! Reads a message, or the next part of one. The end is FMQ_TIMEOUT, at once unless a timeout is given.
  subroutine read_part(self, message, timeout_ms, stat, errmsg)
    class(fmq_recording), intent(in) :: self
    type(fmq_message), intent(inout) :: message
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: wait_ms, code

    wait_ms = 0
    if (present(timeout_ms)) wait_ms = timeout_ms
    code = c_fmq_recording_read(raw(self), pointer_to_fill(message), wait_ms)
    if (code == FMQ_OK) then
      call set_filled(message, .true.)
    else
      call message%release()
    end if
    call report(code, stat, errmsg)
  end subroutine read_part

  ! One of FMQ_RECORD_*, for the message that was read last.
  integer(c_int64_t) function get(self, field, stat, errmsg)
    class(fmq_recording), intent(in) :: self
    integer, intent(in) :: field
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    get = 0
    call report(c_fmq_recording_get(raw(self), field, get), stat, errmsg)
  end function get

end module fmq_recordings

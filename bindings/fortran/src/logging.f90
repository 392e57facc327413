! The log.
module fmq_logging
  use fmq_c
  use fmq_errors, only: report
  use fmq_texts, only: c_text, read_text
  implicit none
  private
  public :: fmq_log, fmq_log_handler, fmq_log_is_enabled, fmq_log_open_file, fmq_log_set_callback, fmq_log_set_color, &
            fmq_log_set_severity, fmq_log_set_verbosity

  abstract interface
    ! Gets one line. It runs on whichever thread logs, perhaps on several at once.
    subroutine fmq_log_handler(severity, text)
      implicit none
      integer, intent(in) :: severity
      character(len=*), intent(in) :: text
    end subroutine fmq_log_handler
  end interface

  procedure(fmq_log_handler), pointer :: handler => null()

contains

  subroutine fmq_log(severity, text, stat, errmsg)
    integer, intent(in) :: severity
    character(len=*), intent(in) :: text
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_log(severity, c_text(text)), stat, errmsg)
  end subroutine fmq_log

  logical function fmq_log_is_enabled(severity)
    integer, intent(in) :: severity
    fmq_log_is_enabled = c_fmq_log_is_enabled(severity)
  end function fmq_log_is_enabled

  ! `output` is one of FMQ_LOG_*.
  subroutine fmq_log_set_severity(output, severity, stat, errmsg)
    integer, intent(in) :: output, severity
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_log_set_severity(output, severity), stat, errmsg)
  end subroutine fmq_log_set_severity

  subroutine fmq_log_set_verbosity(verbosity, stat, errmsg)
    integer, intent(in) :: verbosity
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_log_set_verbosity(verbosity), stat, errmsg)
  end subroutine fmq_log_set_verbosity

  subroutine fmq_log_set_color(color)
    logical, intent(in) :: color
    call c_fmq_log_set_color(logical(color, c_bool))
  end subroutine fmq_log_set_color

  ! Appends the lines from `severity` up to a file.
  subroutine fmq_log_open_file(path, severity, stat, errmsg)
    character(len=*), intent(in) :: path
    integer, intent(in) :: severity
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: name

    name = c_null_ptr
    call report(c_fmq_log_open_file(c_text(path), .false._c_bool, severity, name), stat, errmsg)
    call c_fmq_string_free(name)
  end subroutine fmq_log_open_file

  ! Sends the lines from `severity` up to `callback`, and not to the console. Without `callback`, it ends that.
  subroutine fmq_log_set_callback(severity, callback, stat, errmsg)
    integer, intent(in) :: severity
    procedure(fmq_log_handler), optional :: callback
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    ! This waits for the threads that are in the earlier handler.
    code = c_fmq_log_set_callback(c_null_funptr, c_null_ptr, severity, .false._c_bool)
    if (code == FMQ_OK .and. present(callback)) then
      handler => callback
      code = c_fmq_log_set_callback(c_funloc(on_line), c_null_ptr, severity, .false._c_bool)
    end if
    call report(code, stat, errmsg)
  end subroutine fmq_log_set_callback

  subroutine on_line(severity, file, line, function, text, user) bind(c, name="")
    integer(c_int32_t), value :: severity, line
    type(c_ptr), value :: file, function, text, user
    character(len=:), allocatable :: copy

    call read_text(text, copy)
    call handler(severity, copy)
  end subroutine on_line

end module fmq_logging

! Turns result codes into `stat` and `errmsg`, which behave as they do in Fortran's own statements.
module fmq_errors
  use, intrinsic :: iso_fortran_env, only: error_unit
  use fmq_c
  use fmq_texts, only: c_text, read_text
  implicit none
  private
  public :: callback_result, fmq_fail, fmq_last_error, refusal, refusal_of_size, report

  ! Set when a failure without `stat` ends the program.
  logical, public, protected :: is_stopping = .false.

contains

  ! The cause of this thread's last failure, or "".
  function fmq_last_error() result(cause)
    character(len=:), allocatable :: cause
    call read_text(c_fmq_last_error(), cause)
  end function fmq_last_error

  ! For a device's own failures: `stat = fmq_fail("bad checksum")`.
  integer function fmq_fail(cause)
    character(len=*), intent(in) :: cause
    fmq_fail = c_fmq_fail(c_text(cause))
  end function fmq_fail

  ! Makes `cause` the last error, as the library does with its own, and returns `code`.
  integer function refusal(code, cause)
    integer, intent(in) :: code
    character(len=*), intent(in) :: cause
    refusal = merge(code, FMQ_ERROR_INTERNAL, fmq_fail(cause) == FMQ_ERROR_CALLBACK)
  end function refusal

  ! An FMQ_ERROR_INVALID, whose cause has a number in the middle and perhaps one near the end.
  integer function refusal_of_size(before, first, between, second, after)
    character(len=*), intent(in) :: before, between
    integer(c_size_t), intent(in) :: first
    integer(c_size_t), intent(in), optional :: second
    character(len=*), intent(in), optional :: after
    character(len=300) :: cause

    if (present(second)) then
      write (cause, "(a, i0, a, i0, a)") before, first, between, second, after
    else
      write (cause, "(a, i0, a)") before, first, between
    end if
    refusal_of_size = refusal(FMQ_ERROR_INVALID, cause)
  end function refusal_of_size

  ! The library pairs a callback's code with the last error only if it made that code itself, and a refusal is ours.
  integer function callback_result(stat)
    integer, intent(in) :: stat
    character(len=:), allocatable :: cause

    callback_result = stat
    if (stat /= FMQ_ERROR_INVALID .and. stat /= FMQ_ERROR_STATE) return
    call read_text(c_fmq_last_error(), cause)
    if (len(cause) > 0) callback_result = fmq_fail(cause)
  end function callback_result

  subroutine report(code, stat, errmsg)
    integer, value :: code
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg

    if (code /= FMQ_OK) then
      call report_failure(code, stat, errmsg)
    else if (present(stat)) then
      stat = FMQ_OK
    end if
  end subroutine report

  subroutine report_failure(code, stat, errmsg)
    integer, value :: code
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=*), parameter :: NULL_HANDLE = " is null"
    character(len=:), allocatable :: cause
    integer :: name_length

    call read_text(c_fmq_last_error(), cause)
    ! A handle that is not open reaches the library as null.
    name_length = len(cause) - len(NULL_HANDLE)
    if (code == FMQ_ERROR_INVALID .and. name_length > 0) then
      if (cause(name_length + 1:) == NULL_HANDLE) then
        cause = cause(:name_length)//" is closed, or was never opened"
        code = refusal(FMQ_ERROR_STATE, cause)
      end if
    end if

    if (present(errmsg)) errmsg = cause
    if (present(stat)) then
      stat = code
    else
      write (error_unit, "(2a)") "libfmq: ", cause
      flush (error_unit)
      is_stopping = .true.
      error stop 1
    end if
  end subroutine report_failure

end module fmq_errors

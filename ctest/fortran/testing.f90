! The harness, for Fortran. A failed check ends the case with a backtrace.
module testing
  use, intrinsic :: iso_c_binding, only: c_bool, c_f_pointer, c_funptr, c_int, c_int32_t, c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: error_unit, int8, int16, int32, int64, real32, real64
  use fmq
  use fmq_texts, only: read_text
  implicit none
  public

  integer, parameter :: PATIENCE_MS = 10000

  ! Two channels of one transport, each of which has the other as its peer.
  type :: link
    type(fmq_transport) :: transport
    type(fmq_channel) :: output, input
  contains
    procedure :: open => open_link
    procedure :: close => close_link
  end type link

  ! For `check_error`.
  integer :: stat = FMQ_OK
  character(len=300) :: errmsg = ""

  interface
    type(c_ptr) function test_kind() bind(c)
      import
      implicit none
    end function test_kind

    integer(c_int32_t) function test_shmid() bind(c)
      import
      implicit none
    end function test_shmid

    subroutine test_sleep_ms(milliseconds) bind(c)
      import
      implicit none
      integer(c_int), value :: milliseconds
    end subroutine test_sleep_ms

    integer(c_int) function child_start(body, argument) bind(c)
      import
      implicit none
      type(c_funptr), value :: body
      type(c_ptr), value :: argument
    end function child_start

    integer(c_int) function child_wait(child) bind(c)
      import
      implicit none
      integer(c_int), value :: child
    end function child_wait
  end interface

contains

  subroutine check(condition)
    logical, intent(in) :: condition
    if (condition) return
    write (error_unit, "(2a)") "A check failed. The last error: ", fmq_last_error()
    error stop 1
  end subroutine check

  ! The last call must have set `stat` to this code, and `errmsg` to a text that holds `part`.
  subroutine check_error(code, part)
    integer, intent(in) :: code
    character(len=*), intent(in) :: part

    if (stat /= code .or. index(errmsg, part) == 0) then
      write (error_unit, "(a, i0, 3a, i0, 2a)") "Expected ", code, " with '", part, "', but got ", stat, ": ", errmsg
      error stop 1
    end if
    stat = FMQ_OK
    errmsg = ""
  end subroutine check_error

  ! Padded with blanks, as are the other texts here.
  character(len=20) function transport_kind()
    character(len=:), allocatable :: text
    call read_text(test_kind(), text)
    transport_kind = text
  end function transport_kind

  character(len=20) function shmid()
    write (shmid, "(i0)") modulo(int(test_shmid(), int64), 2_int64**32)
  end function shmid

  ! In the case's session, with a segment of 16 MiB.
  subroutine open_transport(transport)
    type(fmq_transport), intent(inout) :: transport
    type(fmq_config) :: config

    call config%open()
    call config%set("shmid", shmid())
    call config%set("shm-segment-size", "16MiB")
    call transport%open(transport_kind(), config=config)
    call config%close()
  end subroutine open_transport

  subroutine open_link(self, name)
    class(link), intent(inout) :: self
    character(len=*), intent(in), optional :: name
    character(len=40) :: address

    address = "ipc://data"
    if (present(name)) address = "ipc://"//name
    call open_transport(self%transport)
    call self%input%open(self%transport, "pull", bind=address)
    call self%output%open(self%transport, "push", connect=address)
    call self%input%set("rcvTimeoutMs", PATIENCE_MS)
    call self%output%set("sndTimeoutMs", PATIENCE_MS)
  end subroutine open_link

  subroutine close_link(self)
    class(link), intent(inout) :: self
    call self%output%close()
    call self%input%close()
    call self%transport%close()
  end subroutine close_link

  subroutine expect_text(input, text)
    type(fmq_channel), intent(in) :: input
    character(len=*), intent(in) :: text
    type(fmq_message) :: message

    call input%receive(message, PATIENCE_MS)
    call check(message%size() == len(text))
    call check(message%text() == text)
  end subroutine expect_text

end module testing

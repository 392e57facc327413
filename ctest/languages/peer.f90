! The peer in Fortran: see CMakeLists.txt and exchange.sh.
program peer
  use, intrinsic :: iso_fortran_env, only: int8
  use fmq
  implicit none
  integer, parameter :: PATIENCE_MS = 20000, SIZES(0:6) = [0, 1, 63, 1048579, 8, 0, 4096]
  ! Where each message starts, and where a further one would.
  integer, parameter :: STARTS(6) = [0, 1, 2, 3, 4, 7]
  character(len=100) :: role, transport_kind, session
  type(fmq_transport) :: transport
  type(fmq_channel) :: channel

  call get_command_argument(1, role)
  call get_command_argument(2, transport_kind)
  call get_command_argument(3, session)
  call transport%open(transport_kind, session)
  if (role == "send") then
    call channel%open(transport, "pair", connect="ipc://@"//session)
    call send_all()
  else
    call channel%open(transport, "pair", bind="ipc://@"//session)
    call receive_all()
  end if
  call channel%close()
  call transport%close()

contains

  pure function contents(n)
    integer, intent(in) :: n
    character(len=SIZES(n)) :: contents
    integer :: i

    do i = 0, SIZES(n) - 1
      contents(i + 1:i + 1) = char(modulo(i + n, 251))
    end do
  end function contents

  subroutine send_all()
    type(fmq_message) :: parts(0:6)
    integer :: message, n

    do message = 1, size(STARTS) - 1
      do n = STARTS(message), STARTS(message + 1) - 1
        call parts(n)%fill(transport, transfer(contents(n), 0_int8, SIZES(n)))
      end do
      call channel%send(parts(STARTS(message):STARTS(message + 1) - 1), PATIENCE_MS)
    end do
    call channel%receive(parts(0), PATIENCE_MS)
  end subroutine send_all

  subroutine receive_all()
    type(fmq_message), allocatable :: parts(:)
    integer(int8), pointer :: bytes(:)
    integer :: message, part, n

    do message = 1, size(STARTS) - 1
      call channel%receive_parts(parts, PATIENCE_MS)
      if (size(parts) /= STARTS(message + 1) - STARTS(message)) error stop "peer in Fortran: wrong number of parts"
      do part = 1, size(parts)
        n = STARTS(message) + part - 1
        call parts(part)%view(bytes)
        if (size(bytes) /= SIZES(n)) error stop "peer in Fortran: wrong size"
        if (any(bytes /= transfer(contents(n), 0_int8, SIZES(n)))) error stop "peer in Fortran: wrong bytes"
      end do
    end do
    call channel%send("", PATIENCE_MS)
  end subroutine receive_all

end program peer

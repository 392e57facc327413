! Each procedure of the Fortran guide does what the guide says.
module guide_cases
  use guide
  use guide_ring, only: close_ring, open_ring, try_slot
  use testing
  implicit none
  private

contains

  subroutine the_arrays_of_the_guide_arrive() bind(c)
    type(link) :: pair
    real(real64) :: total

    call pair%open()
    call send_image(pair%output, 10)
    call sum_images(pair%input, total)
    call check(total == 64 * 10)
    call pair%close()
  end subroutine the_arrays_of_the_guide_arrive

  subroutine the_parts_of_the_guide_arrive() bind(c)
    type(link) :: first, second
    type(fmq_message), allocatable :: parts(:)

    call first%open("first")
    call second%open("second")
    call first%output%send("body")
    call forward_with_header(first%input, second%output, "header")
    call check(first_with_input([first%input, second%input]) == 2)
    call second%input%receive_parts(parts)
    call check(size(parts) == 2)
    call check(parts(1)%text()//parts(2)%text() == "headerbody")
    call first%close()
    call second%close()
  end subroutine the_parts_of_the_guide_arrive

  subroutine the_ring_of_the_guide_goes_round() bind(c)
    type(link) :: pair
    type(fmq_message) :: message
    integer, pointer :: seen(:)
    integer :: turn

    call pair%open()
    call open_ring(pair%transport)
    do turn = 1, 40
      do while (.not. try_slot(pair%output, modulo(turn, 16) + 1, turn))
        call test_sleep_ms(1)
      end do
      call pair%input%receive(message)
      call message%view(seen)
      call check(size(seen) == 1024 .and. all(seen == turn))
    end do
    call message%release()
    call close_ring()
    call pair%close()
  end subroutine the_ring_of_the_guide_goes_round

end module guide_cases

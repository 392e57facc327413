! Arrays on their way into messages and out of them.
module array_cases
  use, intrinsic :: iso_c_binding, only: c_associated, c_loc
  use, intrinsic :: iso_fortran_env, only: integer_kinds, real_kinds
  use testing
  implicit none
  private

contains

  subroutine each_kind_and_rank_arrives() bind(c)
    type(link) :: pair
    type(fmq_message) :: message
    integer :: item, kinds_seen

    call pair%open()
    kinds_seen = 0
#define ELEMENT integer(int8)
#include "kind.inc"
#define ELEMENT integer(int16)
#include "kind.inc"
#define ELEMENT integer(int32)
#include "kind.inc"
#define ELEMENT integer(int64)
#include "kind.inc"
#define ELEMENT real(real32)
#include "kind.inc"
#define ELEMENT real(real64)
#include "kind.inc"
#ifdef __GFC_INT_16__
#define ELEMENT integer(16)
#include "kind.inc"
#endif
#ifdef __GFC_REAL_10__
#define ELEMENT real(10)
#include "kind.inc"
#endif
#ifdef __GFC_REAL_16__
#define ELEMENT real(16)
#include "kind.inc"
#endif
#ifdef __GFORTRAN__
    call check(kinds_seen == size(integer_kinds) + size(real_kinds))
#endif
    call pair%close()
  end subroutine each_kind_and_rank_arrives

  subroutine a_section_with_gaps_arrives_packed() bind(c)
    type :: hit
      integer(int16) :: wire
      real(real64) :: charge
    end type hit
    type(link) :: pair
    type(fmq_message) :: message
    type(hit), target :: hits(3)
    integer, target :: grid(4, 4)
    integer, pointer :: strided(:, :)
    real(real64), pointer :: charges(:)
    integer :: item

    call pair%open()
    grid = reshape([(item, item=1, 16)], [4, 4])
    call pair%output%send(grid(2, :))
    call expect([2, 6, 10, 14])
    call pair%output%send(grid(4:1:-1, 1))
    call expect([4, 3, 2, 1])
    call pair%output%send(grid([3, 1], 2))
    call expect([7, 5])
    strided => grid(::2, 2:3)
    call pair%output%send(strided)
    call expect([5, 7, 9, 11])
    call send_assumed_shape(grid(1, ::3))
    call expect([1, 13])
    call pair%output%send(grid(3:2, :))
    call expect([integer ::])

    hits = [hit(1_int16, 0.5_real64), hit(2_int16, 1.5_real64), hit(3_int16, 2.5_real64)]
    call message%fill(pair%transport, hits%charge)
    call message%view(charges)
    call check(all(charges == hits%charge))
    charges => hits%charge
    call message%fill(pair%transport, charges)
    call message%view(charges)
    call check(all(charges == hits%charge))

    call message%fill(pair%transport, [-1, -2, -3, -4])
    call message%copy_to(grid(2, :))
    call check(all(grid(2, :) == [-1, -2, -3, -4]) .and. all(grid(3, :) == [3, 7, 11, 15]))
    call pair%close()

  contains

    subroutine send_assumed_shape(values)
      integer, intent(in) :: values(:)
      call pair%output%send(values)
    end subroutine send_assumed_shape

    subroutine expect(values)
      integer, intent(in) :: values(:)
      integer, pointer :: seen(:)

      call pair%input%receive(message)
      call message%view(seen)
      call check(associated(seen) .and. size(seen) == size(values))
      call check(all(seen == values))
    end subroutine expect

  end subroutine a_section_with_gaps_arrives_packed

  subroutine a_view_is_the_message_itself() bind(c)
    type(link) :: pair
    type(fmq_message) :: message
    real(real64), pointer :: written(:), seen(:)

    call pair%open()
    call message%allocate(pair%transport, 2**20, alignment=4096)
    call message%view(written)
    call check(modulo(transfer(c_loc(written), 0_int64), 4096_int64) == 0)
    written = 1.5_real64
    call message%shrink(8000)
    call pair%output%send(message)
    call pair%input%receive(message)
    call pair%close()

    call message%view(seen)
    call check(size(seen) == 1000 .and. all(seen == 1.5_real64) .and. c_associated(c_loc(seen), message%data()))
    if (transport_kind() == "shmem") call check(c_associated(c_loc(seen), c_loc(written)))
  end subroutine a_view_is_the_message_itself

  subroutine a_message_of_no_bytes_is_sent_once() bind(c)
    type(link) :: pair
    type(fmq_message) :: message, received(1)
    integer :: way, code, sent

    call pair%open()
    do way = 1, 3
      call message%allocate(pair%transport, merge(0, 64, way == 1))
      if (way == 2) call message%shrink(0)
      if (way == 3) then
        call message%allocate(pair%transport, 0)
        call message%allocate(pair%transport, 8)
      end if
      call pair%output%send(message)
      call pair%output%send(message, stat=code)
      call check(code == FMQ_ERROR_STATE)

      call pair%input%receive(received(1))
      call pair%output%send_many(received, sent)
      call pair%output%send_many(received, sent, stat=code)
      call check(code == FMQ_ERROR_STATE .and. sent == 0)
      call pair%input%receive(message)
      call check(message%size() == merge(8, 0, way == 3))
    end do
    call pair%close()
  end subroutine a_message_of_no_bytes_is_sent_once

  subroutine an_array_that_does_not_fit_is_refused() bind(c)
    type(fmq_transport) :: transport
    type(fmq_message) :: message
    integer(int64), pointer :: longs(:)
    integer(int32), pointer :: single, grid(:, :), cube(:, :, :)
    integer(int64) :: long_copy(9)
    integer :: copy(5), count

    call open_transport(transport)
    call message%fill(transport, [1, 2, 3])
    call message%view(longs, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "a size of 12 bytes is no multiple of the element's 8 bytes")
    call check(.not. associated(longs))
    call message%copy_to(long_copy, count, stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "no multiple")
    call message%view(single, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "3 elements, which do not make a scalar")
    call message%view(grid, [2, 2], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "the shape [2, 2]")
    call message%view(grid, [2], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "the shape [2, *]")
    call message%view(grid, [0], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "the shape [0, *]")
    call message%view(grid, [-1, -3], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "the shape [-1, -3]")
    call message%view(cube, [huge(1), huge(1), huge(1)], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "do not make")
    call message%view(cube, [3], stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "rank 3 has a shape of 1 extents")
    call message%allocate(transport, -8, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "-8 bytes is negative")

    copy = 0
    call message%copy_to(copy(:2), count, stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "3 elements, and the array only 2")
    call message%copy_to(copy, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "pass count=")
    call check(all(copy == 0))
    call message%copy_to(copy, count)
    call check(count == 3 .and. all(copy == [1, 2, 3, 0, 0]))
    call transport%close()
  end subroutine an_array_that_does_not_fit_is_refused

  subroutine text_keeps_its_blanks_and_zeros() bind(c)
    type(link) :: pair

    call pair%open()
    call pair%output%send(" a"//achar(0)//"b  ")
    call expect_text(pair%input, " a"//achar(0)//"b  ")
    call pair%output%send("")
    call expect_text(pair%input, "")
    call pair%close()
  end subroutine text_keeps_its_blanks_and_zeros

end module array_cases

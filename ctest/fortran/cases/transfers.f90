! Multipart messages, batches, regions and polling.
module transfer_cases
  use testing
  implicit none
  private

  integer, volatile :: acknowledged(-1:4) = 0

contains

  subroutine parts_arrive_together_in_any_number() bind(c)
    integer, parameter :: COUNTS(*) = [3, 1, 1000, 2, 2]
    type(link) :: pair
    type(fmq_message), allocatable :: sent(:), parts(:)
    integer :: turn, item, number

    call pair%open()
    allocate (parts(0:4))
    do turn = 1, size(COUNTS)
      allocate (sent(COUNTS(turn)))
      do item = 1, size(sent)
        call sent(item)%fill(pair%transport, item)
      end do
      call pair%output%send(sent)
      deallocate (sent)

      call pair%input%receive_parts(parts)
      call check(size(parts) == COUNTS(turn))
      do item = 1, size(parts)
        call parts(item)%copy_to(number)
        call check(number == item)
      end do
    end do
    call pair%input%receive_parts(parts, 0, stat)
    call check(stat == FMQ_TIMEOUT .and. size(parts) == 0)
    call check(pair%input%counter(FMQ_COUNTER_MESSAGES_RECEIVED) == size(COUNTS))
    call pair%close()
  end subroutine parts_arrive_together_in_any_number

  subroutine positions_sources_and_notices_reach_the_program() bind(c)
    use, intrinsic :: iso_fortran_env, only: int64
    type(link) :: pair
    type(fmq_channel) :: push, pull
    type(fmq_message) :: message
    type(fmq_position) :: position
    type(fmq_notice) :: notice
    integer(int64) :: number, lost

    call pair%open()
    call push%open(pair%transport, "push")
    call pull%open(pair%transport, "pull")
    call push%set("sequence", "keep")
    call pull%set("sequence", "on")
    call push%attach("@inproc://numbered")
    call pull%attach("+inproc://numbered")
    do number = 3, 6, 3
      call message%fill(pair%transport, "x")
      call message%set_position(fmq_position(fmq_stream_named("adc"), 9, number))
      call push%send(message)
      call pull%receive(message)
      position = message%position()
      call check(position%stream == fmq_stream_named("adc") .and. position%number == number)
    end do
    call pull%next_notice(notice)
    call check(notice%kind == FMQ_NOTICE_JOINED .and. notice%peer == message%source())
    call check(index(pull%peer_name(notice%peer), "push") > 0)
    call pull%next_notice(notice)
    call check(notice%kind == FMQ_NOTICE_GAP .and. notice%position%number == 4 .and. notice%count == 2)
    call check(pull%figure("lost") == 2)
    call pull%detach("inproc://numbered", lost)
    call check(lost == 0)
    call pull%close()
    call push%close()
    call pair%close()
  end subroutine positions_sources_and_notices_reach_the_program

  subroutine a_list_of_parts_owns_them() bind(c)
    type(link) :: pair
    type(fmq_message) :: head, body, copy
    type(fmq_message), allocatable :: parts(:)

    call pair%open()
    call head%fill(pair%transport, "head")
    call body%allocate(pair%transport, 0)
    call pair%output%send([head, head], stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "the same message")
    call pair%output%send([head, body])
    call pair%input%receive_parts(parts)
    call check(parts(2)%size() == 0)
    copy = parts(1)
    call check(copy%text() == "head")
    deallocate (parts)
    call check(copy%size() == 0)
    call pair%close()
  end subroutine a_list_of_parts_owns_them

  subroutine columns_travel_as_messages() bind(c)
    type(link) :: pair
    real :: sent(3, 50), received(3, 50)
    integer :: item, done, count

    sent = reshape([(item, item=1, size(sent))], shape(sent))
    call pair%open()
    call pair%output%send_copies(sent, count)
    call check(count == 50)
    done = 0
    do while (done < 50)
      call pair%input%receive_copies(received(3:1:-1, done + 1:), count)
      done = done + count
    end do
    call check(all(received(3:1:-1, :) == sent))
    call pair%close()
  end subroutine columns_travel_as_messages

  subroutine batches_keep_their_order() bind(c)
    type(link) :: pair
    type(fmq_message) :: batch(300)
    integer :: done, count, item, number

    call pair%open()
    do item = 1, size(batch)
      call batch(item)%fill(pair%transport, item)
    end do
    done = 0
    do while (done < size(batch))
      call pair%output%send_many(batch(done + 1:), count)
      done = done + count
    end do

    done = 0
    do while (done < size(batch))
      call pair%input%receive_many(batch(:128:2), count)
      do item = 1, count
        call batch(2 * item - 1)%copy_to(number)
        call check(number == done + item)
      end do
      done = done + count
    end do
    call pair%input%receive_many(batch, count, 0, stat)
    call check(stat == FMQ_TIMEOUT .and. count == 0)
    call pair%close()
  end subroutine batches_keep_their_order

  subroutine count_hints(hints)
    integer, intent(in) :: hints(:)
    acknowledged(hints) = acknowledged(hints) + 1
  end subroutine count_hints

  subroutine each_block_is_acknowledged_once() bind(c)
    type(link) :: pair
    type(fmq_region) :: region, copy
    type(fmq_config) :: options
    type(fmq_message) :: message
    integer, pointer :: slots(:, :), seen(:)
    integer :: slot

    call pair%open()
    call options%open()
    call options%set("id", 40000)
    call options%set("linger", PATIENCE_MS)
    call region%open(pair%transport, 4 * 4096, count_hints, options)
    call options%close()
    call check(region%id() == 40000)
    call region%view(slots, [1024])
    call check(size(slots, 2) == 4)
    do slot = 1, 4
      slots(:, slot) = slot
      call message%wrap_block(region, slots(:, slot), merge(-1, slot, slot == 1))
      call pair%output%send(message)
      call pair%input%receive(message)
      call message%view(seen)
      call check(size(seen) == 1024 .and. all(seen == slot))
    end do
    call message%release()
    copy = region
    call region%close()
    call check(all(acknowledged == [1, 0, 0, 1, 1, 1]))

    call copy%view(seen, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the region is closed")
    call copy%close()
    call pair%close()
  end subroutine each_block_is_acknowledged_once

  subroutine an_unfit_block_is_refused() bind(c)
    type(fmq_transport) :: transport
    type(fmq_region) :: region
    type(fmq_message) :: message
    integer(int8), pointer :: bytes(:)
    integer(int8) :: outside(8)
    integer(int16), pointer :: shorts(:)
    integer(int16) :: copy

    call open_transport(transport)
    call region%open(transport, 4096_int64)
    call region%view(bytes)
    bytes = 1
    outside = 0
    call message%wrap_block(region, bytes(::2), 0, stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "contiguous")
    call message%wrap_block(region, outside, 0, stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, "region")

    call message%wrap_block(region, bytes(2:3), 0)
    call message%view(shorts, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_INVALID, "not aligned")
    call message%copy_to(copy)
    call check(copy == 257)
    call message%release()
    call region%close()
    call transport%close()
  end subroutine an_unfit_block_is_refused

  subroutine a_poller_finds_the_ready_channels() bind(c)
    type(link) :: first, second
    type(fmq_poller) :: poller

    call first%open("first")
    call second%open("second")
    call poller%open()
    call poller%add(first%input)
    call poller%add(second%input)
    call poller%wait(10, stat)
    call check(stat == FMQ_TIMEOUT)
    call second%output%send("news")
    call poller%wait(PATIENCE_MS)
    call check(.not. poller%has_input(1))
    call check(poller%has_input(2))
    call check(second%input%events() == FMQ_EVENT_INPUT)
    call check(.not. poller%has_input(0, stat, errmsg))
    call check_error(FMQ_ERROR_INVALID, "no channel at position 0")

    call poller%add(second%output, FMQ_EVENT_OUTPUT)
    call poller%wait()
    call check(poller%has_output(3))
    call expect_text(second%input, "news")
    call first%close()
    call poller%wait(0, stat, errmsg)
    call check_error(FMQ_ERROR_STATE, "closed")
    call poller%close()
    call second%close()
  end subroutine a_poller_finds_the_ready_channels

  subroutine a_send_keeps_to_its_timeout_while_it_waits_for_memory() bind(c)
    type(link) :: pair
    integer(int8), allocatable :: event(:)

    allocate (event(6 * 2**20), source=1_int8)
    call pair%open()
    call pair%output%set("sndTimeoutMs", 10)
    call pair%output%send(event, PATIENCE_MS)
    call pair%output%send(event, PATIENCE_MS)
    call pair%output%send(event, stat=stat)
    ! Only shmem has a segment that two of them fill.
    call check(stat == merge(FMQ_TIMEOUT, FMQ_OK, transport_kind() == "shmem"))
    call pair%output%set("linger", 0)
    call pair%close()
  end subroutine a_send_keeps_to_its_timeout_while_it_waits_for_memory

  subroutine an_interrupt_ends_a_wait() bind(c)
    type(link) :: pair
    type(fmq_message) :: message

    call pair%open()
    call pair%transport%interrupt()
    call pair%input%receive(message, stat=stat)
    call check(stat == FMQ_INTERRUPTED)
    call pair%transport%resume()
    call pair%input%receive(message, 200, stat)
    call check(stat == FMQ_TIMEOUT)
    call pair%close()
  end subroutine an_interrupt_ends_a_wait

end module transfer_cases

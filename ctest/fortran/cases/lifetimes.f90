! Handles that are closed, copied or forgotten, and failures without `stat`.
module lifetime_cases
  use, intrinsic :: iso_c_binding, only: c_funloc
  use testing
  implicit none
  private

  interface
    integer(c_int) function pthread_create(thread, attributes, body, argument) bind(c)
      import
      implicit none
      type(c_ptr), intent(out) :: thread
      type(c_ptr), value :: attributes, argument
      type(c_funptr), value :: body
    end function pthread_create

    integer(c_int) function pthread_join(thread, outcome) bind(c)
      import
      implicit none
      type(c_ptr), value :: thread, outcome
    end function pthread_join
  end interface

  type(fmq_transport) :: common_transport

contains

  subroutine closing_one_copy_closes_all() bind(c)
    type(link) :: pair, copy, other
    type(fmq_transport) :: lent
    type(fmq_message) :: message
    type(fmq_poller) :: poller

    call pair%open()
    copy = pair
    lent = pair%output%transport()
    call copy%output%send("through a copy")
    call expect_text(pair%input, "through a copy")
    call pair%close()
    ! These take over whatever the first have left.
    call other%open("other")

    call copy%output%send([1], stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the channel is closed")
    call copy%input%receive(message, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the channel is closed")
    call check(copy%input%get("address", stat, errmsg) == "")
    call check_error(FMQ_ERROR_STATE, "the channel is closed")
    call message%allocate(lent, 8, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the transport is closed")
    call copy%output%open(copy%transport, "push", stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the transport is closed")
    call poller%wait(0, stat, errmsg)
    call check_error(FMQ_ERROR_STATE, "the poller is closed, or was never opened")
    call check(copy%output%peer_count() == 0)

    call copy%close()
    lent = other%output%transport()
    call lent%close()
    call other%output%send("still open")
    call expect_text(other%input, "still open")
    call other%close()
  end subroutine closing_one_copy_closes_all

  subroutine opening_can_fail_and_be_repeated() bind(c)
    type(link) :: pair
    type(fmq_channel) :: channel

    call pair%transport%open("pigeon", stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_CONFIG, "pigeon")
    call pair%open()
    call check(pair%transport%kind() == transport_kind())
    call pair%output%open(pair%transport, "push", stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the channel is open already")
    call channel%open(pair%transport, "pull", bind="nowhere", name="events", stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_CONFIG, "events")

    errmsg = "untouched"
    call channel%open(pair%transport, "pull  ", stat=stat, errmsg=errmsg)
    call check_error(FMQ_OK, "untouched")
    call channel%bind("ipc://second  ")
    call check(channel%get("address  ")//"." == "ipc://second.")
    call channel%close()
    call pair%close()
  end subroutine opening_can_fail_and_be_repeated

  subroutine a_sent_message_holds_nothing() bind(c)
    type(link) :: pair
    type(fmq_message) :: message, copy, unused
    integer, pointer :: values(:)

    call pair%open()
    call message%fill(pair%transport, "once")
    copy = message
    call pair%output%send(message)
    call check(copy%size() == 0)
    call pair%output%send(message, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "it was sent")
    call pair%output%send([copy], stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "it was sent")
    call copy%view(values, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "it was sent")
    call pair%output%send(unused, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "never filled")

    call expect_text(pair%input, "once")
    call pair%input%receive(message, 50, stat)
    call check(stat == FMQ_TIMEOUT)
    call pair%close()
  end subroutine a_sent_message_holds_nothing

  subroutine a_failed_send_keeps_the_message() bind(c)
    type(link) :: pair
    type(fmq_message) :: message

    call pair%open()
    call message%fill(pair%transport, "kept")
    call pair%input%send(message, stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "cannot send")
    call pair%output%send(message)
    call expect_text(pair%input, "kept")
    call pair%close()
  end subroutine a_failed_send_keeps_the_message

  subroutine a_message_ends_with_its_variable() bind(c)
    type(fmq_transport) :: transport
    type(fmq_message) :: original, copy, moved
    type(fmq_message), allocatable :: several(:)

    call open_transport(transport)
    call original%fill(transport, repeat("x", 1000))
    block
      type(fmq_message) :: local, alias
      call local%share(original)
      call check(original%reference_count() == 2)
      copy = local
      alias = original
    end block
    call check(original%reference_count() == 1)
    call check(copy%text(stat, errmsg) == "")
    call check_error(FMQ_ERROR_STATE, "holds nothing")

    allocate (several(2))
    call several(1)%share(original)
    call several(2)%share(original)
    call moved%move(several(2))
    deallocate (several)
    call check(original%reference_count() == 2)
    call moved%make_writable(transport)
    call check(original%reference_count() == 1)
    call check(moved%text() == original%text())
    call transport%close()
  end subroutine a_message_ends_with_its_variable

  subroutine threads_open_and_close_at_once() bind(c)
    type(c_ptr) :: threads(4), seed
    integer :: item

    call open_transport(common_transport)
    do item = 1, size(threads)
      seed = transfer(int(item, int64), seed)
      call check(pthread_create(threads(item), c_null_ptr, c_funloc(churn), seed) == 0)
    end do
    do item = 1, size(threads)
      call check(pthread_join(threads(item), c_null_ptr) == 0)
    end do
    call common_transport%close()
  end subroutine threads_open_and_close_at_once

  type(c_ptr) function churn(seed) bind(c, name="")
    type(c_ptr), value :: seed
    integer(int64) :: turn, seen(2)

    do turn = 1, 50000
      block
        type(fmq_message) :: message
        call message%fill(common_transport, [transfer(seed, turn), turn])
        call message%copy_to(seen)
      end block
      call check(all(seen == [transfer(seed, turn), turn]))
    end do
    churn = c_null_ptr
  end function churn

  subroutine a_failure_without_stat_stops_the_program() bind(c)
    character(len=100) :: line
    integer :: unit

    call check(child_wait(child_start(c_funloc(fail_without_stat), c_null_ptr)) == 1)
    open (newunit=unit, file="errors", action="read")
    read (unit, "(a)") line
    call check(line == "libfmq: the channel is closed, or was never opened")
  end subroutine a_failure_without_stat_stops_the_program

  subroutine fail_without_stat(unused) bind(c, name="")
    type(c_ptr), value :: unused
    type(fmq_channel) :: channel

    open (error_unit, file="errors", action="write")
    call channel%send([1])
  end subroutine fail_without_stat

  subroutine the_end_of_a_program_delivers_what_is_queued() bind(c)
    type(fmq_transport) :: transport
    type(fmq_channel) :: input
    integer :: child, item

    child = child_start(c_funloc(send_and_stop), c_null_ptr)
    call open_transport(transport)
    call input%open(transport, "pull", connect="ipc://data")
    do item = 1, 500
      call expect_text(input, repeat("x", 10000))
    end do
    call check(child_wait(child) == 0)
    call input%close()
    call transport%close()
  end subroutine the_end_of_a_program_delivers_what_is_queued

  subroutine send_and_stop(unused) bind(c, name="")
    type(c_ptr), value :: unused
    type(fmq_transport) :: transport
    type(fmq_channel) :: output
    integer :: item

    call open_transport(transport)
    call output%open(transport, "push", bind="ipc://data")
    do item = 1, 500
      call output%send(repeat("x", 10000))
    end do
    stop
  end subroutine send_and_stop

end module lifetime_cases

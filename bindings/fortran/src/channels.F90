! Channels.
module fmq_channels
  use fmq_c
  use fmq_errors, only: report
  use fmq_handles, only: check_closed, closed_pointer, handle, lent_by, new_channel_handle, pointer_of
  use fmq_layouts, only: span
  use fmq_messages, only: check_filled, fmq_message, pointer_to_fill, pointer_to_send, resize, set_filled
  use fmq_streams, only: fmq_notice
  use fmq_texts, only: c_text, take_text
  use fmq_transports, only: fmq_transport, transport_of
  implicit none
  private
  public :: channel_of, fmq_channel

  ! A list of up to so many messages needs no allocation.
  integer, parameter :: SHORT_LIST = 256

  type :: fmq_channel
    private
    type(handle) :: handle
  contains
    procedure :: open => open_channel
    procedure :: close => close_channel
    procedure :: bind => bind_to
    procedure :: connect => connect_to
    procedure :: get, transport, peer_count, counter, events
    procedure :: attach, detach, next_notice, peer_name, figure
    procedure, non_overridable :: raw, receive, receive_parts, send_many, receive_many
    procedure, private :: send_with_checks
    generic :: set => set_text, set_number
    generic :: send => send_message, send_parts, send_text
    procedure, non_overridable, private :: set_text, set_number, send_message, send_parts, send_text
#define BINDINGS
#define TEMPLATE "send.inc"
#include "arrays/each_kind.inc"
#define BINDINGS
#define TEMPLATE "copies.inc"
#include "arrays/each_kind.inc"
  end type fmq_channel

contains

  type(fmq_channel) function channel_of(lent)
    type(handle), intent(in) :: lent
    channel_of%handle = lent
  end function channel_of

  ! `socket_type` is "push", "pull", "pub", "sub", "req", "rep", "pair" and so on. On failure the channel stays closed.
  subroutine open_channel(self, transport, socket_type, bind, connect, name, stat, errmsg)
    class(fmq_channel), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    character(len=*), intent(in) :: socket_type
    character(len=*), intent(in), optional :: bind, connect, name
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:), allocatable :: label
    type(c_ptr) :: channel
    integer :: code

    label = socket_type
    if (present(name)) label = name
    channel = c_null_ptr
    code = check_closed(self%handle, "the channel")
    if (code == FMQ_OK) code = c_fmq_channel_new(transport%raw(), c_text(label), c_text(socket_type), channel)
    if (code == FMQ_OK .and. present(bind)) code = c_fmq_channel_bind(channel, c_text(bind))
    if (code == FMQ_OK .and. present(connect)) code = c_fmq_channel_connect(channel, c_text(connect))
    if (code == FMQ_OK) then
      self%handle = new_channel_handle(channel)
    else
      call c_fmq_channel_free(channel)
    end if
    call report(code, stat, errmsg)
  end subroutine open_channel

  ! On zeromq, this waits until the receiver has taken what is queued.
  subroutine close_channel(self)
    class(fmq_channel), intent(inout) :: self
    call c_fmq_channel_free(closed_pointer(self%handle))
  end subroutine close_channel

  type(c_ptr) function raw(self)
    class(fmq_channel), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  subroutine bind_to(self, address, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: address
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_channel_bind(raw(self), c_text(address)), stat, errmsg)
  end subroutine bind_to

  subroutine connect_to(self, address, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: address
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_channel_connect(raw(self), c_text(address)), stat, errmsg)
  end subroutine connect_to

  ! Sets a property, such as "linger". Set queue sizes before binding or connecting.
  subroutine set_text(self, key, value, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: key, value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_channel_set(raw(self), c_text(key), c_text(value)), stat, errmsg)
  end subroutine set_text

  subroutine set_number(self, key, value, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: key
    integer, intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=range(value) + 2) :: text

    write (text, "(i0)") value
    call set_text(self, key, text, stat, errmsg)
  end subroutine set_number

  ! The text of a property, or "" on failure.
  function get(self, key, stat, errmsg) result(text)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: key
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:), allocatable :: text
    type(c_ptr) :: found

    found = c_null_ptr
    call report(c_fmq_channel_get(raw(self), c_text(key), found), stat, errmsg)
    call take_text(found, text)
  end function get

  ! It makes the messages that this channel sends without a copy, and is open for as long as the channel is.
  type(fmq_transport) function transport(self)
    class(fmq_channel), intent(in) :: self
    transport = transport_of(lent_by(self%handle, c_fmq_channel_transport(raw(self))))
  end function transport

  integer function peer_count(self)
    class(fmq_channel), intent(in) :: self
    peer_count = int(c_fmq_channel_peer_count(raw(self)))
  end function peer_count

  ! `which` is one of FMQ_COUNTER_*.
  integer(c_int64_t) function counter(self, which, stat, errmsg) result(total)
    class(fmq_channel), intent(in) :: self
    integer, intent(in) :: which
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    total = 0
    call report(c_fmq_channel_counter(raw(self), which, total), stat, errmsg)
  end function counter

  ! Which of FMQ_EVENT_INPUT and FMQ_EVENT_OUTPUT hold now.
  integer function events(self, stat, errmsg) result(mask)
    class(fmq_channel), intent(in) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    mask = 0
    call report(c_fmq_channel_events(raw(self), mask), stat, errmsg)
  end function events

  ! ---- Peers. Any thread may make these calls, also while another sends or receives.

  subroutine attach(self, address, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: address
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_channel_attach(raw(self), c_text(address)), stat, errmsg)
  end subroutine attach

  ! Undoes a bind or a connect. `lost` counts the queued messages that could not be delivered.
  subroutine detach(self, address, lost, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: address
    integer(c_int64_t), intent(out), optional :: lost
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t) :: count

    count = 0
    call report(c_fmq_channel_detach(raw(self), c_text(address), count), stat, errmsg)
    if (present(lost)) lost = count
  end subroutine detach

  subroutine next_notice(self, notice, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_notice), intent(out) :: notice
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_channel_next_notice(raw(self), timeout(timeout_ms), notice%kind, notice%peer, &
      notice%position%stream, notice%position%epoch, notice%position%number, notice%count), stat, errmsg)
  end subroutine next_notice

  ! Of a message's source, or a notice's peer.
  function peer_name(self, peer, stat, errmsg) result(text)
    class(fmq_channel), intent(in) :: self
    integer, intent(in) :: peer
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:), allocatable :: text
    type(c_ptr) :: found

    found = c_null_ptr
    call report(c_fmq_channel_peer_name(raw(self), peer, found), stat, errmsg)
    call take_text(found, text)
  end function peer_name

  ! "dropped", or one such as "gaps", "lost" or "repeats".
  integer(c_int64_t) function figure(self, name, stat, errmsg) result(total)
    class(fmq_channel), intent(in) :: self
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    total = 0
    call report(c_fmq_channel_figure(raw(self), c_text(name), total), stat, errmsg)
  end function figure

  ! ---- Transfers

  pure integer function timeout(timeout_ms)
    integer, intent(in), optional :: timeout_ms
    timeout = FMQ_WAIT_DEFAULT
    if (present(timeout_ms)) timeout = timeout_ms
  end function timeout

  ! On success the message is left with nothing. It is intent(in) as a pointer is, so `[head, body]` can be sent too.
  subroutine send_message(self, message, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(in) :: message
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: plain

    plain = pointer_to_send(message)
    if (c_associated(plain)) then
      call report(c_fmq_channel_send(raw(self), plain, timeout(timeout_ms)), stat, errmsg)
    else
      call self%send_with_checks(message, timeout_ms, stat, errmsg)
    end if
  end subroutine send_message

  subroutine send_with_checks(self, message, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(in) :: message
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    code = check_filled(message)
    if (code == FMQ_OK) code = c_fmq_channel_send(raw(self), message%raw(), timeout(timeout_ms))
    if (code == FMQ_OK) call set_filled(message, .false.)
    call report(code, stat, errmsg)
  end subroutine send_with_checks

  ! `timeout_ms` bounds the wait for memory, and then the wait for the queue.
  subroutine send_copy(self, source, timeout_ms, stat, errmsg)
    type(fmq_channel), intent(in) :: self
    type(span), intent(in) :: source
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_size_t) :: went
    integer :: code

    if (source%bytes > 0) then
      code = c_fmq_channel_send_copies(raw(self), source%start, source%bytes, 1_c_size_t, timeout(timeout_ms), went)
    else
      block
        type(fmq_message) :: empty
        code = c_fmq_channel_send(raw(self), pointer_to_fill(empty), timeout(timeout_ms))
      end block
    end if
    call report(code, stat, errmsg)
  end subroutine send_copy

  ! Text that is data keeps its trailing blanks.
  subroutine send_text(self, text, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    character(len=*), target, intent(in) :: text
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call send_copy(self, span(c_loc(text), len(text, c_size_t)), timeout_ms, stat, errmsg)
  end subroutine send_text

  ! Sends one multipart message, whole or not at all.
  subroutine send_parts(self, parts, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(in) :: parts(:)
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(send_list(self, parts, timeout(timeout_ms)), stat, errmsg)
  end subroutine send_parts

  ! Sends separate messages, in order. It waits only for the first, and sets `sent` to how many went.
  subroutine send_many(self, messages, sent, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(in) :: messages(:)
    integer, intent(out) :: sent
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(send_list(self, messages, timeout(timeout_ms), sent), stat, errmsg)
  end subroutine send_many

  ! With `sent` the messages are separate, and without it they are the parts of one.
  integer function send_list(self, messages, timeout_ms, sent) result(code)
    type(fmq_channel), intent(in) :: self
    type(fmq_message), intent(in) :: messages(:)
    integer, intent(in) :: timeout_ms
    integer, intent(out), optional :: sent
    type(c_ptr), target :: short(SHORT_LIST)
    type(c_ptr), allocatable, target :: long(:)
    type(c_ptr), pointer, contiguous :: pointers(:)
    integer(c_size_t) :: count, went, item
    logical :: is_plain

    if (present(sent)) sent = 0
    count = size(messages)
    pointers => short
    if (count > SHORT_LIST) then
      allocate (long(count))
      pointers => long
    end if
    is_plain = .true.
    do item = 1, count
      pointers(item) = pointer_to_send(messages(item))
      if (c_associated(pointers(item))) cycle
      is_plain = .false.
      code = check_filled(messages(item))
      if (code /= FMQ_OK) return
      pointers(item) = messages(item)%raw()
    end do

    went = 0
    if (present(sent)) then
      code = c_fmq_channel_send_many(raw(self), pointers, count, timeout_ms, went)
      sent = int(went)
    else
      code = c_fmq_channel_send_parts(raw(self), pointers, count, timeout_ms)
      if (code == FMQ_OK) went = count
    end if
    if (is_plain) return
    do item = 1, went
      call set_filled(messages(item), .false.)
    end do
  end function send_list

  integer function receive_into(self, message, timeout_ms) result(code)
    type(fmq_channel), intent(in) :: self
    type(fmq_message), intent(inout) :: message
    integer, value :: timeout_ms

    code = c_fmq_channel_receive(raw(self), pointer_to_fill(message), timeout_ms)
    if (code == FMQ_OK) then
      call set_filled(message, .true.)
    else
      call message%release()
    end if
  end function receive_into

  ! Receives a message, or the next part of one. What `message` held is released, even if nothing arrives.
  subroutine receive(self, message, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(inout) :: message
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(receive_into(self, message, timeout(timeout_ms)), stat, errmsg)
  end subroutine receive

  ! Receives all parts of one message, and gives `parts` that length. On failure it has none.
  subroutine receive_parts(self, parts, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), allocatable, intent(inout) :: parts(:)
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: count, code

    if (allocated(parts)) then
      if (lbound(parts, 1) /= 1) deallocate (parts)
    end if
    if (.not. allocated(parts)) allocate (parts(1))
    count = 1
    code = receive_into(self, parts(1), 0)
    if (code /= FMQ_OK) then
      ! What the list holds may be the very memory that the sender is waiting for.
      call parts(2:)%release()
      code = receive_into(self, parts(1), timeout(timeout_ms))
    end if
    do while (code == FMQ_OK)
      if (.not. parts(count)%has_more()) exit
      count = count + 1
      if (count > size(parts)) call resize(parts, 2 * count)
      code = receive_into(self, parts(count), timeout(timeout_ms))
    end do
    if (code /= FMQ_OK) count = 0
    if (count /= size(parts)) call resize(parts, count)
    call report(code, stat, errmsg)
  end subroutine receive_parts

  ! Receives into `messages`. It waits only for the first, and sets `received` to how many were filled.
  subroutine receive_many(self, messages, received, timeout_ms, stat, errmsg)
    class(fmq_channel), intent(in) :: self
    type(fmq_message), intent(inout) :: messages(:)
    integer, intent(out) :: received
    integer, intent(in), optional :: timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: pointers(size(messages))
    integer(c_size_t) :: came
    integer :: item, code

    do item = 1, size(messages)
      pointers(item) = pointer_to_fill(messages(item))
    end do
    came = 0
    code = c_fmq_channel_receive_many(raw(self), pointers, size(messages, kind=c_size_t), timeout(timeout_ms), came)
    received = int(came)
    do item = 1, received
      call set_filled(messages(item), .true.)
    end do
    call messages(received + 1:)%release()
    call report(code, stat, errmsg)
  end subroutine receive_many

#define TEMPLATE "send.inc"
#include "arrays/each_kind.inc"

#define TEMPLATE "copies.inc"
#include "arrays/each_kind.inc"

end module fmq_channels

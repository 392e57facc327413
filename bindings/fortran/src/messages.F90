! Messages. A variable gets a C handle when it is first filled, keeps it for later messages, and frees it when it ends.
!
! What each message goes through has the common case alone. The rest is in a binding `*_with_checks`, which could be
! overridden, so that the compiler keeps it apart.
#define VIEWED fmq_message
module fmq_messages
  use fmq_c
  use fmq_errors, only: refusal, refusal_of_size, report
  use fmq_handles, only: closed_pointer, handle, is_open, new_handle, outdate_copies, pointer_of
  use fmq_layouts, only: check_size, count_elements, fit_array, is_vector, layout, span
  use fmq_libc, only: copy_bytes
  use fmq_regions, only: fmq_region
  use fmq_streams, only: fmq_position
  use fmq_texts, only: read_text
  use fmq_transports, only: fmq_transport
  implicit none
  private
  public :: check_filled, end_loan, fmq_message, pointer_to_fill, pointer_to_send, resize, set_filled

  ! As in fmq.h.
  type, bind(c) :: fmq_contents
    integer(c_size_t) :: size
    type(c_ptr) :: data
    logical(c_bool) :: has_more
  end type fmq_contents

  type :: fmq_message
    private
    type(handle) :: handle
    ! Only while the handle is open.
    type(fmq_contents), pointer :: contents => null()
  contains
    generic :: allocate => allocate_int32, allocate_int64
    generic :: shrink => shrink_int32, shrink_int64
    generic :: fill => fill_text
    procedure, non_overridable, private :: allocate_int32, allocate_int64, shrink_int32, shrink_int64, fill_text
    procedure, private :: allocate_with_checks, wrap_with_checks
    procedure, non_overridable :: size => size_of
    procedure, non_overridable :: data => data_of
    procedure, non_overridable :: raw, text, has_more, reference_count, share, move, make_writable, release
    procedure, non_overridable :: source => source_of, position => position_of, set_position
#define BINDINGS
#define TEMPLATE "view.inc"
#include "arrays/each_kind.inc"
#define BINDINGS
#define TEMPLATE "contents.inc"
#include "arrays/each_kind.inc"
    final :: finalize
  end type fmq_message

contains

  ! ---- Ownership

  type(c_ptr) function address_of(self)
    type(fmq_message), target, intent(in) :: self
    address_of = c_loc(self%handle%generation)
  end function address_of

  ! A copy that was made by assignment lies elsewhere, and so does not own the message.
  logical function is_owner(self)
    type(fmq_message), intent(in) :: self
    is_owner = is_open(self%handle)
    if (is_owner) is_owner = c_associated(self%handle%lease%owner, address_of(self))
  end function is_owner

  impure elemental subroutine finalize(self)
    type(fmq_message), intent(inout) :: self
    if (is_owner(self)) call c_fmq_message_free(closed_pointer(self%handle))
  end subroutine finalize

  type(c_ptr) function pointer_to_fill(self)
    type(fmq_message), intent(inout) :: self
    if (.not. is_open(self%handle)) call open_message(self)
    pointer_to_fill = self%handle%raw
  end function pointer_to_fill

  subroutine open_message(self)
    type(fmq_message), intent(inout) :: self
    type(c_ptr) :: message

    call report(c_fmq_message_new_empty(message))
    self%handle = new_handle(message)
    call c_f_pointer(c_fmq_message_contents(message), self%contents)
    self%handle%lease%owner = address_of(self)
    self%handle%lease%is_filled_with_nothing = .false.
  end subroutine open_message

  ! The message must be open. Each copy of it sees the change.
  subroutine set_filled(self, is_filled)
    type(fmq_message), intent(in) :: self
    logical, value :: is_filled
    logical :: has_nothing

    has_nothing = is_filled .and. self%contents%size == 0
    ! A sender's speed is set by the number of its stores.
    if (has_nothing .neqv. self%handle%lease%is_filled_with_nothing) then
      self%handle%lease%is_filled_with_nothing = has_nothing
    end if
  end subroutine set_filled

  ! Whether it is open, and its size alone tells whether it is filled.
  pure logical function is_plain(self)
    type(fmq_message), intent(in) :: self
    is_plain = is_open(self%handle)
    if (is_plain) is_plain = .not. self%handle%lease%is_filled_with_nothing
  end function is_plain

  ! The C handle if the message is plain and has bytes, so that a send needs no `check_filled` or `set_filled`. Or null.
  type(c_ptr) function pointer_to_send(self)
    type(fmq_message), intent(in) :: self
    pointer_to_send = c_null_ptr
    if (.not. is_plain(self)) return
    if (self%contents%size > 0) pointer_to_send = self%handle%raw
  end function pointer_to_send

  ! C would take a message that was sent for an empty one.
  integer function check_filled(self) result(code)
    type(fmq_message), intent(in) :: self
    code = FMQ_OK
    if (is_open(self%handle)) then
      if (self%contents%size > 0 .or. self%handle%lease%is_filled_with_nothing) return
    end if
    code = refusal(FMQ_ERROR_STATE, "the message holds nothing, since it was sent, released or never filled: "// &
                   "allocate, fill or receive it first")
  end function check_filled

  ! Releases a message that a callback was given, and closes any copy that the callback has kept.
  subroutine end_loan(self)
    type(fmq_message), intent(inout) :: self
    if (is_owner(self)) then
      call release(self)
      call outdate_copies(self%handle)
    else
      self%handle = handle()
    end if
  end subroutine end_loan

  ! Changes the length of a list, and keeps the messages that still fit.
  subroutine resize(messages, length)
    type(fmq_message), allocatable, intent(inout) :: messages(:)
    integer, intent(in) :: length
    type(fmq_message), allocatable :: resized(:)
    integer :: item

    allocate (resized(length))
    if (allocated(messages)) then
      do item = 1, min(length, size(messages))
        resized(item)%handle = messages(item)%handle
        resized(item)%contents => messages(item)%contents
        if (is_owner(messages(item))) resized(item)%handle%lease%owner = address_of(resized(item))
      end do
      deallocate (messages)
    end if
    call move_alloc(resized, messages)
  end subroutine resize

  ! ---- Filling

  ! Gives the message `bytes` uninitialised bytes. In a full shmem segment it waits, for at most `timeout_ms`.
  subroutine allocate_int64(self, transport, bytes, alignment, timeout_ms, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer(c_int64_t), intent(in) :: bytes
    integer, intent(in), optional :: alignment, timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg

    if (bytes > 0 .and. is_plain(self) .and. .not. (present(alignment) .or. present(timeout_ms))) then
      call report(c_fmq_message_allocate(self%handle%raw, transport%raw(), bytes, 0_c_size_t, FMQ_WAIT_FOREVER), &
                  stat, errmsg)
    else
      call self%allocate_with_checks(transport, bytes, alignment, timeout_ms, stat, errmsg)
    end if
  end subroutine allocate_int64

  subroutine allocate_with_checks(self, transport, bytes, alignment, timeout_ms, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer(c_int64_t), value :: bytes
    integer, intent(in), optional :: alignment, timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_size_t) :: boundary
    type(c_ptr) :: maker
    integer :: wait_ms, code

    maker = transport%raw()
    boundary = 0
    if (present(alignment)) boundary = alignment
    wait_ms = FMQ_WAIT_FOREVER
    if (present(timeout_ms)) wait_ms = timeout_ms
    code = check_size(bytes)
    if (code == FMQ_OK) then
      code = c_fmq_message_allocate(pointer_to_fill(self), maker, bytes, boundary, wait_ms)
      ! A closed transport is refused before the message is emptied.
      if (c_associated(maker)) call set_filled(self, code == FMQ_OK)
    end if
    call report(code, stat, errmsg)
  end subroutine allocate_with_checks

  subroutine allocate_int32(self, transport, bytes, alignment, timeout_ms, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer(c_int32_t), intent(in) :: bytes
    integer, intent(in), optional :: alignment, timeout_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call allocate_int64(self, transport, int(bytes, c_int64_t), alignment, timeout_ms, stat, errmsg)
  end subroutine allocate_int32

  ! Reports a call that has filled the message, or else left it as it was.
  subroutine report_filling(self, code, stat, errmsg)
    type(fmq_message), intent(in) :: self
    integer, value :: code
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    if (code == FMQ_OK) call set_filled(self, .true.)
    call report(code, stat, errmsg)
  end subroutine report_filling

  ! The copy is made before the old bytes go, since `source` may lie in them.
  subroutine fill_with(self, transport, source, stat, errmsg)
    type(fmq_message), intent(inout) :: self
    type(fmq_transport), intent(in) :: transport
    type(span), intent(in) :: source
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: copy
    integer :: code

    code = c_fmq_message_new_from(transport%raw(), source%start, source%bytes, copy)
    if (code == FMQ_OK) then
      code = c_fmq_message_move(pointer_to_fill(self), copy)
      call c_fmq_message_free(copy)
    end if
    call report_filling(self, code, stat, errmsg)
  end subroutine fill_with

  subroutine fill_text(self, transport, text, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    character(len=*), target, intent(in) :: text
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call fill_with(self, transport, span(c_loc(text), len(text, c_size_t)), stat, errmsg)
  end subroutine fill_text

  integer function wrapped(message, region, block, hint) result(code)
    type(c_ptr), value :: message
    type(fmq_region), intent(in) :: region
    type(span), value :: block
    integer, value :: hint
    code = c_fmq_message_wrap_block(message, region%raw(), block%start, block%bytes, &
                                    transfer(int(hint, c_intptr_t), c_null_ptr))
  end function wrapped

  subroutine wrap_with_checks(self, region, block, has_no_gaps, hint, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    type(fmq_region), intent(in) :: region
    type(span), value :: block
    logical, value :: has_no_gaps
    integer, value :: hint
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    if (has_no_gaps) then
      code = wrapped(pointer_to_fill(self), region, block, hint)
    else
      code = refusal(FMQ_ERROR_INVALID, "a block must be a contiguous section of its region: send a copy of this one")
    end if
    call report_filling(self, code, stat, errmsg)
  end subroutine wrap_with_checks

  ! Makes the message share the bytes of `source`. Call `make_writable` before changing them.
  subroutine share(self, source, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_message), intent(in) :: source
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    code = check_filled(source)
    if (code == FMQ_OK) code = c_fmq_message_share(pointer_to_fill(self), raw(source))
    call report_filling(self, code, stat, errmsg)
  end subroutine share

  ! Takes the bytes of `source`, which is left with nothing.
  subroutine move(self, source, stat, errmsg)
    class(fmq_message), intent(inout) :: self, source
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    code = check_filled(source)
    if (code == FMQ_OK) code = c_fmq_message_move(pointer_to_fill(self), raw(source))
    if (code == FMQ_OK) call set_filled(source, .false.)
    call report_filling(self, code, stat, errmsg)
  end subroutine move

  ! ---- Changing

  ! If the bytes are shared, replaces them with a copy of the message's own.
  subroutine make_writable(self, transport, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    code = check_filled(self)
    if (code == FMQ_OK) code = c_fmq_message_make_writable(raw(self), transport%raw())
    call report(code, stat, errmsg)
  end subroutine make_writable

  subroutine shrink_int64(self, bytes, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    integer(c_int64_t), intent(in) :: bytes
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer :: code

    code = check_filled(self)
    if (code == FMQ_OK) code = check_size(bytes)
    if (code == FMQ_OK) code = c_fmq_message_shrink(raw(self), bytes)
    call report_filling(self, code, stat, errmsg)
  end subroutine shrink_int64

  subroutine shrink_int32(self, bytes, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    integer(c_int32_t), intent(in) :: bytes
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call shrink_int64(self, int(bytes, c_int64_t), stat, errmsg)
  end subroutine shrink_int32

  ! Releases the bytes now, and not only when the variable is filled again or ends.
  impure elemental subroutine release(self)
    class(fmq_message), intent(inout) :: self
    if (.not. is_open(self%handle)) return
    call report(c_fmq_message_clear(self%handle%raw))
    call set_filled(self, .false.)
  end subroutine release

  ! ---- Reading

  type(c_ptr) function raw(self)
    class(fmq_message), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  ! In bytes.
  integer(c_int64_t) function size_of(self)
    class(fmq_message), intent(in) :: self
    size_of = 0
    if (is_open(self%handle)) size_of = self%contents%size
  end function size_of

  ! For `c_f_pointer`, onto a type that `view` does not know.
  type(c_ptr) function data_of(self)
    class(fmq_message), intent(in) :: self
    data_of = c_fmq_message_data(raw(self))
  end function data_of

  function text(self, stat, errmsg)
    class(fmq_message), intent(in) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:), allocatable :: text
    call read_text(data_of(self), text, size_of(self))
    call report(check_filled(self), stat, errmsg)
  end function text

  ! Whether further parts follow the one that was last received into the message.
  logical function has_more(self)
    class(fmq_message), intent(in) :: self
    has_more = is_open(self%handle)
    if (has_more) has_more = self%contents%has_more
  end function has_more

  ! The id of the peer that it was received from, or 0.
  integer function source_of(self)
    class(fmq_message), intent(in) :: self
    source_of = c_fmq_message_source(raw(self))
  end function source_of

  ! It fails with FMQ_ERROR_NOT_FOUND unless the channel is sequenced.
  type(fmq_position) function position_of(self, stat, errmsg) result(found)
    class(fmq_message), intent(in) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_message_position(raw(self), found%stream, found%epoch, found%number), stat, errmsg)
  end function position_of

  ! For a filled message that is to go out on a channel with sequence=keep or sequence=ids.
  subroutine set_position(self, position, stat, errmsg)
    class(fmq_message), intent(inout) :: self
    type(fmq_position), intent(in) :: position
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_message_set_position(raw(self), position%stream, position%epoch, position%number), stat, errmsg)
  end subroutine set_position

  integer function reference_count(self)
    class(fmq_message), intent(in) :: self
    reference_count = int(c_fmq_message_reference_count(raw(self)))
  end function reference_count

  type(span) function memory_of(self)
    type(fmq_message), intent(in) :: self
    memory_of = span(c_null_ptr, 0)
    if (.not. is_open(self%handle)) return
    if (self%contents%size > 0) memory_of = span(self%contents%data, self%contents%size)
  end function memory_of

  type(layout) function layout_of(self, element_bytes, rank, shape, stat, errmsg) result(found)
    type(fmq_message), intent(in) :: self
    integer(c_size_t), value :: element_bytes
    integer, value :: rank
    integer, intent(in) :: shape(:)
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg

    found%code = check_filled(self)
    if (found%code == FMQ_OK) found = fit_array(memory_of(self), element_bytes, rank, shape)
    call report(found%code, stat, errmsg)
  end function layout_of

  ! With `count`, the message may be shorter than the array.
  subroutine copy_out(self, array, element_bytes, count, stat, errmsg)
    type(fmq_message), intent(in) :: self
    type(span), intent(in) :: array
    integer(c_size_t), intent(in) :: element_bytes
    integer, intent(out), optional :: count
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_size_t) :: elements, room
    integer :: code

    room = array%bytes / element_bytes
    if (present(count)) room = min(room, int(huge(count), c_size_t))
    code = check_filled(self)
    if (code == FMQ_OK) code = count_elements(size_of(self), element_bytes, elements)
    if (code == FMQ_OK) then
      if (elements > room) then
        code = refusal_of_size("the message has ", elements, " elements, and the array only ", room, "")
      else if (elements < room .and. .not. present(count)) then
        code = refusal_of_size("the message has ", elements, " elements, and the array ", room, ": pass count=")
      end if
    end if
    if (code /= FMQ_OK) elements = 0
    if (elements > 0) call copy_bytes(array%start, data_of(self), elements * element_bytes)
    if (present(count)) count = int(elements)
    call report(code, stat, errmsg)
  end subroutine copy_out

#define TEMPLATE "view.inc"
#include "arrays/each_kind.inc"

#define TEMPLATE "contents.inc"
#include "arrays/each_kind.inc"

end module fmq_messages
#undef VIEWED

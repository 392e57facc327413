! library.h on the Fortran module, as a Fortran program would use it: its message variables serve many messages.
module with_fortran
  use, intrinsic :: iso_c_binding
  use fmq
  use fmq_texts, only: read_text
  implicit none
  private

  integer, parameter :: PART_COUNT = 8, BATCH_SIZE = 64

  abstract interface
    subroutine block_counter(blocks) bind(c)
      import
      implicit none
      integer(c_size_t), value :: blocks
    end subroutine block_counter
  end interface

  type(fmq_transport) :: transport
  type(fmq_channel), target :: channels(2)
  integer :: channel_count = 0
  type(fmq_region) :: region
  procedure(block_counter), pointer :: count_blocks
  type(fmq_message) :: message, batch(BATCH_SIZE)
  type(fmq_message), allocatable :: parts(:)
  integer(c_int64_t), allocatable :: columns(:, :)

contains

  subroutine library_open(kind, session) bind(c)
    type(c_ptr), value :: kind, session
    character(len=:), allocatable :: kind_text, session_text

    call read_text(kind, kind_text)
    call read_text(session, session_text)
    call transport%open(kind_text, session_text)
  end subroutine library_open

  type(c_ptr) function library_channel(socket_type, binds, address) bind(c)
    type(c_ptr), value :: socket_type, address
    logical(c_bool), value :: binds
    character(len=:), allocatable :: type_text, address_text

    call read_text(socket_type, type_text)
    call read_text(address, address_text)
    channel_count = channel_count + 1
    call channels(channel_count)%open(transport, type_text, bind=merge("@", "+", logical(binds))//address_text)
    library_channel = c_loc(channels(channel_count))
  end function library_channel

  subroutine on_acknowledged(hints)
    integer, intent(in) :: hints(:)
    call count_blocks(size(hints, kind=c_size_t))
  end subroutine on_acknowledged

  type(c_ptr) function library_region(bytes, acknowledged) bind(c)
    integer(c_size_t), value :: bytes
    procedure(block_counter) :: acknowledged
    integer(c_int8_t), pointer :: memory(:)

    count_blocks => acknowledged
    call region%open(transport, bytes, on_acknowledged)
    call region%view(memory)
    library_region = c_loc(memory(1))
  end function library_region

  subroutine library_close() bind(c)
    call message%release()
    call batch%release()
    call region%close()
    call channels(1)%close()
    call channels(2)%close()
    call transport%close()
  end subroutine library_close

  function channel_at(address) result(channel)
    type(c_ptr), value :: address
    type(fmq_channel), pointer :: channel
    call c_f_pointer(address, channel)
  end function channel_at

  subroutine write_number(made, bytes, number)
    type(fmq_message), intent(inout) :: made
    integer(c_int64_t), value :: bytes, number
    integer(c_int64_t), pointer :: words(:)

    call made%allocate(transport, bytes)
    call made%view(words)
    words(1) = number
  end subroutine write_number

  integer(c_int64_t) function number_of(received, bytes)
    type(fmq_message), intent(in) :: received
    integer(c_int64_t), value :: bytes
    integer(c_int64_t), pointer :: words(:)

    call received%view(words)
    if (8 * size(words, kind=c_int64_t) /= bytes) error stop "a message has the wrong size"
    number_of = words(1)
  end function number_of

  subroutine send_one(address, bytes, number) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes, number
    type(fmq_channel), pointer :: output

    output => channel_at(address)
    call write_number(message, bytes, number)
    call output%send(message)
  end subroutine send_one

  subroutine send_parts(address, bytes, number) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes, number
    type(fmq_channel), pointer :: output
    integer :: item

    output => channel_at(address)
    do item = 1, PART_COUNT
      call write_number(batch(item), bytes, number)
    end do
    call output%send(batch(:PART_COUNT))
  end subroutine send_parts

  subroutine send_batch(address, bytes, first_number) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes, first_number
    type(fmq_channel), pointer :: output
    integer :: item, done, sent

    output => channel_at(address)
    do item = 1, BATCH_SIZE
      call write_number(batch(item), bytes, first_number + item - 1)
    end do
    done = 0
    do while (done < BATCH_SIZE)
      call output%send_many(batch(done + 1:), sent)
      done = done + sent
    end do
  end subroutine send_batch

  subroutine send_copies(address, bytes, first_number) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes, first_number
    type(fmq_channel), pointer :: output
    integer :: item, done, sent

    output => channel_at(address)
    if (.not. allocated(columns)) allocate (columns(bytes / 8, BATCH_SIZE), source=0_c_int64_t)
    do item = 1, BATCH_SIZE
      columns(1, item) = first_number + item - 1
    end do
    done = 0
    do while (done < BATCH_SIZE)
      call output%send_copies(columns(:, done + 1:), sent)
      done = done + sent
    end do
  end subroutine send_copies

  subroutine send_block(address, block, bytes) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes
    integer(c_int8_t), target, intent(in) :: block(bytes)
    type(fmq_channel), pointer :: output

    output => channel_at(address)
    call message%wrap_block(region, block, 0)
    call output%send(message)
  end subroutine send_block

  ! Here and below, the next receive releases what was received.
  integer(c_int64_t) function receive_one(address, bytes) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes
    type(fmq_channel), pointer :: input

    input => channel_at(address)
    call input%receive(message)
    receive_one = number_of(message, bytes)
  end function receive_one

  integer(c_int64_t) function receive_parts(address, bytes) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes
    type(fmq_channel), pointer :: input
    integer :: item

    input => channel_at(address)
    call input%receive_parts(parts)
    if (size(parts) /= PART_COUNT) error stop "a message has the wrong number of parts"
    receive_parts = number_of(parts(1), bytes)
    do item = 2, PART_COUNT
      if (number_of(parts(item), bytes) /= receive_parts) error stop "the parts of two messages are mixed"
    end do
  end function receive_parts

  integer(c_size_t) function receive_batch(address, bytes, numbers) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes
    integer(c_int64_t), intent(out) :: numbers(BATCH_SIZE)
    type(fmq_channel), pointer :: input
    integer :: item, received

    input => channel_at(address)
    call input%receive_many(batch, received)
    do item = 1, received
      numbers(item) = number_of(batch(item), bytes)
    end do
    receive_batch = received
  end function receive_batch

  integer(c_size_t) function receive_copies(address, bytes, numbers) bind(c)
    type(c_ptr), value :: address
    integer(c_int64_t), value :: bytes
    integer(c_int64_t), intent(out) :: numbers(BATCH_SIZE)
    type(fmq_channel), pointer :: input
    integer :: received

    input => channel_at(address)
    if (.not. allocated(columns)) allocate (columns(bytes / 8, BATCH_SIZE))
    call input%receive_copies(columns, received)
    numbers(:received) = columns(1, :received)
    receive_copies = received
  end function receive_copies

  integer(c_int64_t) function forward_one(from, to) bind(c)
    type(c_ptr), value :: from, to
    type(fmq_channel), pointer :: input, output

    input => channel_at(from)
    output => channel_at(to)
    call input%receive(message)
    forward_one = number_of(message, message%size())
    call output%send(message)
  end function forward_one

end module with_fortran

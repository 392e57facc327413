! Devices. A program extends `fmq_device`, overrides the stages that it needs, and calls `main`.
module fmq_devices
  use fmq_c
  use fmq_channels, only: channel_of, fmq_channel
  use fmq_configs, only: config_of, fmq_config
  use fmq_errors, only: callback_result, fmq_fail, refusal_of_size, report
  use fmq_handles, only: check_closed, closed_pointer, handle, lent_by, new_handle, outdate_copies, pointer_of
  use fmq_messages, only: end_loan, fmq_message, pointer_to_fill, resize, set_filled
  use fmq_texts, only: c_text, c_text_array
  use fmq_transports, only: fmq_transport, transport_of
  implicit none
  private
  public :: fmq_device, fmq_source

  ! The sub-channel that a message came on. `index` counts from 0, as in the configuration and the log.
  type :: fmq_source
    character(len=:), allocatable :: name
    integer :: index = 0
  end type fmq_source

  ! What a C callback needs to find its way back.
  type :: route
    class(fmq_device), pointer :: device => null()
    integer :: stage = 0
    type(fmq_source) :: source
    type(fmq_message), allocatable :: parts(:)
    type(route), pointer :: next => null()
  end type route

  type :: fmq_device
    private
    type(fmq_config), public :: config
    type(handle) :: handle
    ! Lends the channels and the transports, which a reset closes.
    type(handle) :: channels
    type(route), pointer :: routes => null()
  contains
    procedure, non_overridable :: main, raw, add_option, expect_channel, set_version, on_data, on_parts
    procedure, non_overridable :: channel, channel_count, transport, should_stop, wait_for, state, request
    ! These are there to be overridden. Each starts with `stat` at FMQ_OK.
    procedure :: setup => do_nothing, init => do_nothing, channels_created => do_nothing, bind => do_nothing
    procedure :: connect => do_nothing, init_task => do_nothing, pre_run => do_nothing, conditional_run => end_run
    procedure :: run => do_nothing, post_run => do_nothing, reset_task => do_nothing, reset => do_nothing
    procedure :: handle_data, handle_parts
  end type fmq_device

contains

  ! Runs the device as a program, with the command line or with `arguments`, until it exits.
  ! `status` gets the exit status. Without it, a device that fails stops the program with status 1.
  subroutine main(self, arguments, status)
    class(fmq_device), target, intent(inout) :: self
    character(len=*), intent(in), optional :: arguments(:)
    integer, intent(out), optional :: status
    type(c_text_array), target :: words
    type(route), pointer :: used
    type(c_ptr) :: freed
    integer :: exit_status

    call report(check_closed(self%handle, "the device"))
    call read_command_line(words, arguments)
    allocate (self%routes)
    self%routes%device => self
    exit_status = c_fmq_main(size(words%pointers), words%pointers, c_funloc(on_setup), c_loc(self%routes))

    freed = closed_pointer(self%channels)
    freed = closed_pointer(self%handle)
    do while (associated(self%routes))
      used => self%routes
      self%routes => used%next
      deallocate (used)
    end do
    if (present(status)) then
      status = exit_status
    else if (exit_status /= 0) then
      stop 1
    end if
  end subroutine main

  subroutine read_command_line(words, arguments)
    type(c_text_array), target, intent(out) :: words
    character(len=*), intent(in), optional :: arguments(:)
    integer :: count, longest, item

    count = command_argument_count()
    ! No word is longer than the whole line.
    call get_command(length=longest)
    if (present(arguments)) then
      count = size(arguments)
      longest = max(longest, len(arguments))
    end if
    block
      character(len=longest), allocatable :: texts(:)
      allocate (texts(0:count))
      do item = 0, count
        call get_command_argument(item, texts(item))
      end do
      if (present(arguments)) texts(1:) = arguments
      call words%set(texts)
    end block
  end subroutine read_command_line

  type(c_ptr) function raw(self)
    class(fmq_device), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  ! ---- For `setup`

  ! Adds the option `--name`. `kind` is one of FMQ_OPTION_*, and `default` is written as on a command line.
  subroutine add_option(self, name, kind, default, help, stat, errmsg)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in) :: name, help
    integer, intent(in) :: kind
    character(len=*), intent(in), optional :: default
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_text_array), target :: text

    call report(c_fmq_device_add_option(raw(self), c_text(name), kind, text%or_null(default), c_text(help)), &
                stat, errmsg)
  end subroutine add_option

  ! Stops the device before it binds, unless the channel has `min` to `max` sub-channels.
  subroutine expect_channel(self, name, min, max, stat, errmsg)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in) :: name
    integer, intent(in) :: min, max
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_device_expect_channel(raw(self), c_text(name), int(min, c_size_t), int(max, c_size_t), &
                                            .true._c_bool), stat, errmsg)
  end subroutine expect_channel

  subroutine set_version(self, version, stat, errmsg)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in) :: version
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_device_set_version(raw(self), c_text(version)), stat, errmsg)
  end subroutine set_version

  ! Has the device call `handle_data` for each message, or each part, that comes on the channel.
  subroutine on_data(self, name, stat, errmsg)
    class(fmq_device), intent(inout) :: self
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_device_on_data(raw(self), c_text(name), c_funloc(deliver_data), new_route(self, name=name)), &
                stat, errmsg)
  end subroutine on_data

  ! Has the device call `handle_parts` for each whole message that comes on the channel.
  subroutine on_parts(self, name, stat, errmsg)
    class(fmq_device), intent(inout) :: self
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_device_on_parts(raw(self), c_text(name), c_funloc(deliver_parts), new_route(self, name=name)), &
                stat, errmsg)
  end subroutine on_parts

  ! ---- For the stages

  ! The sub-channel `index`, or 0. It is open until the device is reset.
  type(fmq_channel) function channel(self, name, index, stat, errmsg)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in) :: name
    integer, intent(in), optional :: index
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_size_t) :: at
    type(c_ptr) :: found
    integer :: code

    found = c_null_ptr
    at = 0
    if (present(index)) at = index
    if (at >= 0) then
      code = c_fmq_device_channel(raw(self), c_text(name), at, found)
    else
      code = refusal_of_size("there is no "//trim(name)//"[", at, "]: sub-channels count from 0")
    end if
    channel = channel_of(lent_by(self%channels, found))
    call report(code, stat, errmsg)
  end function channel

  integer function channel_count(self, name)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in) :: name
    channel_count = int(c_fmq_device_channel_count(raw(self), c_text(name)))
  end function channel_count

  ! The device's transport of a kind, or that of `--transport`. It is open until the device is reset.
  type(fmq_transport) function transport(self, kind, stat, errmsg)
    class(fmq_device), intent(in) :: self
    character(len=*), intent(in), optional :: kind
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_text_array), target :: text
    type(c_ptr) :: found

    found = c_null_ptr
    call report(c_fmq_device_transport(raw(self), text%or_null(kind), found), stat, errmsg)
    transport = transport_of(lent_by(self%channels, found))
  end function transport

  ! Whether a stage should return, since the state must change.
  logical function should_stop(self)
    class(fmq_device), intent(in) :: self
    should_stop = c_fmq_device_should_stop(raw(self))
  end function should_stop

  ! Sleeps. A state change ends it with FMQ_INTERRUPTED.
  subroutine wait_for(self, duration_ms, stat, errmsg)
    class(fmq_device), intent(in) :: self
    integer, intent(in) :: duration_ms
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_device_wait_for(raw(self), duration_ms), stat, errmsg)
  end subroutine wait_for

  ! One of FMQ_STATE_*.
  integer function state(self)
    class(fmq_device), intent(in) :: self
    state = c_fmq_machine_state(c_fmq_device_machine(raw(self)))
  end function state

  ! Asks for one of FMQ_TRANSITION_*, and does not wait for the new state.
  subroutine request(self, transition, stat, errmsg)
    class(fmq_device), intent(in) :: self
    integer, intent(in) :: transition
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_machine_request(c_fmq_device_machine(raw(self)), transition), stat, errmsg)
  end subroutine request

  ! ---- What happens unless it is overridden

  subroutine do_nothing(self, stat)
    class(fmq_device), intent(inout) :: self
    integer, intent(inout) :: stat
  end subroutine do_nothing

  subroutine end_run(self, stat)
    class(fmq_device), intent(inout) :: self
    integer, intent(inout) :: stat
    stat = FMQ_DONE
  end subroutine end_run

  subroutine handle_data(self, message, source, stat)
    class(fmq_device), intent(inout) :: self
    type(fmq_message), intent(inout) :: message
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    stat = fmq_fail("the device calls on_data, and must override handle_data")
  end subroutine handle_data

  subroutine handle_parts(self, parts, source, stat)
    class(fmq_device), intent(inout) :: self
    type(fmq_message), intent(inout) :: parts(:)
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    stat = fmq_fail("the device calls on_parts, and must override handle_parts")
  end subroutine handle_parts

  ! ---- Callbacks from C

  ! It lasts until `main` returns. Null outside `main`.
  type(c_ptr) function new_route(self, stage, name)
    type(fmq_device), intent(inout) :: self
    integer, intent(in), optional :: stage
    character(len=*), intent(in), optional :: name
    type(route), pointer :: added

    new_route = c_null_ptr
    if (.not. associated(self%routes)) return
    allocate (added)
    added%device => self%routes%device
    if (present(stage)) added%stage = stage
    if (present(name)) added%source%name = trim(name)
    allocate (added%parts(1))
    added%next => self%routes
    self%routes => added
    new_route = c_loc(added)
  end function new_route

  integer(c_int) function on_setup(device, user) result(stat) bind(c, name="")
    type(c_ptr), value :: device, user
    type(route), pointer :: way
    integer :: stage

    call c_f_pointer(user, way)
    associate (self => way%device)
      self%handle = new_handle(device)
      self%channels = new_handle(device)
      self%config = config_of(lent_by(self%handle, c_fmq_device_config(device)))
      do stage = FMQ_STAGE_INIT, FMQ_STAGE_RESET
        stat = c_fmq_device_on(device, stage, c_funloc(on_stage), new_route(self, stage))
        if (stat /= FMQ_OK) return
      end do
      call self%setup(stat)
    end associate
    stat = callback_result(stat)
  end function on_setup

  integer(c_int) function on_stage(device, user) result(stat) bind(c, name="")
    type(c_ptr), value :: device, user
    type(route), pointer :: way

    call c_f_pointer(user, way)
    stat = FMQ_OK
    select case (way%stage)
    case (FMQ_STAGE_INIT)
      call way%device%init(stat)
    case (FMQ_STAGE_CHANNELS_CREATED)
      call way%device%channels_created(stat)
    case (FMQ_STAGE_BIND)
      call way%device%bind(stat)
    case (FMQ_STAGE_CONNECT)
      call way%device%connect(stat)
    case (FMQ_STAGE_INIT_TASK)
      call way%device%init_task(stat)
    case (FMQ_STAGE_PRE_RUN)
      call way%device%pre_run(stat)
    case (FMQ_STAGE_CONDITIONAL_RUN)
      call way%device%conditional_run(stat)
    case (FMQ_STAGE_RUN)
      call way%device%run(stat)
    case (FMQ_STAGE_POST_RUN)
      call way%device%post_run(stat)
    case (FMQ_STAGE_RESET_TASK)
      call way%device%reset_task(stat)
    case (FMQ_STAGE_RESET)
      call way%device%reset(stat)
      call outdate_copies(way%device%channels)
    case default
      stat = fmq_fail("the Fortran module does not know this stage")
    end select
    stat = callback_result(stat)
  end function on_stage

  ! The bytes move into a message of the route, so that nothing in Fortran can refer to the lent handle later.
  subroutine take_over(message, lent)
    type(fmq_message), intent(inout) :: message
    type(c_ptr), intent(in) :: lent
    call report(c_fmq_message_move(pointer_to_fill(message), lent))
    call set_filled(message, .true.)
  end subroutine take_over

  integer(c_int) function deliver_data(device, message, index, user) result(stat) bind(c, name="")
    type(c_ptr), value :: device, message, user
    integer(c_size_t), value :: index
    type(route), pointer :: way

    call c_f_pointer(user, way)
    call take_over(way%parts(1), message)
    way%source%index = int(index)
    stat = FMQ_OK
    call way%device%handle_data(way%parts(1), way%source, stat)
    call end_loan(way%parts(1))
    stat = callback_result(stat)
  end function deliver_data

  integer(c_int) function deliver_parts(device, parts, count, index, user) result(stat) bind(c, name="")
    type(c_ptr), value :: device, user
    integer(c_size_t), value :: count, index
    type(c_ptr), intent(in) :: parts(count)
    type(route), pointer :: way
    integer(c_size_t) :: item

    call c_f_pointer(user, way)
    if (count > size(way%parts)) call resize(way%parts, int(count))
    do item = 1, count
      call take_over(way%parts(item), parts(item))
    end do
    way%source%index = int(index)
    stat = FMQ_OK
    call way%device%handle_parts(way%parts(:count), way%source, stat)
    do item = 1, count
      call end_loan(way%parts(item))
    end do
    stat = callback_result(stat)
  end function deliver_parts

end module fmq_devices

! Properties, the log and devices.
module device_cases
  use guide_counter, only: counter
  use testing
  implicit none
  private

  ! Sends itself messages from "out" to "in". `plan` says what else it does.
  type, extends(fmq_device) :: probe
    character(len=20) :: plan = ""
    character(len=200) :: trace = ""
    type(fmq_channel) :: output
    type(fmq_message) :: alias, kept
  contains
    procedure :: setup, init_task, pre_run, conditional_run, run, post_run, reset, handle_data
    procedure :: note, launch
  end type probe

  character(len=2000) :: logged = ""

contains

  subroutine properties_keep_their_types() bind(c)
    type(fmq_config) :: config, changes
    character(len=:), allocatable, save :: items(:)
    integer :: number
    integer(int64) :: long
    real(real32) :: ratio
    logical :: flag

    call config%open()
    call changes%open()
    call changes%set("a.number  ", -7)
    call changes%set("a.long", 2_int64**40)
    call changes%set("ratio", 0.25_real32)
    call changes%set("flag", .true.)
    call changes%set("list", ["one  ", "three", "     "])
    call config%merge(changes)
    call changes%close()

    call config%get("a.number", number)
    call config%get("a.long", long)
    call config%get("ratio", ratio)
    call config%get("flag", flag)
    call check(number == -7 .and. long == 2_int64**40 .and. ratio == 0.25_real32 .and. flag)
    call check(config%text("a.number") == "-7")
    call config%get("list", items)
    call check(all(items == ["one  ", "three", "     "]))
    call config%list_keys("a.", items)
    call check(all(items == ["a.long  ", "a.number"]))

    call config%get("a.long", number, stat, errmsg)
    call check_error(FMQ_ERROR_INVALID, '"a.long" is 1099511627776')
    call check(config%is_given("a.number"))
    call config%delete("a.number")
    call check(.not. config%has("a.number"))
    call config%get("a.number", number, stat, errmsg)
    call check_error(FMQ_ERROR_NOT_FOUND, "a.number")
    call check(number == -7)
    call config%close()
  end subroutine properties_keep_their_types

  subroutine keep_line(severity, text)
    integer, intent(in) :: severity
    character(len=*), intent(in) :: text
    if (severity >= FMQ_SEVERITY_WARN) logged = trim(logged)//text//"|"
  end subroutine keep_line

  subroutine the_log_reaches_a_callback_and_a_file() bind(c)
    character(len=100) :: line
    integer :: unit

    call fmq_log_set_severity(FMQ_LOG_CONSOLE, FMQ_SEVERITY_ERROR)
    call check(.not. fmq_log_is_enabled(FMQ_SEVERITY_WARN))
    call fmq_log_set_callback(FMQ_SEVERITY_WARN, keep_line)
    call fmq_log(FMQ_SEVERITY_WARN, "first   ")
    call fmq_log_set_callback(FMQ_SEVERITY_WARN)

    call fmq_log_set_verbosity(FMQ_VERBOSITY_LOW)
    call fmq_log_open_file("lines", FMQ_SEVERITY_INFO)
    call fmq_log(FMQ_SEVERITY_WARN, "second")
    open (newunit=unit, file="lines", action="read")
    read (unit, "(a)") line
    call check(logged == "first|" .and. line == "[WARN] second")
  end subroutine the_log_reaches_a_callback_and_a_file

  function flags(more)
    character(len=*), intent(in) :: more(:)
    character(len=80) :: flags(size(more) + 8)
    flags(:8) = [character(len=80) :: "--id", "probe", "--control", "static", "--transport", transport_kind(), &
                 "--shmid", shmid()]
    flags(9:) = more
  end function flags

  integer function launch(self, plan) result(status)
    class(probe), intent(inout) :: self
    character(len=*), intent(in) :: plan

    self%plan = plan
    self%trace = ""
    logged = ""
    call fmq_log_set_callback(FMQ_SEVERITY_ERROR, keep_line)
    call self%main(flags([character(len=80) :: "--greeting", "good day", "--channel-config", &
                          "name=out,type=push,method=bind,address=ipc://loop", &
                          "name=in,type=pull,method=connect,address=ipc://loop"]), status)
  end function launch

  subroutine note(self, word)
    class(probe), intent(inout) :: self
    character(len=*), intent(in) :: word
    self%trace = trim(self%trace)//word//","
  end subroutine note

  subroutine setup(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat

    call self%add_option("greeting", FMQ_OPTION_STRING, help="What to send")
    call self%add_option("absent", FMQ_OPTION_STRING, help="It has no default")
    call self%expect_channel("in", merge(2, 1, self%plan == "expect"), 2)
    if (self%plan == "data") call self%on_data("in")
    if (self%plan == "parts") call self%on_parts("in")
  end subroutine setup

  subroutine init_task(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat
    type(fmq_transport) :: transport

    call self%note("init_task")
    call check(.not. self%config%has("absent"))
    call check(self%channel_count("in") == 1)
    transport = self%transport()
    call check(transport%kind() == transport_kind())
    self%output = self%channel("out", merge(3, 0, self%plan == "missing"), stat)
  end subroutine init_task

  subroutine pre_run(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat
    integer, pointer :: values(:)

    call check(self%state() == FMQ_STATE_RUNNING)
    call self%output%send(self%config%text("greeting"))
    if (self%plan == "data") call self%output%send("again")
    if (self%plan == "fail") stat = fmq_fail("bad checksum")
    if (self%plan == "refuse") call self%alias%view(values, stat=stat)
  end subroutine pre_run

  subroutine conditional_run(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%note("turn")
    if (index(self%trace, "turn,turn") > 0) stat = FMQ_DONE
  end subroutine conditional_run

  subroutine run(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat

    call self%note("run")
    call expect_text(self%channel("in"), "good day")
    call check(.not. self%should_stop())
    call self%request(FMQ_TRANSITION_STOP)
    call self%wait_for(PATIENCE_MS, stat)
    call check(stat == FMQ_INTERRUPTED)
    call check(self%should_stop())
  end subroutine run

  subroutine handle_data(self, message, source, stat)
    class(probe), intent(inout) :: self
    type(fmq_message), intent(inout) :: message
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat

    call check(source%name == "in" .and. source%index == 0)
    call self%note(message%text())
    if (message%text() == "again") then
      call check(self%alias%size() == 0)
      call self%kept%move(message)
      stat = FMQ_DONE
    else
      self%alias = message
    end if
  end subroutine handle_data

  subroutine post_run(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%note("post_run")
  end subroutine post_run

  subroutine reset(self, stat)
    class(probe), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%note("reset")
  end subroutine reset

  subroutine a_device_goes_through_its_stages() bind(c)
    type(probe) :: device

    call check(device%launch("") == 0)
    call check(device%trace == "init_task,turn,turn,run,post_run,reset,")
    call device%output%send([1], stat=stat, errmsg=errmsg)
    call check_error(FMQ_ERROR_STATE, "the channel is closed")
    call check(device%config%text("id", stat, errmsg) == "")
    call check_error(FMQ_ERROR_STATE, "is closed")
    call device%on_data("in", stat, errmsg)
    call check_error(FMQ_ERROR_STATE, "the device is closed")
  end subroutine a_device_goes_through_its_stages

  subroutine a_device_lends_each_message() bind(c)
    type(probe) :: device

    call check(device%launch("data") == 0)
    call check(device%trace == "init_task,good day,again,post_run,reset,")
    call check(device%kept%text() == "again")
  end subroutine a_device_lends_each_message

  subroutine a_failing_stage_logs_its_cause() bind(c)
    type(probe) :: device

    call expect_failure("fail", "bad checksum")
    call expect_failure("refuse", "the message holds nothing")
    call expect_failure("missing", "there is no out[3]")
    call expect_failure("expect", "needs 2 to 2")
    call expect_failure("parts", "must override handle_parts")

  contains

    subroutine expect_failure(plan, cause)
      character(len=*), intent(in) :: plan, cause
      call check(device%launch(plan) == 1)
      call check(index(logged, cause) > 0)
      call device%output%send([1], stat=stat, errmsg=errmsg)
      call check_error(FMQ_ERROR_STATE, "the channel is closed")
    end subroutine expect_failure

  end subroutine a_failing_stage_logs_its_cause

  subroutine the_device_of_the_guide_counts() bind(c)
    type(link) :: pair
    type(fmq_message) :: message
    type(counter) :: device
    integer :: status, item, number

    call pair%open()
    call device%main(flags([character(len=80) :: "--count", "4", "--shm-segment-size", "16MiB", "--channel-config", &
                            "name=data,type=push,method=connect,address=ipc://data,linger=10000"]), status)
    call check(status == 0)
    do item = 1, 4
      call pair%input%receive(message)
      call message%copy_to(number)
      call check(number == item)
    end do
    call pair%close()
  end subroutine the_device_of_the_guide_counts

end module device_cases

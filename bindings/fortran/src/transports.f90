! Transports, which make messages, regions and channels.
module fmq_transports
  use fmq_c
  use fmq_configs, only: fmq_config
  use fmq_errors, only: report
  use fmq_handles, only: check_closed, closed_pointer, handle, new_handle, pointer_of
  use fmq_texts, only: c_text, read_text
  implicit none
  private
  public :: fmq_transport, transport_of

  type :: fmq_transport
    private
    type(handle) :: handle
  contains
    procedure :: open => open_transport
    procedure :: close => close_transport
    procedure :: kind => kind_of
    procedure, non_overridable :: raw
    procedure :: interrupt, resume
  end type fmq_transport

contains

  type(fmq_transport) function transport_of(lent)
    type(handle), intent(in) :: lent
    transport_of%handle = lent
  end function transport_of

  ! `kind` is "shmem" or "zeromq". The keys of `config` are a device's flags, such as "shm-segment-size".
  subroutine open_transport(self, kind, session, config, stat, errmsg)
    class(fmq_transport), intent(inout) :: self
    character(len=*), intent(in) :: kind
    character(len=*), intent(in), optional :: session
    class(fmq_config), intent(in), optional :: config
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: settings, transport
    integer :: code

    settings = c_null_ptr
    code = check_closed(self%handle, "the transport")
    if (code == FMQ_OK) code = c_fmq_config_new(settings)
    if (code == FMQ_OK .and. present(config)) code = c_fmq_config_merge(settings, config%raw())
    if (code == FMQ_OK .and. present(session)) then
      code = c_fmq_config_set_string(settings, c_text("session"), c_text(session))
    end if
    if (code == FMQ_OK) code = c_fmq_transport_new(c_text(kind), settings, transport)
    if (code == FMQ_OK) self%handle = new_handle(transport)
    call c_fmq_config_free(settings)
    call report(code, stat, errmsg)
  end subroutine open_transport

  ! Its channels, regions and messages keep working.
  subroutine close_transport(self)
    class(fmq_transport), intent(inout) :: self
    call c_fmq_transport_free(closed_pointer(self%handle))
  end subroutine close_transport

  type(c_ptr) function raw(self)
    class(fmq_transport), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  function kind_of(self)
    class(fmq_transport), intent(in) :: self
    character(len=:), allocatable :: kind_of
    call read_text(c_fmq_transport_kind(raw(self)), kind_of)
  end function kind_of

  ! Ends each wait on this transport with FMQ_INTERRUPTED, until `resume`.
  subroutine interrupt(self, stat, errmsg)
    class(fmq_transport), intent(in) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_transport_interrupt(raw(self)), stat, errmsg)
  end subroutine interrupt

  subroutine resume(self, stat, errmsg)
    class(fmq_transport), intent(in) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_transport_resume(raw(self)), stat, errmsg)
  end subroutine resume

end module fmq_transports

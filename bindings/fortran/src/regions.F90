! Memory that the program manages, whose blocks are sent without a copy.
#define VIEWED fmq_region
module fmq_regions
  use fmq_c
  use fmq_configs, only: fmq_config
  use fmq_errors, only: refusal, report
  use fmq_handles, only: check_closed, closed_pointer, handle, is_open, new_handle, pointer_of
  use fmq_layouts, only: check_size, fit_array, is_vector, layout, span
  use fmq_transports, only: fmq_transport
  implicit none
  private
  public :: fmq_acknowledge, fmq_region

  abstract interface
    ! Gets the hints of blocks that may be filled again. It runs on a thread of the library.
    subroutine fmq_acknowledge(hints)
      implicit none
      integer, intent(in) :: hints(:)
    end subroutine fmq_acknowledge
  end interface

  type :: listener
    procedure(fmq_acknowledge), pointer, nopass :: acknowledge => null()
  end type listener

  type, bind(c) :: fmq_block
    type(c_ptr) :: start
    integer(c_size_t) :: bytes
    integer(c_intptr_t) :: hint
  end type fmq_block

  type :: fmq_region
    private
    type(handle) :: handle
    type(listener), pointer :: listener => null()
  contains
    generic :: open => open_int32, open_int64
    procedure, private :: open_int32, open_int64
    procedure :: close => close_region
    procedure :: size => size_of
    procedure :: id
    procedure, non_overridable :: raw
#define BINDINGS
#define TEMPLATE "view.inc"
#include "arrays/each_kind.inc"
  end type fmq_region

contains

  ! The keys of `options` are those of fmq_region_new, such as "linger" and "lock".
  subroutine open_int64(self, transport, bytes, on_acknowledged, options, stat, errmsg)
    class(fmq_region), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer(c_int64_t), intent(in) :: bytes
    procedure(fmq_acknowledge), optional :: on_acknowledged
    class(fmq_config), intent(in), optional :: options
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(listener), pointer :: user
    type(c_funptr) :: callback
    type(c_ptr) :: settings, region
    integer :: code

    allocate (user)
    callback = c_null_funptr
    if (present(on_acknowledged)) then
      user%acknowledge => on_acknowledged
      callback = c_funloc(deliver_hints)
    end if
    settings = c_null_ptr
    code = check_closed(self%handle, "the region")
    if (code == FMQ_OK) code = check_size(bytes)
    if (code == FMQ_OK .and. present(options)) code = c_fmq_config_copy(options%raw(), c_null_char, settings)
    if (code == FMQ_OK) code = c_fmq_region_new(transport%raw(), bytes, settings, callback, c_loc(user), region)
    call c_fmq_config_free(settings)
    if (code == FMQ_OK) then
      self%handle = new_handle(region)
      self%listener => user
    else
      deallocate (user)
    end if
    call report(code, stat, errmsg)
  end subroutine open_int64

  subroutine open_int32(self, transport, bytes, on_acknowledged, options, stat, errmsg)
    class(fmq_region), intent(inout) :: self
    class(fmq_transport), intent(in) :: transport
    integer(c_int32_t), intent(in) :: bytes
    procedure(fmq_acknowledge), optional :: on_acknowledged
    class(fmq_config), intent(in), optional :: options
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call open_int64(self, transport, int(bytes, c_int64_t), on_acknowledged, options, stat, errmsg)
  end subroutine open_int32

  ! Waits for blocks that are still out, for the region's linger. No acknowledgement comes after that.
  subroutine close_region(self)
    class(fmq_region), intent(inout) :: self
    if (.not. is_open(self%handle)) return
    call c_fmq_region_free(closed_pointer(self%handle))
    deallocate (self%listener)
  end subroutine close_region

  type(c_ptr) function raw(self)
    class(fmq_region), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  ! In bytes.
  integer(c_int64_t) function size_of(self)
    class(fmq_region), intent(in) :: self
    size_of = c_fmq_region_size(raw(self))
  end function size_of

  integer function id(self)
    class(fmq_region), intent(in) :: self
    id = modulo(int(c_fmq_region_id(raw(self))), 2**16)
  end function id

  subroutine deliver_hints(blocks, count, user) bind(c, name="")
    integer(c_size_t), value :: count
    type(fmq_block), intent(in) :: blocks(count)
    type(c_ptr), value :: user
    type(listener), pointer :: told

    call c_f_pointer(user, told)
    call told%acknowledge(int(blocks%hint))
  end subroutine deliver_hints

  type(span) function memory_of(self)
    type(fmq_region), intent(in) :: self
    memory_of = span(c_fmq_region_data(raw(self)), size_of(self))
  end function memory_of

  type(layout) function layout_of(self, element_bytes, rank, shape, stat, errmsg) result(found)
    type(fmq_region), intent(in) :: self
    integer(c_size_t), value :: element_bytes
    integer, value :: rank
    integer, intent(in) :: shape(:)
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg

    found%code = FMQ_OK
    if (.not. is_open(self%handle)) found%code = refusal(FMQ_ERROR_STATE, "the region is closed, or was never opened")
    if (found%code == FMQ_OK) found = fit_array(memory_of(self), element_bytes, rank, shape)
    call report(found%code, stat, errmsg)
  end function layout_of

#define TEMPLATE "view.inc"
#include "arrays/each_kind.inc"

end module fmq_regions
#undef VIEWED

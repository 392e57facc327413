! Properties: typed values under keys.
module fmq_configs
  use fmq_c
  use fmq_errors, only: refusal_of_size, report
  use fmq_handles, only: check_closed, closed_pointer, handle, new_handle, pointer_of
  use fmq_texts, only: c_text, c_text_array, collect_text, take_text, text_list
  implicit none
  private
  public :: config_of, fmq_config

  type :: fmq_config
    private
    type(handle) :: handle
  contains
    procedure :: open => open_config
    procedure :: close => close_config
    procedure :: raw, has, is_given, text, list_keys, delete
    procedure :: merge => merge_config
    ! A getter that fails leaves its value as it was.
    generic :: get => get_logical, get_int32, get_int64, get_real32, get_real64, get_list
    generic :: set => set_logical, set_int32, set_int64, set_real32, set_real64, set_list, set_text
    procedure, private :: get_logical, get_int32, get_int64, get_real32, get_real64, get_list
    procedure, private :: set_logical, set_int32, set_int64, set_real32, set_real64, set_list, set_text
  end type fmq_config

contains

  type(fmq_config) function config_of(lent)
    type(handle), intent(in) :: lent
    config_of%handle = lent
  end function config_of

  ! Makes an empty config.
  subroutine open_config(self, stat, errmsg)
    class(fmq_config), intent(inout) :: self
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_ptr) :: config
    integer :: code

    code = check_closed(self%handle, "the config")
    if (code == FMQ_OK) code = c_fmq_config_new(config)
    if (code == FMQ_OK) self%handle = new_handle(config)
    call report(code, stat, errmsg)
  end subroutine open_config

  subroutine close_config(self)
    class(fmq_config), intent(inout) :: self
    call c_fmq_config_free(closed_pointer(self%handle))
  end subroutine close_config

  type(c_ptr) function raw(self)
    class(fmq_config), intent(in) :: self
    raw = pointer_of(self%handle)
  end function raw

  logical function has(self, key)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    has = c_fmq_config_type(raw(self), c_text(key)) /= FMQ_TYPE_NONE
  end function has

  ! Whether the property exists and is not a default.
  logical function is_given(self, key)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    is_given = c_fmq_config_is_given(raw(self), c_text(key))
  end function is_given

  ! The text of a property of any type, or "" on failure.
  function text(self, key, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    character(len=:), allocatable :: text
    type(c_ptr) :: found

    found = c_null_ptr
    call report(c_fmq_config_get_string(raw(self), c_text(key), found), stat, errmsg)
    call take_text(found, text)
  end function text

  ! The keys that start with `prefix`, in sorted order.
  subroutine list_keys(self, prefix, keys, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: prefix
    character(len=:), allocatable, intent(out) :: keys(:)
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(text_list), target :: found

    call report(c_fmq_config_list_keys(raw(self), c_text(prefix), c_funloc(collect_text), c_loc(found)), stat, errmsg)
    call found%to_array(keys)
  end subroutine list_keys

  subroutine delete(self, key, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_delete(raw(self), c_text(key)), stat, errmsg)
  end subroutine delete

  ! Sets every property of `changes` at once.
  subroutine merge_config(self, changes, stat, errmsg)
    class(fmq_config), intent(in) :: self, changes
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_merge(raw(self), raw(changes)), stat, errmsg)
  end subroutine merge_config

  subroutine get_logical(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    logical, intent(inout) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    logical(c_bool) :: found
    integer :: code

    code = c_fmq_config_get_bool(raw(self), c_text(key), found)
    if (code == FMQ_OK) value = found
    call report(code, stat, errmsg)
  end subroutine get_logical

  subroutine get_int32(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer(c_int32_t), intent(inout) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    integer(c_int64_t) :: found
    integer :: code

    code = c_fmq_config_get_int(raw(self), c_text(key), found)
    if (code == FMQ_OK) then
      if (found >= -huge(value) - 1_c_int64_t .and. found <= huge(value)) then
        value = int(found, c_int32_t)
      else
        code = refusal_of_size('property "'//trim(key)//'" is ', found, ", which needs an integer(int64)")
      end if
    end if
    call report(code, stat, errmsg)
  end subroutine get_int32

  subroutine get_int64(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer(c_int64_t), intent(inout) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_get_int(raw(self), c_text(key), value), stat, errmsg)
  end subroutine get_int64

  subroutine get_real32(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    real(c_float), intent(inout) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    real(c_double) :: found
    integer :: code

    code = c_fmq_config_get_float(raw(self), c_text(key), found)
    if (code == FMQ_OK) value = real(found, c_float)
    call report(code, stat, errmsg)
  end subroutine get_real32

  subroutine get_real64(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    real(c_double), intent(inout) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_get_float(raw(self), c_text(key), value), stat, errmsg)
  end subroutine get_real64

  subroutine get_list(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    character(len=:), allocatable, intent(inout) :: value(:)
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(text_list), target :: found
    integer :: code

    code = c_fmq_config_get_list(raw(self), c_text(key), c_funloc(collect_text), c_loc(found))
    if (code == FMQ_OK) call found%to_array(value)
    call report(code, stat, errmsg)
  end subroutine get_list

  subroutine set_logical(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    logical, intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_set_bool(raw(self), c_text(key), logical(value, c_bool)), stat, errmsg)
  end subroutine set_logical

  subroutine set_int32(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer(c_int32_t), intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call set_int64(self, key, int(value, c_int64_t), stat, errmsg)
  end subroutine set_int32

  subroutine set_int64(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    integer(c_int64_t), intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_set_int(raw(self), c_text(key), value), stat, errmsg)
  end subroutine set_int64

  subroutine set_real32(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    real(c_float), intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call set_real64(self, key, real(value, c_double), stat, errmsg)
  end subroutine set_real32

  subroutine set_real64(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    real(c_double), intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_set_float(raw(self), c_text(key), value), stat, errmsg)
  end subroutine set_real64

  subroutine set_text(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key
    character(len=*), intent(in) :: value
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    call report(c_fmq_config_set_string(raw(self), c_text(key), c_text(value)), stat, errmsg)
  end subroutine set_text

  subroutine set_list(self, key, value, stat, errmsg)
    class(fmq_config), intent(in) :: self
    character(len=*), intent(in) :: key, value(:)
    integer, intent(out), optional :: stat
    character(len=*), intent(inout), optional :: errmsg
    type(c_text_array), target :: items

    call items%set(value)
    call report(c_fmq_config_set_list(raw(self), c_text(key), items%pointers, size(value, kind=c_size_t)), stat, errmsg)
  end subroutine set_list

end module fmq_configs

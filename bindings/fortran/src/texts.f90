! Strings on their way to and from C.
!
! No procedure of the binding calls a function with a deferred-length result: gfortran keeps that length in a static
! variable, which threads would share.
module fmq_texts
  use fmq_c
  use fmq_libc, only: copy_bytes, strlen
  implicit none
  private
  public :: c_text, c_text_array, collect_text, fmq_version, read_text, take_text, text_list

  ! Texts as the argv of a C program. It must be a target, since it points into itself.
  type :: c_text_array
    character(kind=c_char), allocatable :: characters(:)
    type(c_ptr), allocatable :: pointers(:)
  contains
    procedure :: set => set_text_array
    procedure :: or_null
  end type c_text_array

  type :: text_item
    character(len=:), allocatable :: text
  end type text_item

  ! What `collect_text` has been given.
  type :: text_list
    type(text_item), allocatable :: items(:)
    integer :: count = 0, longest = 0
  contains
    procedure :: to_array
  end type text_list

contains

  ! The library's version, such as "1.2.3".
  function fmq_version() result(version)
    character(len=:), allocatable :: version
    call read_text(c_fmq_version(), version)
  end function fmq_version

  ! Trailing blanks are the padding of a fixed-length variable, and so are dropped.
  pure function c_text(text)
    character(len=*), intent(in) :: text
    character(len=len_trim(text) + 1) :: c_text
    c_text = text
    c_text(len(c_text):) = c_null_char
  end function c_text

  ! Without `length`, the text ends with a zero. Null is "".
  subroutine read_text(start, text, length)
    type(c_ptr), intent(in) :: start
    character(len=:), allocatable, target, intent(out) :: text
    integer(c_size_t), intent(in), optional :: length
    integer(c_size_t) :: bytes

    bytes = 0
    if (present(length)) then
      bytes = length
    else if (c_associated(start)) then
      bytes = strlen(start)
    end if
    allocate (character(len=bytes) :: text)
    if (bytes > 0) call copy_bytes(c_loc(text(1:1)), start, bytes)
  end subroutine read_text

  ! Reads a text that the library has handed over, and frees it.
  subroutine take_text(start, text)
    type(c_ptr), intent(in) :: start
    character(len=:), allocatable, intent(out) :: text
    call read_text(start, text)
    call c_fmq_string_free(start)
  end subroutine take_text

  subroutine set_text_array(self, texts)
    class(c_text_array), target, intent(out) :: self
    character(len=*), intent(in) :: texts(:)
    integer :: item, first, last

    allocate (self%characters(sum(len_trim(texts) + 1)), self%pointers(size(texts)))
    last = 0
    do item = 1, size(texts)
      first = last + 1
      last = first + len_trim(texts(item))
      self%characters(first:last) = transfer(c_text(texts(item)), self%characters)
      self%pointers(item) = c_loc(self%characters(first))
    end do
  end subroutine set_text_array

  ! Holds one text, for an argument that may be null.
  type(c_ptr) function or_null(self, text)
    class(c_text_array), target, intent(inout) :: self
    character(len=*), intent(in), optional :: text

    or_null = c_null_ptr
    if (.not. present(text)) return
    call self%set([text])
    or_null = self%pointers(1)
  end function or_null

  ! An fmq_text_fn that appends to a `text_list`.
  subroutine collect_text(text, user) bind(c, name="")
    type(c_ptr), value :: text, user
    type(text_list), pointer :: list
    type(text_item), allocatable :: longer(:)

    call c_f_pointer(user, list)
    if (list%count == 0) allocate (list%items(8))
    if (list%count == size(list%items)) then
      allocate (longer(2 * list%count))
      longer(:list%count) = list%items
      call move_alloc(longer, list%items)
    end if
    list%count = list%count + 1
    call read_text(text, list%items(list%count)%text)
    list%longest = max(list%longest, len(list%items(list%count)%text))
  end subroutine collect_text

  subroutine to_array(self, texts)
    class(text_list), intent(in) :: self
    character(len=:), allocatable, intent(out) :: texts(:)
    integer :: item

    allocate (character(len=self%longest) :: texts(self%count))
    do item = 1, self%count
      texts(item) = self%items(item)%text
    end do
  end subroutine to_array

end module fmq_texts

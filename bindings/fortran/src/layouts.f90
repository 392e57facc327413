! Checks that some bytes can be seen as an array, and works out its extents.
module fmq_layouts
  use fmq_c
  use fmq_errors, only: refusal_of_size
  implicit none
  private
  public :: check_size, count_elements, fit_array, is_vector, layout, span

  type :: span
    type(c_ptr) :: start
    integer(c_size_t) :: bytes
  end type span

  type :: layout
    integer :: code
    type(c_ptr) :: start
    integer(c_size_t) :: extents(4)
  end type layout

  ! Where an array of no elements lies, since a pointer to null would not be associated.
  integer(c_int64_t), target :: nowhere

contains

  ! C would take a negative size for a huge one.
  integer function check_size(bytes) result(code)
    integer(c_size_t), value :: bytes
    code = FMQ_OK
    if (bytes < 0) code = refusal_of_size("a size of ", bytes, " bytes is negative")
  end function check_size

  ! `element_bytes` is a power of two.
  integer function count_elements(bytes, element_bytes, elements) result(code)
    integer(c_size_t), value :: bytes, element_bytes
    integer(c_size_t), intent(out) :: elements

    code = FMQ_OK
    elements = shiftr(bytes, trailz(element_bytes))
    if (iand(bytes, element_bytes - 1) /= 0) then
      code = refusal_of_size("a size of ", bytes, " bytes is no multiple of the element's ", element_bytes, &
                             " bytes: use the kind that was sent")
    end if
  end function count_elements

  ! The common case, which needs no further check: some whole elements, aligned.
  pure logical function is_vector(memory, element_bytes)
    type(span), value :: memory
    integer(c_size_t), value :: element_bytes
    is_vector = memory%bytes > 0 .and. iand(ior(address_of(memory), memory%bytes), element_bytes - 1) == 0
  end function is_vector

  pure integer(c_intptr_t) function address_of(memory)
    type(span), value :: memory
    address_of = transfer(memory%start, address_of)
  end function address_of

  ! The array covers all of `memory`. `shape` may leave out the last extent.
  type(layout) function fit_array(memory, element_bytes, rank, shape) result(found)
    type(span), value :: memory
    integer(c_size_t), value :: element_bytes
    integer, value :: rank
    integer, intent(in) :: shape(:)
    integer(c_size_t) :: elements

    found%code = count_elements(memory%bytes, element_bytes, elements)
    found%start = memory%start
    if (elements == 0) found%start = c_loc(nowhere)
    if (found%code /= FMQ_OK) return
    if (iand(address_of(memory), element_bytes - 1) /= 0) then
      found%code = refusal_of_size("the data is not aligned for elements of ", element_bytes, " bytes: use copy_to")
    else
      found%code = fit_shape(elements, shape, found%extents(:rank))
    end if
  end function fit_array

  integer function fit_shape(elements, shape, extents) result(code)
    integer(c_size_t), intent(in) :: elements
    integer, intent(in) :: shape(:)
    integer(c_size_t), intent(out) :: extents(:)
    integer(c_size_t) :: rank, given
    character(len=100) :: wanted

    code = FMQ_OK
    rank = size(extents)
    given = size(shape)
    if (given /= rank .and. given /= rank - 1) then
      code = refusal_of_size("a pointer of rank ", rank, " has a shape of ", given, &
                             " extents: give them all, or all but the last")
      return
    end if

    ! The products are real numbers, since they could overflow. Each size that a message can have is exact in those.
    extents(:given) = shape
    if (given < rank) then
      extents(rank) = int(real(elements, c_double) / max(product(real(shape, c_double)), 1.0_c_double), c_size_t)
    end if
    if (any(shape < 0) .or. abs(product(real(extents, c_double)) - real(elements, c_double)) > 0) then
      wanted = "a scalar"
      if (rank > 0) write (wanted, "(a, *(i0, :, ', '))") "the shape [", shape
      if (given < rank) wanted = trim(wanted)//", *"
      if (rank > 0) wanted = trim(wanted)//"]"
      code = refusal_of_size("the data has ", elements, " elements, which do not make "//trim(wanted))
    end if
  end function fit_shape

end module fmq_layouts

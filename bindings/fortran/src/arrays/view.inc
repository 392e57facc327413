! Points an array at all the bytes of a VIEWED, with the module's `memory_of` and `layout_of`.
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(view)
generic :: view => NAMED(view)
#if RANK == 1
procedure, private :: NAMED(view_with_checks)
#endif
#else
#if RANK == 1
subroutine NAMED(view)(self, array, stat, errmsg)
  class(VIEWED), intent(in) :: self
  ELEMENT, pointer, intent(out) :: array(:)
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: memory

  memory = memory_of(self)
  if (is_vector(memory, ELEMENT_BYTES(array))) then
    call c_f_pointer(memory%start, array, [shiftr(memory%bytes, trailz(ELEMENT_BYTES(array)))])
    if (present(stat)) stat = FMQ_OK
  else
    call self%NAMED(view_with_checks)(array, stat, errmsg)
  end if
end subroutine NAMED(view)

subroutine NAMED(view_with_checks)(self, array, stat, errmsg)
  integer, parameter :: shape(0) = 0
#elif RANK == 0
subroutine NAMED(view)(self, array, stat, errmsg)
  integer, parameter :: shape(0) = 0
#else
subroutine NAMED(view)(self, array, shape, stat, errmsg)
  integer, intent(in) :: shape(:)
#endif
  class(VIEWED), intent(in) :: self
  ELEMENT, pointer, intent(out) :: array DIMENSIONS
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(layout) :: found

  found = layout_of(self, ELEMENT_BYTES(array), RANK, shape, stat, errmsg)
  nullify (array)
#if RANK == 0
  if (found%code == FMQ_OK) call c_f_pointer(found%start, array)
#else
  if (found%code == FMQ_OK) call c_f_pointer(found%start, array, found%extents(:RANK))
#endif
#if RANK == 1
end subroutine NAMED(view_with_checks)
#else
end subroutine NAMED(view)
#endif
#endif

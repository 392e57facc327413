! Points an array at all the bytes of a VIEWED, with the module's `memory_of` and `layout_of`.
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(view)
generic :: view => NAMED(view)
#else
#if RANK < 2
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
#if RANK == 1
  type(span) :: memory

  memory = memory_of(self)
  if (is_vector(memory, ELEMENT_BYTES(array))) then
    call c_f_pointer(memory%start, array, [memory%bytes / ELEMENT_BYTES(array)])
    if (present(stat)) stat = FMQ_OK
    return
  end if
#endif

  found = layout_of(self, ELEMENT_BYTES(array), RANK, shape, stat, errmsg)
  nullify (array)
#if RANK == 0
  if (found%code == FMQ_OK) call c_f_pointer(found%start, array)
#else
  if (found%code == FMQ_OK) call c_f_pointer(found%start, array, found%extents(:RANK))
#endif
end subroutine NAMED(view)
#endif

! Points an array at all the bytes of a VIEWED, with the module's `is_viewable`.
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(view)
generic :: view => NAMED(view)
#else
subroutine NAMED(view)(self, array, shape, stat, errmsg)
  class(VIEWED), intent(in) :: self
  ELEMENT, pointer, intent(out) :: array DIMENSIONS
  integer, intent(in), optional :: shape(:)
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: memory
  integer(c_size_t) :: extents(max(RANK, 1))

  if (is_viewable(self, ELEMENT_BYTES(array), RANK, memory, extents, shape, stat, errmsg)) then
#if RANK == 0
    call c_f_pointer(memory%start, array)
#else
    call c_f_pointer(memory%start, array, extents)
#endif
  else
    nullify (array)
  end if
end subroutine NAMED(view)
#endif

! Moves an array into a message, and out of it.
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(fill), NAMED(wrap_block), NAMED(copy_to)
generic :: fill => NAMED(fill)
generic :: wrap_block => NAMED(wrap_block)
generic :: copy_to => NAMED(copy_to)
#else
subroutine NAMED(fill)(self, transport, array, stat, errmsg)
  class(fmq_message), intent(inout) :: self
  class(fmq_transport), intent(in) :: transport
  PACKED, intent(in) :: array DIMENSIONS
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: source

  source = SPAN_OF(array)
  call fill_with(self, transport, source, stat, errmsg)
end subroutine NAMED(fill)

! A block must be the region's own memory, and so must not be packed on its way here.
subroutine NAMED(wrap_block)(self, region, array, hint, stat, errmsg)
  class(fmq_message), intent(inout) :: self
  class(fmq_region), intent(in) :: region
  ELEMENT, target, intent(in) :: array DIMENSIONS
  integer, intent(in) :: hint
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: block
  logical :: has_no_gaps

  block = SPAN_OF(array)
#if RANK == 0
  has_no_gaps = .true.
#else
  has_no_gaps = is_contiguous(array)
#endif
  if (has_no_gaps .and. block%bytes > 0 .and. is_plain(self)) then
    call report(wrapped(self%handle%raw, region, block, hint), stat, errmsg)
  else
    call self%wrap_with_checks(region, block, has_no_gaps, hint, stat, errmsg)
  end if
end subroutine NAMED(wrap_block)

subroutine NAMED(copy_to)(self, array, count, stat, errmsg)
  class(fmq_message), intent(in) :: self
  PACKED, intent(inout) :: array DIMENSIONS
  integer, intent(out), optional :: count
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: room

  room = SPAN_OF(array)
  call copy_out(self, room, ELEMENT_BYTES(array), count, stat, errmsg)
end subroutine NAMED(copy_to)
#endif

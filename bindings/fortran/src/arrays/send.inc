! Sends a copy of an array.
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(send)
generic :: send => NAMED(send)
#else
subroutine NAMED(send)(self, array, timeout_ms, stat, errmsg)
  class(fmq_channel), intent(in) :: self
  PACKED, intent(in) :: array DIMENSIONS
  integer, intent(in), optional :: timeout_ms
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  type(span) :: source

  source = SPAN_OF(array)
  call send_copy(self, source, timeout_ms, stat, errmsg)
end subroutine NAMED(send)
#endif

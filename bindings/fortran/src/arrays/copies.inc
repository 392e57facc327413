! Moves each column of a matrix as a message of its own. Both calls wait only for the first.
#if RANK == 2
#ifdef BINDINGS
procedure, non_overridable, private :: NAMED(send_copies), NAMED(receive_copies)
generic :: send_copies => NAMED(send_copies)
generic :: receive_copies => NAMED(receive_copies)
#else
subroutine NAMED(send_copies)(self, columns, sent, timeout_ms, stat, errmsg)
  class(fmq_channel), intent(in) :: self
  PACKED, intent(in) :: columns(:, :)
  integer, intent(out) :: sent
  integer, intent(in), optional :: timeout_ms
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  integer(c_size_t) :: bytes, went
  integer :: code

  bytes = ELEMENT_BYTES(columns) * size(columns, 1, c_size_t)
  went = 0
  code = c_fmq_channel_send_copies(raw(self), c_loc(columns), bytes, size(columns, 2, c_size_t), &
                                   timeout(timeout_ms), went)
  sent = int(went)
  call report(code, stat, errmsg)
end subroutine NAMED(send_copies)

subroutine NAMED(receive_copies)(self, columns, received, timeout_ms, stat, errmsg)
  class(fmq_channel), intent(in) :: self
  PACKED, intent(inout) :: columns(:, :)
  integer, intent(out) :: received
  integer, intent(in), optional :: timeout_ms
  integer, intent(out), optional :: stat
  character(len=*), intent(inout), optional :: errmsg
  integer(c_size_t) :: bytes, came
  integer :: code

  bytes = ELEMENT_BYTES(columns) * size(columns, 1, c_size_t)
  came = 0
  code = c_fmq_channel_receive_copies(raw(self), c_loc(columns), bytes, size(columns, 2, c_size_t), &
                                      timeout(timeout_ms), came)
  received = int(came)
  call report(code, stat, errmsg)
end subroutine NAMED(receive_copies)
#endif
#endif

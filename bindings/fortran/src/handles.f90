! C pointers that are safe to copy.
!
! Assignment copies a derived type bit by bit, so a plain pointer would dangle in each copy once one of them is closed.
! A handle also holds the generation of a lease, and is open while the lease is still at that generation. Leases are
! used again and never deallocated, so any copy can check at any time, without a lock.
module fmq_handles
  use fmq_c
  use fmq_errors, only: is_stopping, refusal
  use fmq_libc, only: call_at_exit, lock, mutex, pthread_self, unlock
  implicit none
  private
  public :: check_closed, closed_pointer, handle, is_open, lent_by, new_channel_handle, new_handle, outdate_copies, &
            pointer_of

  type :: lease
    integer(c_int64_t) :: generation = 0
    type(lease), pointer :: next_spare => null(), next_made => null()
    ! The address of the variable that owns a message, or the thread that has opened a channel.
    type(c_ptr) :: owner = c_null_ptr
    type(c_ptr) :: channel = c_null_ptr
    ! A message of no bytes that was not yet sent. Any other message that is filled shows that by its size.
    logical :: is_filled_with_nothing = .false.
  end type lease

  type :: handle
    type(c_ptr) :: raw = c_null_ptr
    type(lease), pointer :: lease => null()
    integer(c_int64_t) :: generation = 0
    logical :: is_lent = .false.
  end type handle

  ! The mutex guards both lists.
  type(mutex) :: lists
  type(lease), pointer :: first_spare => null(), first_made => null()

contains

  pure logical function is_open(self)
    type(handle), intent(in) :: self
    is_open = associated(self%lease)
    if (is_open) is_open = self%lease%generation == self%generation
  end function is_open

  ! Null unless the handle is open. The library refuses null.
  type(c_ptr) function pointer_of(self)
    type(handle), intent(in) :: self
    pointer_of = c_null_ptr
    if (is_open(self)) pointer_of = self%raw
  end function pointer_of

  ! Opening a handle twice would lose the first.
  integer function check_closed(self, name)
    type(handle), intent(in) :: self
    character(len=*), intent(in) :: name
    check_closed = FMQ_OK
    if (is_open(self)) check_closed = refusal(FMQ_ERROR_STATE, name//" is open already: close it first")
  end function check_closed

  type(handle) function new_handle(raw)
    type(c_ptr), intent(in) :: raw
    type(lease), pointer :: taken

    call lock(lists)
    taken => first_spare
    if (associated(taken)) then
      first_spare => taken%next_spare
    else
      allocate (taken)
      if (.not. associated(first_made)) call call_at_exit(c_funloc(close_channels))
      taken%next_made => first_made
      first_made => taken
    end if
    call unlock(lists)
    new_handle = handle(raw, taken, taken%generation)
  end function new_handle

  type(handle) function new_channel_handle(raw) result(self)
    type(c_ptr), intent(in) :: raw
    self = new_handle(raw)
    self%lease%owner = pthread_self()
    self%lease%channel = raw
  end function new_channel_handle

  ! Fortran closes its units at the end of a program, and an open channel would lose what it has queued. The channels
  ! of other threads may still be in use, and after a failure the peer may never take anything.
  subroutine close_channels() bind(c, name="")
    type(lease), pointer :: item
    type(c_ptr) :: thread

    if (is_stopping) return
    thread = pthread_self()
    item => first_made
    do while (associated(item))
      if (c_associated(item%channel) .and. c_associated(item%owner, thread)) then
        item%generation = item%generation + 1
        call c_fmq_channel_free(item%channel)
      end if
      item => item%next_made
    end do
  end subroutine close_channels

  ! A handle that is open for as long as its lender is, or never if `raw` is null.
  type(handle) function lent_by(lender, raw)
    type(handle), intent(in) :: lender
    type(c_ptr), intent(in) :: raw
    lent_by = handle()
    if (c_associated(raw)) lent_by = handle(raw, lender%lease, lender%generation, is_lent=.true.)
  end function lent_by

  ! Closes each copy of an open handle, and all that it has lent, but not the handle itself.
  subroutine outdate_copies(self)
    type(handle), intent(inout) :: self
    self%generation = self%generation + 1
    self%lease%generation = self%generation
  end subroutine outdate_copies

  ! Closes the handle, and returns the pointer that is left to free. That is null if it was lent, or not open.
  type(c_ptr) function closed_pointer(self)
    type(handle), intent(inout) :: self

    closed_pointer = c_null_ptr
    if (is_open(self) .and. .not. self%is_lent) then
      closed_pointer = self%raw
      call outdate_copies(self)
      self%lease%channel = c_null_ptr
      call lock(lists)
      self%lease%next_spare => first_spare
      first_spare => self%lease
      call unlock(lists)
    end if
    self = handle()
  end function closed_pointer

end module fmq_handles

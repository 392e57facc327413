! What Fortran 2008 lacks and the C library has.
module fmq_libc
  use, intrinsic :: iso_c_binding, only: c_funptr, c_int, c_int64_t, c_ptr, c_size_t
  implicit none
  private
  public :: call_at_exit, copy_bytes, lock, mutex, pthread_self, strlen, unlock

  ! On Linux a pthread_mutex_t has at most 64 bytes, which start as zeros.
  type, bind(c) :: mutex
    integer(c_int64_t) :: words(8) = 0
  end type mutex

  interface
    integer(c_size_t) function strlen(text) bind(c)
      import
      implicit none
      type(c_ptr), value :: text
    end function strlen

    type(c_ptr) function memmove(to, from, bytes) bind(c)
      import
      implicit none
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end function memmove

    integer(c_int) function atexit(handler) bind(c)
      import
      implicit none
      type(c_funptr), value :: handler
    end function atexit

    type(c_ptr) function pthread_self() bind(c)
      import
      implicit none
    end function pthread_self

    integer(c_int) function pthread_mutex_lock(self) bind(c)
      import
      implicit none
      type(mutex), intent(inout) :: self
    end function pthread_mutex_lock

    integer(c_int) function pthread_mutex_unlock(self) bind(c)
      import
      implicit none
      type(mutex), intent(inout) :: self
    end function pthread_mutex_unlock
  end interface

contains

  subroutine copy_bytes(to, from, bytes)
    type(c_ptr), value :: to, from
    integer(c_size_t), value :: bytes
    if (bytes > 0) to = memmove(to, from, bytes)
  end subroutine copy_bytes

  subroutine call_at_exit(handler)
    type(c_funptr), value :: handler
    if (atexit(handler) /= 0) error stop "libfmq: no memory for an exit handler"
  end subroutine call_at_exit

  subroutine lock(self)
    type(mutex), intent(inout) :: self
    if (pthread_mutex_lock(self) /= 0) error stop "libfmq: a mutex was overwritten"
  end subroutine lock

  subroutine unlock(self)
    type(mutex), intent(inout) :: self
    if (pthread_mutex_unlock(self) /= 0) error stop "libfmq: a mutex was overwritten"
  end subroutine unlock

end module fmq_libc

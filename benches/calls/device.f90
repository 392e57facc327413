! The source and the sinks of calls.py, in Fortran.
module calls_device
  use, intrinsic :: iso_c_binding
  use fmq
  implicit none
  private

  ! These mirror job.h.
  integer, parameter :: SOURCE_ROLE = 0, ON_DATA_ROLE = 1, POLLER_ROLE = 2
  type, bind(c) :: job_numbers
    integer(c_int) :: role, size, largest, parts, streams, threads, held_mib, replies, gaps, milliseconds
  end type job_numbers
  type(job_numbers), bind(c), public :: job
  type, bind(c) :: label
    integer(c_int64_t) :: stream, number
  end type label

  interface
    type(label) function next_label() bind(c)
      import
      implicit none
    end function next_label

    logical(c_bool) function tally(words, bytes, parts, sub_channel) bind(c)
      import
      implicit none
      integer(c_int64_t), intent(in) :: words
      integer(c_size_t), value :: bytes, parts, sub_channel
    end function tally
  end interface

  type, extends(fmq_device), public :: worker
    type(fmq_transport) :: memory
    type(fmq_channel), allocatable :: links(:)
    type(fmq_message), allocatable :: parts(:)
  contains
    procedure :: setup, init_task, conditional_run, run, handle_data, handle_parts
  end type worker

contains

  subroutine setup(self, stat)
    class(worker), intent(inout) :: self
    integer, intent(inout) :: stat
    if (job%role == ON_DATA_ROLE .and. job%parts == 1) call self%on_data("data", stat)
    if (job%role == ON_DATA_ROLE .and. job%parts > 1) call self%on_parts("data", stat)
  end subroutine setup

  subroutine init_task(self, stat)
    class(worker), intent(inout) :: self
    integer, intent(inout) :: stat
    integer :: item

    self%memory = self%transport(stat=stat)
    allocate (self%links(0:self%channel_count("data") - 1), self%parts(job%parts))
    do item = 0, size(self%links) - 1
      self%links(item) = self%channel("data", item)
    end do
  end subroutine init_task

  subroutine conditional_run(self, stat)
    class(worker), intent(inout) :: self
    integer, intent(inout) :: stat
    integer(c_int64_t), pointer :: words(:)
    type(label) :: text
    integer :: item

    stat = FMQ_DONE
    if (job%role /= SOURCE_ROLE) return
    text = next_label()
    do item = 1, job%parts
      call self%parts(item)%allocate(self%memory, job%size)
      call self%parts(item)%view(words)
      words(1) = text%stream
      words(2) = text%number
    end do
    if (job%parts == 1) call self%links(text%stream)%send(self%parts(1), stat=stat)
    if (job%parts > 1) call self%links(text%stream)%send(self%parts, stat=stat)
    if (stat == FMQ_OK .and. job%replies /= 0) call self%links(text%stream)%receive(self%parts(1), stat=stat)
  end subroutine conditional_run

  subroutine take(link, last, parts, sub_channel, stat)
    type(fmq_channel), intent(inout) :: link
    type(fmq_message), intent(inout) :: last
    integer, intent(in) :: parts, sub_channel
    integer, intent(inout) :: stat
    integer(c_int64_t), pointer :: words(:)

    call last%view(words)
    if (.not. tally(words(1), 8 * size(words, kind=c_size_t), int(parts, c_size_t), int(sub_channel, c_size_t))) then
      stat = FMQ_DONE
    else if (job%replies /= 0) then
      call link%send(last, stat=stat)
    end if
  end subroutine take

  subroutine handle_data(self, message, source, stat)
    class(worker), intent(inout) :: self
    type(fmq_message), intent(inout) :: message
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    call take(self%links(source%index), message, 1, source%index, stat)
  end subroutine handle_data

  subroutine handle_parts(self, parts, source, stat)
    class(worker), intent(inout) :: self
    type(fmq_message), intent(inout) :: parts(:)
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    call take(self%links(source%index), parts(size(parts)), size(parts), source%index, stat)
  end subroutine handle_parts

  subroutine run(self, stat)
    class(worker), intent(inout) :: self
    integer, intent(inout) :: stat
    type(fmq_poller) :: poller
    integer :: item

    if (job%role /= POLLER_ROLE) return
    call poller%open()
    do item = 0, size(self%links) - 1
      call poller%add(self%links(item))
    end do
    do while (stat == FMQ_OK)
      call poller%wait(stat=stat)
      do item = 0, size(self%links) - 1
        if (stat /= FMQ_OK) exit
        if (.not. poller%has_input(item + 1)) cycle
        call self%links(item)%receive(self%parts(1))
        call take(self%links(item), self%parts(1), 1, item, stat)
      end do
    end do
    call poller%close()
  end subroutine run

end module calls_device

program main
  use calls_device, only: worker
  implicit none
  type(worker) :: device

  call device%main()
end program main

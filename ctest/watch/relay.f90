! Passes each message from "in" to "out", for ever.
module relays
  use fmq
  implicit none
  private

  type, extends(fmq_device), public :: relay
  contains
    procedure :: setup, handle_data
  end type relay

contains

  subroutine setup(self, stat)
    class(relay), intent(inout) :: self
    integer, intent(inout) :: stat
    call self%on_data("in", stat)
  end subroutine setup

  subroutine handle_data(self, message, source, stat)
    class(relay), intent(inout) :: self
    type(fmq_message), intent(inout) :: message
    type(fmq_source), intent(in) :: source
    integer, intent(inout) :: stat
    type(fmq_channel) :: output

    output = self%channel("out", stat=stat)
    if (stat == FMQ_OK) call output%send(message, stat=stat)
  end subroutine handle_data

end module relays

program main
  use relays, only: relay
  implicit none
  type(relay) :: device

  call device%main()
end program main

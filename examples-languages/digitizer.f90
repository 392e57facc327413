! Sends 100 waveforms of 16-bit samples on the channel "output". Each is a pulse on a pedestal of 100.
module pulses
  use, intrinsic :: iso_fortran_env, only: int16
  use fmq
  implicit none
  private

  integer, parameter :: SAMPLES = 1024, EVENTS = 100, PULSE(*) = [1, 6, 10, 7, 4, 2, 1]

  type, extends(fmq_device), public :: digitizer
    integer :: event = 0
  contains
    procedure :: conditional_run
  end type digitizer

contains

  subroutine conditional_run(self, stat)
    class(digitizer), intent(inout) :: self
    integer, intent(inout) :: stat
    type(fmq_channel) :: output
    type(fmq_message) :: message
    integer(int16), pointer :: waveform(:)
    integer :: start

    output = self%channel("output", stat=stat)
    if (stat == FMQ_OK) call message%allocate(output%transport(), 2 * SAMPLES, stat=stat)
    if (stat /= FMQ_OK) return
    call message%view(waveform)
    start = 5 * self%event
    waveform = 100
    waveform(start + 1:start + size(PULSE)) = int(100 + PULSE * (1 + popcnt(self%event)), int16)

    call output%send(message, stat=stat)
    if (stat /= FMQ_OK) return
    self%event = self%event + 1
    if (self%event == EVENTS) stat = FMQ_DONE
  end subroutine conditional_run

end module pulses

program main
  use pulses, only: digitizer
  implicit none
  type(digitizer) :: device

  call device%main()
end program main

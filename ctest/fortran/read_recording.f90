! Reads the sample recording, whose folder is the argument, from a place near its end.
program read_recording
  use fmq
  implicit none
  type(fmq_recording) :: recording
  type(fmq_message) :: part
  character(len=4096) :: folder
  integer :: stat, bytes

  call recording%open("no such folder", stat)
  if (stat /= FMQ_ERROR_NOT_FOUND) error stop "a missing folder was opened"
  call get_command_argument(1, folder)
  call recording%open(folder)
  call recording%seek("index:10")
  bytes = 0
  do
    call recording%read(part, stat=stat)
    if (stat /= FMQ_OK) exit
    bytes = bytes + int(part%size())
    if (part%has_more()) cycle
    print "(*(i0, 1x))", recording%get(FMQ_RECORD_INDEX), recording%get(FMQ_RECORD_NUMBER), bytes
  end do
  if (stat == FMQ_TIMEOUT) print "(a)", "end"
  call recording%close()
end program read_recording

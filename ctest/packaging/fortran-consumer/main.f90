! A user's program: it sends itself one message.
program consumer
  use fmq
  implicit none
  type(fmq_transport) :: transport
  type(fmq_channel) :: output, input
  type(fmq_message) :: message

  call transport%open("zeromq")
  call output%open(transport, "push", bind="inproc://data")
  call input%open(transport, "pull", connect="inproc://data")
  call output%send("hello", timeout_ms=10000)
  call input%receive(message, timeout_ms=10000)
  print "(4a)", "libfmq ", fmq_version(), " carried: ", message%text()
end program consumer

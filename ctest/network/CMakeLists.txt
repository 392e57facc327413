add_executable(test-network network.c)
fmq_add_cases(network)

add_executable(test-chaos campaign.c ledger.c node.c)
fmq_add_cases(chaos)

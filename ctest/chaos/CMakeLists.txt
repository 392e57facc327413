add_executable(test-chaos campaign.c ledger.c node.c round.c soak.c)
fmq_add_cases(chaos)

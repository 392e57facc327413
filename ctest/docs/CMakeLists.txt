# The manual says what is so: its code runs, its commands and links exist, and its map of the source is true.

fmq_add_pytest(docs test_blocks.py test_pages.py AS_ONE)
fmq_add_pytest(docs test_recordings.py NEEDS_PACKAGE)
if(TARGET FairMQ::FairMQ AND TARGET fmq::fortran)
  fmq_add_pytest(docs test_linking.py)
endif()

# Names, in a folder and in a real etcd.

add_executable(directory-node node.c)
target_compile_definitions(directory-node PRIVATE _GNU_SOURCE)
target_compile_options(directory-node PRIVATE -Wall -Wextra)
target_link_libraries(directory-node PRIVATE fmq::fmq)

fmq_add_pytest(topology test_names.py test_administration.py test_outages.py test_etcd_access.py)

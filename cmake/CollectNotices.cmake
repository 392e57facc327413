# Copies the licence texts of everything that is linked into a package, so that they never fall behind Cargo.lock.
#
#   cmake -DCARGO=<program> -DDESTINATION=<folder> -DPACKAGE=<one that contains libfmq> -P CollectNotices.cmake

function(ask_cargo answer)
  execute_process(COMMAND "${CARGO}" ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(${answer} "${output}" PARENT_SCOPE)
endfunction()

ask_cargo(about -vV)
string(REGEX MATCH "host: ([^\n]+)" _ "${about}")
ask_cargo(metadata metadata --locked --format-version 1 --filter-platform ${CMAKE_MATCH_1})

function(find_crate folder name version)
  string(FIND "${metadata}" "{\"name\":\"${name}\",\"version\":\"${version}" start)
  string(SUBSTRING "${metadata}" ${start} -1 rest)
  string(REGEX MATCH "\"manifest_path\":\"([^\"]+)/Cargo.toml\"" _ "${rest}")
  set(${folder} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

function(keep name)
  file(COPY ${ARGN} DESTINATION "${DESTINATION}/${name}" NO_SOURCE_PERMISSIONS)
endfunction()

file(REMOVE_RECURSE "${DESTINATION}")

ask_cargo(tree tree --locked --package ${PACKAGE} --edges normal,no-proc-macro --no-dedupe --prefix none
  --format "{p}: {l}")
string(REGEX MATCHALL "[^\n]+" crates "${tree}")
list(FILTER crates EXCLUDE REGEX "^(libfmq|${PACKAGE}) ")
list(REMOVE_DUPLICATES crates)
list(SORT crates)
foreach(crate IN LISTS crates)
  string(REGEX MATCH "^([^ ]+) v([^ :]+)" _ "${crate}")
  find_crate(folder ${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
  file(GLOB texts "${folder}/[Ll][Ii][Cc][Ee][Nn]*" "${folder}/COPY*" "${folder}/NOTICE*")
  set(name ${CMAKE_MATCH_1}-${CMAKE_MATCH_2})
  # Some crates offer this licence, and carry no copy of it.
  if(NOT texts AND crate MATCHES "Apache-2.0")
    set(texts LICENSE-APACHE)
  endif()
  keep(${name} ${texts})
  file(APPEND "${DESTINATION}/crates.txt" "${crate}\n")
endforeach()

find_crate(folder ring "")
keep(ring/fiat "${folder}/third_party/fiat/LICENSE")
keep(ring/once_cell "${folder}/src/polyfill/once_cell/LICENSE-APACHE" "${folder}/src/polyfill/once_cell/LICENSE-MIT")

find_crate(folder zeromq-src "")
keep(libzmq "${folder}/vendor/LICENSE" "${folder}/vendor/AUTHORS")
keep(libzmq/sha1 "${folder}/vendor/external/sha1/license.txt")

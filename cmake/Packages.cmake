# Tells CPack how to make a .deb, a .rpm and a tarball. scripts/packages.sh builds them for release.

set(CPACK_PACKAGE_NAME libfmq)
set(CPACK_PACKAGE_VENDOR "The libfmq authors")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "FairMQ's messaging, on crash-safe shared memory and on ZeroMQ")
set(CPACK_PACKAGE_DESCRIPTION "The library with its C, C++ and Fortran interfaces, the fmq program that runs
and watches topologies, and the fairmq-* programs.")
set(CPACK_PACKAGE_FILE_NAME libfmq-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_GENERATOR TGZ)
find_program(FMQ_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(FMQ_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
find_program(FMQ_RPMBUILD rpmbuild)
if(FMQ_RPMBUILD)
  list(APPEND CPACK_GENERATOR RPM)
endif()

# The .deb and the .rpm go to /usr, where they have files of the same names as these packages.
set(conflicts fairmq)
if(TARGET FairLogger)
  string(APPEND conflicts ", fairlogger")
endif()

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONFLICTS "${conflicts}")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # CPack then also has ldconfig run.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_RELEASE_DIST ON)
set(CPACK_RPM_PACKAGE_LICENSE "(MIT OR Apache-2.0) AND MPL-2.0 AND Apache-2.0 AND MIT AND ISC AND BSD-3-Clause AND Zlib")
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_RPM_PACKAGE_CONFLICTS "${conflicts}")
set(CPACK_RPM_PACKAGE_REQUIRES util-linux) # fmq run starts devices through setpriv and taskset.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  /usr/${CMAKE_INSTALL_LIBDIR}/cmake /usr/${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Only those who compile C++ need these.
if(TARGET FairMQ)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libboost-container-dev, libboost-date-time-dev, libboost-filesystem-dev, \
libboost-program-options-dev, libboost-regex-dev, libfmt-dev")
endif()

# Debian looks for the licence under this name.
install(FILES NOTICE TYPE DOC RENAME copyright)
# With these, whoever has only a package can run the demo.
install(DIRECTORY examples-c DESTINATION "${CMAKE_INSTALL_DATADIR}/fmq" USE_SOURCE_PERMISSIONS)

include(CPack)

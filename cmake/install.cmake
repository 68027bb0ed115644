# What `cmake --install` installs. No file names the prefix, so the tree may be moved afterwards.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/steptally)

# pkg-config's variables, from the folder that the .pc file lies in.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(install_pc_file name)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

file(GLOB headers CONFIGURE_DEPENDS include/steptally/*.h)
install(TARGETS steptally_program)
install(TARGETS steptally steptally_static EXPORT steptally-targets)
install(EXPORT steptally-targets NAMESPACE steptally:: DESTINATION ${package_dir})
install_pc_file(steptally)

if(TARGET steptally_mpi)
  install(TARGETS steptally_mpi steptally_mpi_static EXPORT steptally-mpi-targets)
  install(EXPORT steptally-mpi-targets NAMESPACE steptally:: DESTINATION ${package_dir})
  install_pc_file(steptally-mpi)
else()
  list(FILTER headers EXCLUDE REGEX "/mpi\\.h$")
endif()
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/steptally)

write_basic_package_version_file(steptally-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/steptally-config.cmake ${PROJECT_BINARY_DIR}/steptally-config-version.cmake
  DESTINATION ${package_dir})

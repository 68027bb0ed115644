add_executable(merge merge.c)
target_link_libraries(merge PRIVATE test_settings)

if(TARGET steptally::mpi)
  add_executable(mpi_step mpi_step.c)
  target_link_libraries(mpi_step PRIVATE steptally::steptally steptally::mpi)
endif()

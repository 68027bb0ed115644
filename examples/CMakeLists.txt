add_executable(trainer trainer.c)
target_link_libraries(trainer PRIVATE steptally::steptally)

if(TARGET steptally::mpi)
  add_executable(mpi_trainer mpi_trainer.c)
  target_link_libraries(mpi_trainer PRIVATE steptally::steptally steptally::mpi)
endif()

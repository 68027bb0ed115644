find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "No MPI, so no steptally_mpi library. On Debian, install libopenmpi-dev.")
  return()
endif()

add_library(steptally_mpi SHARED transport.c)
add_library(steptally::mpi ALIAS steptally_mpi)
set_target_properties(steptally_mpi PROPERTIES
  EXPORT_NAME mpi VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(steptally_mpi PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Keeps mpi.h from pulling MPI's removed C++ bindings into a C++ trainer.
target_compile_definitions(steptally_mpi INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(steptally_mpi PUBLIC MPI::MPI_C)

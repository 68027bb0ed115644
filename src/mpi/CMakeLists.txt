find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Building without the MPI transport: MPI is missing (install libopenmpi-dev)")
  return()
endif()

function(add_mpi_library name kind)
  set(target steptally_${name})
  add_library(${target} ${kind} transport.c)
  add_library(steptally::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME steptally_mpi EXPORT_NAME ${name})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # Keeps mpi.h from pulling MPI's removed C++ bindings into a C++ trainer.
  target_compile_definitions(${target} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  # Once installed, the package's config finds MPI in the language of the project that asks.
  target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:MPI::MPI_C>)
endfunction()

add_mpi_library(mpi SHARED)
add_mpi_library(mpi_static STATIC)
set_target_properties(steptally_mpi PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH_USE_LINK_PATH ON)

# find_package(steptally) gives steptally::steptally and steptally::static.
# COMPONENTS mpi adds steptally::mpi and steptally::mpi_static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/steptally-targets.cmake")

# Sets `problem` if it cannot define the targets.
function(steptally_import_mpi problem)
  set(targets "${CMAKE_CURRENT_LIST_DIR}/steptally-mpi-targets.cmake")
  if(NOT EXISTS "${targets}")
    set(${problem} "steptally was built without MPI: install the package libopenmpi-dev \
(or openmpi-devel), then build steptally again" PARENT_SCOPE)
    return()
  endif()

  set(language CXX)
  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  endif()
  find_package(MPI QUIET COMPONENTS ${language})
  if(NOT MPI_${language}_FOUND)
    set(${problem} "MPI is missing: install the package libopenmpi-dev (or openmpi-devel)"
      PARENT_SCOPE)
    return()
  endif()
  include("${targets}")
  set_property(TARGET steptally::mpi steptally::mpi_static
    APPEND PROPERTY INTERFACE_LINK_LIBRARIES MPI::MPI_${language})
endfunction()

foreach(steptally_component IN LISTS steptally_FIND_COMPONENTS)
  set(steptally_problem "")
  if(NOT steptally_component STREQUAL "mpi")
    set(steptally_problem "steptally has no component ${steptally_component}; its only one is mpi")
  elseif(NOT TARGET steptally::mpi)
    steptally_import_mpi(steptally_problem)
  endif()

  string(COMPARE EQUAL "${steptally_problem}" "" steptally_${steptally_component}_FOUND)
  if(steptally_problem AND steptally_FIND_REQUIRED_${steptally_component})
    set(steptally_FOUND FALSE)
    set(steptally_NOT_FOUND_MESSAGE "${steptally_problem}")
  endif()
endforeach()
unset(steptally_problem)

# A user's project in LANGUAGE alone, which links SOURCE and MPI_SOURCE in each way.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES ${LANGUAGE})
find_package(steptally 0.1 REQUIRED COMPONENTS mpi)

add_executable(shared ${SOURCE})
target_link_libraries(shared PRIVATE steptally::steptally)
add_executable(static ${SOURCE})
target_link_libraries(static PRIVATE steptally::static)

add_executable(mpi_shared ${MPI_SOURCE})
target_link_libraries(mpi_shared PRIVATE steptally::steptally steptally::mpi)
target_compile_definitions(mpi_shared PRIVATE WITH_MPI)
add_executable(mpi_static ${MPI_SOURCE})
target_link_libraries(mpi_static PRIVATE steptally::static steptally::mpi_static)
target_compile_definitions(mpi_static PRIVATE WITH_MPI)

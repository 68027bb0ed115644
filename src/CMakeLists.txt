file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/mpi/[^/]*$")

include(${PROJECT_SOURCE_DIR}/cmake/page.cmake)
embed_page(${CMAKE_CURRENT_BINARY_DIR}/web.c)

add_library(steptally_objects OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/web.c)
target_include_directories(steptally_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(steptally_objects PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(steptally_objects PRIVATE steptally_optional)
set(libraries Threads::Threads m ${CMAKE_DL_LIBS})

function(add_steptally_library target kind public_name)
  add_library(${target} ${kind} $<TARGET_OBJECTS:steptally_objects>)
  add_library(steptally::${public_name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME steptally EXPORT_NAME ${public_name})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE ${libraries})
endfunction()

add_steptally_library(steptally_static STATIC static)
if(is_wheel)
  target_compile_definitions(steptally_objects PRIVATE TALLY_HIDE_SYMBOLS)
else()
  add_steptally_library(steptally SHARED steptally)
  set_target_properties(steptally PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  add_subdirectory(mpi)
endif()

# The vector paths are loops for the compiler to vectorise, which GCC does in full only at -O3.
if(NOT TALLY_SANITIZE)
  set_source_files_properties(reduce/elements.c reduce/vector.c PROPERTIES COMPILE_OPTIONS -O3)
endif()

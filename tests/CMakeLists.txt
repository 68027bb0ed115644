find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Tests may include the library's private headers.
add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE ${PROJECT_SOURCE_DIR}/src c)
target_compile_definitions(test_settings INTERFACE
  _GNU_SOURCE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_settings INTERFACE steptally_static steptally_optional Threads::Threads m)

file(GLOB support CONFIGURE_DEPENDS c/support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC test_settings PkgConfig::cmocka)

# Each c/test_*.c is a program. Those named *_threads also run under ThreadSanitizer.
if(TALLY_SANITIZE STREQUAL "thread")
  file(GLOB programs CONFIGURE_DEPENDS c/test_*_threads.c)
else()
  file(GLOB programs CONFIGURE_DEPENDS c/test_*.c)
endif()
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

# Each c/drivers/*.c is a program that Python tests talk to.
if(NOT TALLY_SANITIZE STREQUAL "thread")
  file(GLOB drivers CONFIGURE_DEPENDS c/drivers/*.c)
  foreach(driver ${drivers})
    get_filename_component(name ${driver} NAME_WE)
    add_executable(${name} ${driver})
    target_link_libraries(${name} PRIVATE test_settings)
  endforeach()
endif()

# A disk that misbehaves: linked into the run log's tests, and preloaded by Python's.
add_library(disk_faults MODULE faults/disk.c)
target_compile_definitions(disk_faults PRIVATE _GNU_SOURCE)
foreach(name test_runlog test_runlog_damage test_runlog_faults_threads)
  if(TARGET ${name})
    target_sources(${name} PRIVATE faults/disk.c)
  endif()
endforeach()

add_subdirectory(fuzz)

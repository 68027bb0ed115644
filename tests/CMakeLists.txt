find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

#Tests may include the library's private headers.
add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE ${PROJECT_SOURCE_DIR}/src . c)
target_compile_definitions(test_settings INTERFACE
  _GNU_SOURCE TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_settings INTERFACE steptally_static steptally_optional Threads::Threads m)

file(GLOB support CONFIGURE_DEPENDS c/support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC test_settings PkgConfig::cmocka)

# Each c/*/test_*.c is a program. Those named *_threads also run under ThreadSanitizer.
if(TALLY_SANITIZE STREQUAL "thread")
  file(GLOB programs CONFIGURE_DEPENDS c/*/test_*_threads.c)
else()
  file(GLOB programs CONFIGURE_DEPENDS c/*/test_*.c)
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

# A stand-in for NVIDIA's driver, under the names of its two libraries.
set(gpus_dir ${CMAKE_CURRENT_BINARY_DIR}/gpus)
foreach(name cuda nvidia-ml)
  add_library(fake_${name} SHARED faults/gpus.c)
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${gpus_dir})
endforeach()
foreach(name test_gpu_memory test_monitor)
  if(TARGET ${name})
    add_dependencies(${name} fake_cuda fake_nvidia-ml)
    target_compile_definitions(${name} PRIVATE GPUS_DIR="${gpus_dir}")
  endif()
endforeach()

# Memory that runs out.
set(wrapped malloc calloc realloc strdup strndup realpath opendir pthread_create fsync fdatasync
  tally_wait_until)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
foreach(name test_monitor test_no_memory_logging test_no_memory_media test_no_memory_reading
    test_no_memory_sinks test_no_memory_together test_no_memory_view)
  if(TARGET ${name})
    target_sources(${name} PRIVATE faults/memory.c)
    target_link_options(${name} PRIVATE ${wrapped})
    # Their thousands of trials take longest, so they start first, and keep their folders in memory.
    set_tests_properties(${name} PROPERTIES COST 1)
    if(IS_DIRECTORY /dev/shm)
      set_tests_properties(${name} PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
    endif()
  endif()
endforeach()

# `make test-released` builds this with each release's headers. Here it is compiled for the linter.
add_library(sized_structs OBJECT released/sized_structs.c)
target_link_libraries(sized_structs PRIVATE test_settings)

add_subdirectory(fuzz)

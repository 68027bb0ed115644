# Each fuzz_NAME.c is a libFuzzer target, with its seeds in seeds/NAME/. Builds other than
# `make fuzz` only compile them, for the linter and so that they keep up with the library.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
add_library(fuzzing OBJECT fuzzing.c)
target_link_libraries(fuzzing PUBLIC test_settings)

if(NOT TALLY_SANITIZE MATCHES "fuzzer")
  target_sources(fuzzing PRIVATE ${targets})
  return()
endif()
foreach(target ${targets})
  get_filename_component(name ${target} NAME_WE)
  add_executable(${name} ${target})
  target_link_libraries(${name} PRIVATE fuzzing)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_options(fuzz_mlflow_replies PRIVATE LINKER:--wrap=clock_gettime)

# Tracing comparisons helps to find the constants of a format. In arithmetic it only costs time.
set(arithmetic base/base64.c base/crc32c.c reduce/big.c reduce/norm.c reduce/result.c
  reduce/rounding.c reduce/sum.c reduce/summary.c reduce/vector.c)
list(TRANSFORM arithmetic PREPEND ${PROJECT_SOURCE_DIR}/src/)
set_source_files_properties(${arithmetic} TARGET_DIRECTORY steptally_objects
  PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)

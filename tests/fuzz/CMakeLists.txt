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

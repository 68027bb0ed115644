find_package(Python 3.9 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python.h is missing: install the package python3-dev (or python3-devel)")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ext/*.c)
python_add_library(_core MODULE WITH_SOABI ${sources})
target_include_directories(_core PRIVATE ext ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(_core PRIVATE TALLY_HIDE_SYMBOLS)
target_link_libraries(_core PRIVATE steptally_static)
install(TARGETS _core DESTINATION steptally)
install(TARGETS steptally_program DESTINATION ${SKBUILD_SCRIPTS_DIR})

# A folder with `libraries` for the wheel to carry, and their `licenses`: see scripts/build-wheel.
# dlopen follows these paths before the system's. The program has one for each of pip's layouts.
if(TALLY_CARRY)
  install(DIRECTORY ${TALLY_CARRY}/libraries/ DESTINATION steptally/_libraries)
  install(DIRECTORY ${TALLY_CARRY}/licenses DESTINATION ${SKBUILD_METADATA_DIR})
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(paths lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
  list(TRANSFORM paths REPLACE ".+" "$ORIGIN/../\\0/steptally/_libraries")
  set_target_properties(steptally_program PROPERTIES INSTALL_RPATH "${paths}")
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/_libraries)
endif()

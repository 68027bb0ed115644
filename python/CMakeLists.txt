find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ext/*.c)
python_add_library(_core MODULE WITH_SOABI ${sources})
target_include_directories(_core PRIVATE ext)
target_compile_definitions(_core PRIVATE TALLY_HIDE_SYMBOLS)
target_link_libraries(_core PRIVATE steptally_static)
install(TARGETS _core DESTINATION steptally)

# libcurl, jansson and libyaml. Only their headers are needed here: each is loaded when it is first
# used, so one build runs on machines with and without them.

add_library(steptally_optional INTERFACE)

function(find_optional_library name header feature package)
  option(TALLY_WITH_${name} "Build ${feature}, if ${header} is found" ON)
  if(NOT TALLY_WITH_${name})
    return()
  endif()
  find_path(TALLY_${name}_INCLUDE_DIR ${header})
  if(TALLY_${name}_INCLUDE_DIR)
    target_include_directories(steptally_optional SYSTEM INTERFACE ${TALLY_${name}_INCLUDE_DIR})
    target_compile_definitions(steptally_optional INTERFACE TALLY_HAVE_${name}=1)
  else()
    message(STATUS "Building without ${feature}: ${header} is missing (install ${package})")
  endif()
endfunction()

find_optional_library(CURL curl/curl.h "the HTTP client for MLflow" libcurl4-openssl-dev)
find_optional_library(JANSSON jansson.h "the MLflow sink" libjansson-dev)
find_optional_library(YAML yaml.h "the reader of YAML configs" libyaml-dev)

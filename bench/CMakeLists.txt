add_executable(merge merge.c)
target_link_libraries(merge PRIVATE test_settings)

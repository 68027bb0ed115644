add_executable(trainer trainer.c)
target_link_libraries(trainer PRIVATE steptally::steptally)

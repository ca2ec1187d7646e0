add_executable(shardwright main.cpp)
target_link_libraries(shardwright PRIVATE shardwright_pages)
target_compile_definitions(shardwright PRIVATE SHARDWRIGHT_VERSION="${PROJECT_VERSION}")

find_package(CLI11 REQUIRED)

# A library, so that the tests can run commands in their own process.
add_library(shardwright_commands STATIC
    program.cpp console.cpp json_output.cpp reference.cpp text_output.cpp writing.cpp
    apply.cpp check.cpp convert.cpp diff.cpp explain.cpp info.cpp ls.cpp quantize.cpp recover.cpp rename.cpp
    stats.cpp tree.cpp untie.cpp)
target_link_libraries(shardwright_commands PUBLIC Shardwright::core PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(shardwright_commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(shardwright_commands PRIVATE SHARDWRIGHT_VERSION="${PROJECT_VERSION}")

add_executable(shardwright-cli main.cpp)
target_link_libraries(shardwright-cli PRIVATE shardwright_commands)

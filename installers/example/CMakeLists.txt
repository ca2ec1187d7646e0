cmake_minimum_required(VERSION 3.25)
project(MatchKeys LANGUAGES CXX)

find_package(Shardwright 0.1 REQUIRED)
add_executable(match_keys match_keys.cpp)
target_link_libraries(match_keys PRIVATE Shardwright::core)

find_package(Qt6 6.4 REQUIRED COMPONENTS Test)
find_package(hwy REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(ZLIB REQUIRED)
set(CMAKE_AUTOMOC ON)

add_library(shardwright_test_support STATIC support/containers.cpp support/fixtures.cpp support/numbers.cpp
    support/registry.cpp)
target_include_directories(shardwright_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shardwright_test_support PUBLIC Shardwright::core Qt6::Test fmt::fmt PRIVATE ZLIB::ZLIB)
target_compile_definitions(shardwright_test_support PUBLIC QT_NO_KEYWORDS FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# One program for a folder of tests, and one CTest test for each FOLDER/NAME_test.cpp in it.
function(shardwright_tests folder)
    cmake_parse_arguments(PARSE_ARGV 1 suite "" "" "NAMES;SOURCES;USES")
    add_executable(${folder}_tests ${suite_SOURCES})
    target_link_libraries(${folder}_tests PRIVATE shardwright_test_support ${suite_USES})
    if(NOT MSVC)
        target_compile_options(${folder}_tests PRIVATE -O0) # Optimising tests takes longer than running them.
    endif()
    set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    foreach(name IN LISTS suite_NAMES)
        target_sources(${folder}_tests PRIVATE ${folder}/${name}_test.cpp)
        add_test(NAME ${folder}.${name} COMMAND ${folder}_tests ${name})
        set_tests_properties(${folder}.${name} PROPERTIES
            ENVIRONMENT "QT_QPA_PLATFORM=offscreen;RC_PARAMS=seed=1;QTEST_DISABLE_STACK_DUMP=1")
    endforeach()
endfunction()

shardwright_tests(core SOURCES support/console_main.cpp USES rapidcheck hwy::hwy NAMES
    text pattern key_tree tensor_data safetensors torch containers open health edit save inference
    loader_log explain surgery lora writers kernels quantize values)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    shardwright_tests(disk SOURCES support/console_main.cpp support/faults.cpp USES ${CMAKE_DL_LIBS} NAMES in_place)
endif()
shardwright_tests(cli SOURCES support/console_main.cpp USES shardwright_commands NAMES commands)

if(SHARDWRIGHT_GUI)
    shardwright_tests(ui SOURCES support/window_main.cpp support/driver.cpp USES shardwright_pages NAMES
        models main_job browse findings shell explain editing value_views)
endif()

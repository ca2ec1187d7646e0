find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
find_package(simdjson REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)

set(json nlohmann_json::nlohmann_json)

# From the bottom up. Headers in an internal/ folder are not part of the library's interface.
shardwright_layer(base USES fmt::fmt ${json} simdjson::simdjson TBB::tbb SOURCES
    byte_reader.cpp byte_source.cpp error.cpp files.cpp files_posix.cpp monitor.cpp parallel.cpp text.cpp units.cpp
    internal/json.cpp)

shardwright_layer(keys ABOVE base USES fmt::fmt ${json} PkgConfig::re2 SOURCES
    key.cpp key_tree.cpp pattern.cpp rename_rule.cpp vocabulary.cpp internal/pattern_syntax.cpp)

shardwright_layer(checkpoint ABOVE keys USES ${json} TBB::tbb SOURCES
    architecture.cpp checkpoint.cpp config.cpp dtype.cpp filter.cpp joined_data.cpp shape.cpp tensor_data.cpp)

shardwright_layer(formats ABOVE checkpoint USES fmt::fmt ${json} simdjson::simdjson PkgConfig::re2 ZLIB::ZLIB SOURCES
    damage.cpp dtype_names.cpp file_names.cpp format.cpp
    gguf/gguf.cpp
    index/shard_index.cpp
    key_list/key_list.cpp
    mlc/mlc.cpp
    numpy/numpy.cpp
    outline/outline.cpp
    pickle/machine.cpp pickle/safety.cpp pickle/value.cpp
    safetensors/reader.cpp safetensors/writer.cpp
    torch/contents.cpp torch/distributed.cpp torch/rebuild.cpp torch/torch.cpp
    zip/inflating_source.cpp zip/zip.cpp)

shardwright_layer(open ABOVE formats USES fmt::fmt SOURCES
    open.cpp internal/candidates.cpp internal/companions.cpp internal/pipeline.cpp
    internal/shard_sets.cpp internal/shards.cpp)

shardwright_layer(edit ABOVE open USES fmt::fmt ${json} SOURCES
    drop.cpp recipe.cpp rename.cpp select.cpp internal/consistency.cpp internal/step_fields.cpp)

shardwright_layer(save ABOVE edit USES fmt::fmt SOURCES
    commit.cpp example.cpp plan.cpp internal/arrangement.cpp internal/target.cpp internal/write_files.cpp)

shardwright_layer(analysis ABOVE save USES fmt::fmt OpenSSL::Crypto PkgConfig::re2 SOURCES
    diff.cpp diff_tree.cpp explain.cpp hashes.cpp health.cpp loader_log.cpp pair_rule.cpp rule_inference.cpp
    shard_layout.cpp suggestions.cpp summary.cpp tensor_tree.cpp
    internal/check_adapter.cpp internal/check_completeness.cpp internal/check_config.cpp internal/check_names.cpp
    internal/check_tensors.cpp
    internal/alignment.cpp internal/pairing.cpp internal/shift_search.cpp internal/substitution.cpp
    internal/substitution_search.cpp internal/respelling.cpp internal/rule_replay.cpp
    internal/log_lists.cpp internal/log_messages.cpp internal/log_text.cpp
    internal/causes_of_keys.cpp internal/causes_of_saving.cpp internal/causes_of_shapes.cpp internal/key_roles.cpp
    internal/log_renames.cpp internal/log_sides.cpp)

add_library(shardwright_core INTERFACE)
add_library(Shardwright::core ALIAS shardwright_core)
target_link_libraries(shardwright_core INTERFACE shardwright_analysis)

# The vocabulary is compiled in, so that the programs need no files beside them.
set(vocabulary_file ${PROJECT_SOURCE_DIR}/resources/vocabulary.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${vocabulary_file})
file(READ ${vocabulary_file} vocabulary)
file(CONFIGURE OUTPUT generated/vocabulary.inc CONTENT "R\"json(@vocabulary@)json\"" @ONLY)
target_include_directories(shardwright_keys PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

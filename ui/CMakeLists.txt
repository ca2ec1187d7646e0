set(CMAKE_AUTOMOC ON)

function(shardwright_ui_layer folder)
    shardwright_layer(${folder} GROUP ui USES fmt::fmt ${ARGN})
endfunction()

# From the bottom up, as in core/.
shardwright_ui_layer(theme ABOVE core SOURCES text.cpp theme.cpp)
target_link_libraries(shardwright_theme PUBLIC Qt6::Widgets Qt6::Svg)
target_compile_definitions(shardwright_theme PUBLIC QT_NO_KEYWORDS)
qt_add_resources(shardwright_theme resources PREFIX / BASE ../resources FILES
    ../resources/icons/close.svg ../resources/icons/shardwright.svg ../resources/theme.qss)

shardwright_ui_layer(document ABOVE theme SOURCES document.cpp job.cpp opener.cpp settings.cpp)
target_link_libraries(shardwright_document PRIVATE Qt6::Concurrent)

shardwright_ui_layer(models ABOVE document SOURCES
    cell.cpp diff_model.cpp key_tree_model.cpp metadata_model.cpp preview_model.cpp row_model.cpp
    value_grid_model.cpp tensor_model.cpp)

shardwright_ui_layer(widgets ABOVE models SOURCES
    bar_chart.cpp heatmap_view.cpp layer_map_view.cpp layer_plot.cpp value_diff_panel.cpp value_panel.cpp
    banner.cpp cell_delegate.cpp chip.cpp config_view.cpp data_view.cpp filter_edit.cpp log_edit.cpp suggestion_card.cpp findings_panel.cpp
    inspector.cpp key_tree_view.cpp parts.cpp pending_panel.cpp progress_strip.cpp shape_figure.cpp shard_map.cpp
    shard_panel.cpp suggestion_row.cpp summary_strip.cpp)

shardwright_ui_layer(dialogs ABOVE widgets SOURCES
    command_palette.cpp compare_dialog.cpp drop_dialog.cpp edit_dialog.cpp hub_dialog.cpp path_prompts.cpp
    rename_dialog.cpp save_dialog.cpp quantize_dialog.cpp save_questions.cpp step_dialogs.cpp step_form.cpp values_dialog.cpp)

shardwright_ui_layer(pages ABOVE dialogs SOURCES
    browse_page.cpp compare_page.cpp document_commands.cpp explain_page.cpp main_menus.cpp main_window.cpp node_actions.cpp page.cpp
    start_page.cpp)

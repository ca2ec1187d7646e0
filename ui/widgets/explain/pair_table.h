#pragma once

#include <QWidget>

#include <span>
#include <string>

namespace shardwright::ui {

/// Names in the file beside those that the loader wants for them.
QWidget* makePairTable(std::span<const std::pair<std::string, std::string>> pairs, int mostRowsInSight);

} // namespace shardwright::ui

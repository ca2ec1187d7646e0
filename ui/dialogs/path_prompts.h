#pragma once

#include <QString>

#include <functional>

class QWidget;

/// File dialogs that do not block. `chosen` is called only if the user chooses.
namespace shardwright::ui {

using PathReceiver = std::function<void(const QString&)>;

void askForFolder(QWidget* parent, const QString& title, PathReceiver chosen);
void askForCheckpointFile(QWidget* parent, PathReceiver chosen);
/// `suffix` has no dot.
void askWhereToExport(QWidget* parent, const QString& suffix, PathReceiver chosen);
void askForLog(QWidget* parent, PathReceiver chosen);
void askForRecipe(QWidget* parent, PathReceiver chosen);
void askWhereToSaveRecipe(QWidget* parent, PathReceiver chosen);

} // namespace shardwright::ui

#pragma once

#include "shardwright/base/in_place.h"
#include "shardwright/save/save.h"

namespace shardwright {

/// How the folder starts in which a save to a new place is staged.
inline constexpr std::string_view stagePrefix = ".shardwright-";

/// Replaces files in a folder, all or nothing. docs/saving.md gives the order of its steps.
class Transaction {
public:
    /// Locks the folder. Throws if another save is under way, or an earlier one needs to be recovered.
    explicit Transaction(const Path& folder);
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    ~Transaction();

    /// Where the new files are to be written.
    Path fresh() const;

    /// Returns whether it could also clear the old files away. If it throws, it has undone what it could.
    bool commit(const SavePlan& plan);

private:
    Path m_folder;
    FolderLock m_lock;
    /// Once it is committed, the old files may go only after the journal is gone for good.
    bool m_mayClear = true;
};

} // namespace shardwright

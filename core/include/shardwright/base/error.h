#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace shardwright {

enum class ErrorCode {
    NotFound,
    Io,
    BadInput,
    Unsupported,
    TooLarge,
    BadPattern,
    BadRecipe,
    NoMatch,
    Collision,
    NoData,
    SourceChanged,
    TargetExists,
    Overlap,
    NoSpace,
    Cancelled,
    Busy,        ///< Another save is under way.
    Interrupted, ///< A save was cut short, and the folder needs to be recovered.
    Network,     ///< The Hub cannot be reached, or refuses.
    Exhausted,   ///< This process has run out of memory or of file descriptors.
};

/// What went wrong, where, and what the user can do about it. `file`, `tensor` and `remedy` may be empty.
struct Problem {
    ErrorCode code = ErrorCode::BadInput;
    std::string cause;
    std::string file;
    std::string tensor;
    std::string remedy;
    /// Where the remedy is to type something else: what was typed, and what was probably meant. Either may be empty.
    std::string typed = {};
    std::string meant = {};

    /// The place and the cause on one line, without the remedy.
    std::string headline() const;
};

/// The one exception type that the core throws.
class Error : public std::runtime_error {
public:
    explicit Error(Problem problem);

    const Problem& problem() const noexcept { return *m_problem; }
    ErrorCode code() const noexcept { return m_problem->code; }

private:
    std::shared_ptr<const Problem> m_problem; // Shared, so that copying the exception cannot throw.
};

/// For code that treats an error as damage to a file and goes on. Rethrows an error that is not the file's fault.
void rethrowUnlessDamage(const Error& error);

/// What an error of the operating system means. `action` says what failed, as in "It cannot be opened".
Problem systemProblem(std::string_view action, const std::string& file, std::error_code error);

/// Describes the exception being handled, whatever its type. Call it only inside a `catch` block.
Problem currentProblem();

} // namespace shardwright

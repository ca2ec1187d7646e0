#include "shardwright/base/error.h"

#include <filesystem>
#include <new>

namespace shardwright {

std::string Problem::headline() const
{
    std::string text;
    if (!file.empty()) {
        text += file + ": ";
    }
    if (!tensor.empty()) {
        text += "tensor " + tensor + ": ";
    }
    return text + cause;
}

Error::Error(Problem problem)
    : std::runtime_error(problem.headline() + (problem.remedy.empty() ? "" : " " + problem.remedy)),
      m_problem(std::make_shared<const Problem>(std::move(problem)))
{
}

void rethrowUnlessDamage(const Error& error)
{
    if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::Network) {
        throw Error(error);
    }
}

Problem currentProblem()
{
    try {
        throw;
    } catch (const Error& error) {
        return error.problem();
    } catch (const std::filesystem::filesystem_error& error) {
        return {.code = ErrorCode::Io,
                .cause = error.code().message() + ".",
                .file = error.path1().string(),
                .remedy = "Check the path and its permissions."};
    } catch (const std::bad_alloc&) {
        return {.code = ErrorCode::TooLarge,
                .cause = "There is not enough memory.",
                .remedy = "Close other programs and try again."};
    } catch (const std::exception& error) {
        return {.code = ErrorCode::Unsupported,
                .cause = std::string("Internal error: ") + error.what(),
                .remedy = "Please report this."};
    }
}

} // namespace shardwright

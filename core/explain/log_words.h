#pragma once

#include "shardwright/checkpoint/shape.h"

#include <re2/re2.h>

#include <span>
#include <string>
#include <string_view>

/// The notation in which the tables give a loader's words. A space stands for any spacing, `'` for any quotation mark,
/// ` ~ ` for a few other words and ` ... ` for any text on this line and the next. `<key>`, `<name>`, `<number>`,
/// `<checkpoint>` and `<model>` capture a tensor's name, another name, a number and two shapes.
/// `<word>` is one or more letters.
/// `<unfinished>` is a percentage below 100, with at most three more lines and no other percentage after it.
namespace shardwright::logs {

/// The RE2 expression for the words. It allows a line to break anywhere.
std::string expressionFor(std::string_view words);

/// What a named group has matched. Empty if the expression has no such group.
std::string_view capturedBy(const char* name, const RE2& expression, std::span<const re2::StringPiece> groups);

/// Reads the numbers of a printed shape, whatever stands around them.
Shape shapeIn(std::string_view text);

std::string withoutDigits(std::string_view name);

} // namespace shardwright::logs

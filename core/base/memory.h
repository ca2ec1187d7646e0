#pragma once

namespace shardwright {

/// For a program to call at its start. By default glibc gives each tile's buffers back to the kernel, and faulting them
/// in again takes several times as long as the arithmetic.
void keepFreedMemory();

} // namespace shardwright

#pragma once

#include "shardwright/edit/step.h"

namespace shardwright {

/// Adds a LoRA adapter, in PEFT's or kohya's dialect, to the weights, as PEFT merges it. `scale` multiplies its effect.
StepPtr mergeLoraStep(const Path& adapter, double scale = 1);

/// Turns the open adapter from kohya's dialect into PEFT's. `base` is the model that it was made for.
StepPtr loraToPeftStep(const Path& base);

/// Turns the open adapter into ComfyUI's dialect, where its own names tell which modules it is for.
StepPtr loraToComfyUiStep();

} // namespace shardwright

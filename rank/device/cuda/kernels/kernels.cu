// The kernels behind device.Kernels and device.GPU, but for MatMul. After a change, run scripts/generate-ptx.
#include "attention.h"
#include "checks.h"
#include "columns.h"
#include "dense.h"
#include "images.h"
#include "norm.h"
#include "optimizers.h"
#include "patterns.h"

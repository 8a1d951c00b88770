// The kernels behind device.Kernels, but for MatMul. After a change, run scripts/generate-ptx.
#include "attention.h"
#include "checks.h"
#include "columns.h"
#include "dense.h"
#include "images.h"
#include "norm.h"
#include "optimizers.h"

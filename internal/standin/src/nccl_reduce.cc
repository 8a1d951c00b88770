// The stand-in NCCL's arithmetic.
#include <algorithm>

#include "mesh.h"

namespace standin {
namespace {

// Elements are held as T, and combined as Math: float for the 16-bit floats.
template <class T, class Math = T> void reduce_as(const std::vector<char *> &parts, size_t count, ncclRedOp_t op) {
  T *total = reinterpret_cast<T *>(parts[0]);
  auto fold = [&](auto combine) {
    for (size_t part = 1; part < parts.size(); part++) {
      const T *next = reinterpret_cast<T *>(parts[part]);
      for (size_t i = 0; i < count; i++) total[i] = T(combine(Math(total[i]), Math(next[i])));
    }
  };
  switch (op) {
    case ncclProd: return fold([](Math a, Math b) { return Math(a * b); });
    case ncclMax: return fold([](Math a, Math b) { return std::max(a, b); });
    case ncclMin: return fold([](Math a, Math b) { return std::min(a, b); });
    default: break;
  }
  // NCCL averages floats by scaling each rank's elements, and integers by dividing the sum.
  if (op == ncclAvg && std::is_floating_point_v<Math>) {
    Math share = Math(T(Math(1.0 / parts.size())));
    for (char *part : parts)
      for (T *x = reinterpret_cast<T *>(part), *end = x + count; x < end; x++) *x = T(Math(*x) * share);
  }
  fold([](Math a, Math b) { return Math(a + b); });
  if (op == ncclAvg && std::is_integral_v<Math>)
    for (size_t i = 0; i < count; i++) total[i] = T(Math(total[i]) / Math(parts.size()));
}

}  // namespace

void reduce(const std::vector<char *> &parts, size_t count, ncclDataType_t type, ncclRedOp_t op) {
  switch (type) {
    case ncclInt8: return reduce_as<int8_t>(parts, count, op);
    case ncclUint8: return reduce_as<uint8_t>(parts, count, op);
    case ncclInt32: return reduce_as<int32_t>(parts, count, op);
    case ncclUint32: return reduce_as<uint32_t>(parts, count, op);
    case ncclInt64: return reduce_as<int64_t>(parts, count, op);
    case ncclUint64: return reduce_as<uint64_t>(parts, count, op);
    case ncclFloat16: return reduce_as<__half, float>(parts, count, op);
    case ncclBfloat16: return reduce_as<__nv_bfloat16, float>(parts, count, op);
    case ncclFloat32: return reduce_as<float>(parts, count, op);
    default: return reduce_as<double>(parts, count, op);
  }
}

size_t type_size(ncclDataType_t type) {
  switch (type) {
    case ncclInt8: case ncclUint8: return 1;
    case ncclFloat16: case ncclBfloat16: return 2;
    case ncclInt32: case ncclUint32: case ncclFloat32: return 4;
    case ncclInt64: case ncclUint64: case ncclFloat64: return 8;
    default: misuse("type " + std::to_string(type) + " is not in NCCL 2.18");
  }
}

}  // namespace standin

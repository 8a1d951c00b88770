// What the files of the stand-in driver share.
#pragma once

#include "standin.h"

namespace standin {

// The error that any call gives now: for a thread with no context, or after a fault.
CUresult context_error();
void poison(CUresult error);

// Whether the context of one GPU may reach another's memory directly.
bool has_peer_access(int gpu, int peer);
// Undoes what was written to a bad cell.
void spoil_bad_cells();

}  // namespace standin

// Starts each function that needs a context.
#define ENTER                                                       \
  standin::Lock lock(standin::mutex());                             \
  if (CUresult error = standin::context_error()) return error;      \
  if (int error = standin::injected(__func__)) return CUresult(error)

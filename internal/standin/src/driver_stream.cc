// The stand-in driver's streams and events. Work runs only when something polls
// its stream, or a stream that waits for it, so a missing dependency always shows.
#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "driver.h"

namespace {

struct Queue {
  std::deque<standin::Work> work;
  uint64_t done = 0;
  bool fresh = false;  // has work that no poll has seen

  uint64_t end() const { return done + work.size(); }

  bool reach(uint64_t place) {
    while (done < place && work.front()()) {
      work.pop_front();
      done++;
      standin::spoil_bad_cells();
    }
    return done >= place;
  }

  // A GPU is never done at once, so the first poll only says so.
  CUresult poll(uint64_t place) try {
    if (done < place && std::exchange(fresh, false)) return CUDA_ERROR_NOT_READY;
    return reach(place) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  } catch (standin::Fault fault) {
    standin::poison(fault.error);
    return fault.error;
  }
};

std::set<CUstream> streams;
std::set<CUevent> events;
double spent;  // seconds, by all work so far

}  // namespace

struct CUstream_st {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  int gpu = standin::current_gpu();
};

struct CUevent_st {
  std::shared_ptr<Queue> queue;  // null until recorded
  uint64_t place = 0;
  std::shared_ptr<double> time;  // null unless it is timed
};

namespace {

std::shared_ptr<Queue> &queue_of(CUstream stream) {
  if (!streams.count(stream)) standin::misuse("the default stream, or one that was destroyed, was used");
  if (stream->gpu != standin::current_gpu()) standin::misuse("a stream was used in another GPU's context");
  return stream->queue;
}

CUevent_st &recorded(CUevent event) {
  if (!events.count(event) || !event->queue) standin::misuse("an event was used before its recording, or after its end");
  return *event;
}

}  // namespace

void standin::enqueue(CUstream stream, Work work) {
  Queue &queue = *queue_of(stream);
  queue.work.push_back(std::move(work));
  queue.fresh = true;
}

void standin::spend(double seconds) { spent += seconds; }

bool standin::busy() {
  for (CUstream stream : streams)
    if (!stream->queue->work.empty()) return true;
  return false;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER;
  if (flags != CU_STREAM_NON_BLOCKING) standin::misuse("a stream would wait for the default stream");
  *stream = new CUstream_st;
  streams.insert(*stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER;
  if (!queue_of(stream)->work.empty()) standin::misuse("a stream was destroyed with work that nobody waited for");
  streams.erase(stream);
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER;
  Queue &queue = *queue_of(stream);
  return queue.poll(queue.end());
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  ENTER;
  standin::enqueue(stream, [at = recorded(event)] { return at.queue->reach(at.place); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER;
  *event = new CUevent_st;
  events.insert(*event);
  if (!(flags & CU_EVENT_DISABLE_TIMING)) (*event)->time = std::make_shared<double>();
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER;
  if (!events.erase(event)) return CUDA_ERROR_INVALID_HANDLE;
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER;
  if (!events.count(event)) return CUDA_ERROR_INVALID_HANDLE;
  event->queue = queue_of(stream);
  if (auto time = event->time) {
    standin::enqueue(stream, [time] {
      *time = spent;
      return true;
    });
  }
  event->place = event->queue->end();
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER;
  return recorded(event).queue->poll(event->place);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  ENTER;
  for (CUevent event : {start, end}) {
    if (!recorded(event).time) return CUDA_ERROR_INVALID_HANDLE;
    if (event->queue->done < event->place) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = 1e3 * (*end->time - *start->time);
  return CUDA_SUCCESS;
}

// A stand-in for NVIDIA's driver, cuBLAS and NCCL, which runs the kernels' own source on the host.
//
// Device addresses fault if the host touches them, and every range is checked against the allocations of the current
// device. A call that breaks a documented rule aborts. EMULATED_GPUS, EMULATED_CAPABILITY and EMULATED_BYTES describe
// the machine, and the launch whose number is EMULATED_FAULT fails. A process that ends adds a line with its counts to the
// file EMULATED_COUNTS.

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "threads.h"
// The prelude and all kernels, and the list EACH_KERNEL of their names.
#include "kernels.h"

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200, NOT_FOUND = 500, PEER_ENABLED = 704, LAUNCH_FAILED = 719 };

struct Allocation {
  u64 bytes;
  long device;
};

// No address of the host has this bit.
constexpr u64 ON_DEVICE = 1ull << 62;
static std::recursive_mutex mutex;
static std::map<u64, Allocation> allocations;
// A context is its device's number plus 1.
static thread_local long context = 0;

#define ENTER std::lock_guard<std::recursive_mutex> guard(mutex); current_call = __func__

static u64 setting(const char *name, u64 otherwise) { return getenv(name) ? strtoull(getenv(name), nullptr, 10) : otherwise; }
static u64 capacity() { return setting("EMULATED_BYTES", 8ull << 30); }

static struct Counts {
  // A wait is a call that returns only when the device's queue is empty.
  u64 launches, waits, bytes_to_device, bytes_to_host, bytes_between_peers, launches_beside_sums;

  ~Counts() {
    FILE *file = getenv("EMULATED_COUNTS") ? fopen(getenv("EMULATED_COUNTS"), "a") : nullptr;
    if (!file) return;
    fprintf(file, R"({"launches":%llu,"waits":%llu,"bytes_to_device":%llu,"bytes_to_host":%llu,)", launches, waits,
            bytes_to_device, bytes_to_host);
    fprintf(file, R"("bytes_between_peers":%llu,"launches_beside_sums":%llu})" "\n", bytes_between_peers, launches_beside_sums);
    fclose(file);
  }
} counts;

// The pairs of contexts of which the first may reach the second's memory.
static std::set<std::pair<long, long>> peers;

// A stream beside the default one runs as late as it may: when the default stream waits for it.
struct Stream {
  // The count of launches that it has waited for.
  u64 follows = ~0ull;
  std::vector<std::function<int()>> queue;
};
struct Event {
  Stream *stream;
  u64 launches;
};
static u64 queued_aside = 0;

static void count_launch() { counts.launches++, counts.launches_beside_sums += queued_aside > 0; }

static long device() {
  if (!context) fault("the thread has no context");
  return context - 1;
}

static u64 in_use() {
  u64 bytes = 0;
  for (auto &[address, allocation] : allocations) bytes += allocation.device == device() ? allocation.bytes : 0;
  return bytes;
}

template <class T = char> static T *reach(u64 address, u64 count, long owner = device()) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) fault("this is no device memory", address);
  auto &[start, allocation] = *--after;
  if (address + count * sizeof(T) > start + allocation.bytes) fault("a range leaves its allocation", address - start, count);
  if (allocation.device != owner) fault("this memory is another device's", allocation.device, owner);
  return (T *)(address ^ ON_DEVICE);
}

template <class T> static T argument(T value) { return value; }
template <class T> static Slice<T> argument(Slice<T> slice) {
  return {slice.length ? reach<T>((u64)slice.values, slice.length) : nullptr, slice.length};
}

template <class... Types, size_t... Places>
static void run(void (*kernel)(Types...), Dimensions grid, void **pointers, std::index_sequence<Places...>) {
  if ((!pointers[Places] || ...) || pointers[sizeof...(Types)]) fault("the count of arguments is wrong", sizeof...(Types));
  std::tuple<Types...> arguments{argument(*(Types *)pointers[Places])...};
  fibres::run_grid(grid, [&] { std::apply(kernel, arguments); });
}

using Launcher = std::function<void(Dimensions, void **)>;
template <class... Types> static Launcher launcher(void (*kernel)(Types...)) {
  return [=](Dimensions grid, void **pointers) { run(kernel, grid, pointers, std::index_sequence_for<Types...>()); };
}
#define ENTRY(name) {#name, launcher(name)},
static std::map<std::string, Launcher> kernels = {EACH_KERNEL(ENTRY)};

extern "C" {

int cuInit(u32) { return setting("EMULATED_GPUS", 1) ? SUCCESS : NO_DEVICE; }
int cuDeviceGetCount(int *count) { return *count = setting("EMULATED_GPUS", 1), SUCCESS; }
int cuDeviceGet(int *device, int number) { return *device = number, SUCCESS; }
int cuDeviceGetName(char *name, int length, int device) { return snprintf(name, length, "emulated GPU %d", device), SUCCESS; }
int cuDevicePrimaryCtxRetain(long *retained, int device) { return *retained = device + 1, SUCCESS; }
int cuCtxSetCurrent(long current) { return context = current, SUCCESS; }
int cuDeviceCanAccessPeer(int *can, int device, int peer) { return *can = device != peer, SUCCESS; }
int cuStreamCreate(Stream **stream, u32 is_non_blocking) { return *stream = is_non_blocking ? new Stream : nullptr, SUCCESS; }
int cuEventCreate(Event **event, u32) { return *event = new Event{}, SUCCESS; }

int cuStreamSynchronize(void *) {
  ENTER;
  return counts.waits++, SUCCESS;
}

int cuCtxEnablePeerAccess(long peer, u32 flags) {
  ENTER;
  if (flags || peer == device() + 1) fault("a context is no peer of itself, and there are no flags", peer, flags);
  return peers.insert({context, peer}).second ? SUCCESS : PEER_ENABLED;
}

int cuEventRecord(Event *event, Stream *stream) {
  ENTER;
  return *event = {stream, counts.launches}, SUCCESS;
}

int cuStreamWaitEvent(Stream *stream, Event *event, u32) {
  ENTER;
  if (!stream == !event->stream) fault("this is not emulated");
  if (stream) return stream->follows = event->launches, SUCCESS;
  for (auto &work : std::exchange(event->stream->queue, {})) work(), queued_aside--;
  return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
  enum { PROCESSORS = 16, MAJOR = 75, MINOR = 76 };
  int capability = setting("EMULATED_CAPABILITY", 90);
  if (attribute != PROCESSORS && attribute != MAJOR && attribute != MINOR) fault("an unknown attribute", attribute);
  return *value = attribute == PROCESSORS ? 1 : attribute == MAJOR ? capability / 10 : capability % 10, SUCCESS;
}

int cuMemGetInfo_v2(u64 *free, u64 *total) {
  ENTER;
  return *free = capacity() - in_use(), *total = capacity(), SUCCESS;
}

int cuMemAlloc_v2(u64 *address, u64 bytes) {
  ENTER;
  if (bytes == 0) fault("no bytes were asked for");
  if (bytes > capacity() - in_use()) return OUT_OF_MEMORY;
  *address = (u64)memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes) ^ ON_DEVICE;
  return allocations[*address] = {bytes, device()}, SUCCESS;
}

int cuMemFree_v2(u64 address) {
  ENTER;
  free(reach(address, 1));
  return allocations.erase(address), SUCCESS;
}

int cuMemHostAlloc(void **memory, u64 bytes, u32) { return *memory = malloc(bytes), SUCCESS; }
int cuMemFreeHost(void *memory) { return free(memory), SUCCESS; }

int cuMemsetD8Async(u64 address, u8 value, u64 bytes, void *) {
  ENTER;
  return count_launch(), memset(reach(address, bytes), value, bytes), SUCCESS;
}

int cuMemcpyHtoDAsync_v2(u64 to, const void *from, u64 bytes, void *) {
  ENTER;
  return counts.bytes_to_device += bytes, memcpy(reach(to, bytes), from, bytes), SUCCESS;
}

int cuMemcpyHtoD_v2(u64 to, const void *from, u64 bytes) {
  return cuStreamSynchronize(nullptr), cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr);
}

int cuMemcpyDtoH_v2(void *to, u64 from, u64 bytes) {
  ENTER;
  counts.waits++, counts.bytes_to_host += bytes;
  return memcpy(to, reach(from, bytes), bytes), SUCCESS;
}

int cuMemcpyPeer(u64 to, long to_context, u64 from, long from_context, u64 bytes) {
  ENTER;
  if (to < from + bytes && from < to + bytes) fault("the ranges overlap");
  count_launch();
  if (peers.count({to_context, from_context})) counts.bytes_between_peers += bytes;
  else if (to_context != from_context) counts.bytes_to_host += bytes, counts.bytes_to_device += bytes;
  return memcpy(reach(to, bytes, to_context - 1), reach(from, bytes, from_context - 1), bytes), SUCCESS;
}

int cuMemcpyDtoDAsync_v2(u64 to, u64 from, u64 bytes, void *) { return cuMemcpyPeer(to, context, from, context, bytes); }

// The image is the real NVRTC's: machine code in ELF, or PTX.
int cuModuleLoadData(long *module, const char *image) {
  return *module = context, !memcmp(image, "\177ELF", 4) || strstr(image, ".target sm_") ? SUCCESS : INVALID_IMAGE;
}

int cuModuleGetFunction(void **function, long module, const char *name) {
  ENTER;
  if (module != context) fault("this module is another device's");
  auto found = kernels.find(name);
  return found == kernels.end() ? NOT_FOUND : (*function = &*found, SUCCESS);
}

int cuLaunchKernel(std::pair<const std::string, Launcher> *kernel, u32 x, u32 y, u32 z, u32 threads_x, u32 threads_y,
                   u32 threads_z, u32 shared_bytes, void *stream, void **arguments, void **extra) {
  ENTER;
  static u64 launches = 0;
  current_call = kernel->first.c_str();
  if (x < 1 || x > 0x7fffffff || y < 1 || y > 65535 || z != 1) fault("the grid is past CUDA's limits", x, y);
  if (threads_x != fibres::COUNT || threads_y * threads_z != 1 || shared_bytes || stream || extra) fault("this is not emulated");
  if (++launches == setting("EMULATED_FAULT", 0)) return LAUNCH_FAILED;
  return count_launch(), kernel->second({x, y}, arguments), SUCCESS;
}

}  // extern "C"

#include "cublas.h"
#include "nccl.h"

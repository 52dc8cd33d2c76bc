// NCCL's sums, through files in a folder that the unique id names. As in NCCL, nothing happens before a group ends,
// and no device may be in a communicator twice.

#include <unistd.h>

#include <fstream>
#include <sstream>

constexpr int INVALID_USAGE = 5, NCCL_SUM = 0, NCCL_INT64 = 4, NCCL_FLOAT32 = 7;

struct UniqueId {
  char folder[128];
};

struct Communicator {
  UniqueId id;
  int rank, size;
  long device;
  int round;

  std::string path(int of_rank) { return std::string(id.folder) + "/" + std::to_string(round) + "." + std::to_string(of_rank); }

  void offer(const std::string &bytes) {
    round++;
    std::ofstream(path(rank) + ".part") << bytes;
    rename((path(rank) + ".part").c_str(), path(rank).c_str());
  }

  std::string offered(int of_rank) {
    while (access(path(of_rank).c_str(), F_OK)) usleep(200);
    return (std::stringstream() << std::ifstream(path(of_rank)).rdbuf()).str();
  }
};

static bool is_in_group = false;
static std::vector<std::function<int()>> deferred;

template <class T> static int sum_offers(Communicator *own, u64 address, u64 count) {
  T *sums = (T *)memset(reach<T>(address, count, own->device), 0, count * sizeof(T));
  for (int rank = 0; rank < own->size; rank++) {
    std::string terms = own->offered(rank);
    if (terms.size() != count * sizeof(T)) fault("the ranks sum different lengths", terms.size(), count);
    for (u64 at = 0; at < count; at++) sums[at] += ((const T *)terms.data())[at];
  }
  return SUCCESS;
}

extern "C" {

const char *ncclGetErrorString(int) { return "invalid usage"; }

int ncclGetUniqueId(UniqueId *id) {
  snprintf(id->folder, sizeof id->folder, "%s/nccl.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  return mkdtemp(id->folder) ? SUCCESS : INVALID_USAGE;
}

int ncclGroupStart() { return is_in_group = true, SUCCESS; }

int ncclGroupEnd() {
  ENTER;
  int status = SUCCESS;
  for (auto &finish : deferred) status |= finish();
  return deferred.clear(), is_in_group = false, status;
}

int ncclCommInitRank(Communicator **result, int size, UniqueId id, int rank) {
  ENTER;
  if (!is_in_group || rank < 0 || rank >= size) fault("a rank outside a group or the size", rank, size);
  auto *own = new Communicator{id, rank, size, device(), 0};
  own->offer(std::to_string(device()));
  deferred.push_back([=]() -> int {
    for (int other = 0; other < size; other++)
      if (other != rank && own->offered(other) == own->offered(rank)) return INVALID_USAGE;
    return *result = own, SUCCESS;
  });
  return SUCCESS;
}

int ncclAllReduce(u64 from, u64 to, u64 count, int type, int operation, Communicator *own, Stream *stream) {
  ENTER;
  if (!is_in_group || operation != NCCL_SUM || (type != NCCL_INT64 && type != NCCL_FLOAT32)) fault("this is not emulated");
  u64 bytes = count * (type == NCCL_INT64 ? 8 : 4);
  std::string terms(reach(from, bytes, own->device), bytes);
  own->offer(terms);
  auto finish = [=, then = *own]() mutable {
    if (memcmp(reach(from, bytes, own->device), terms.data(), bytes)) fault("values have changed while they were summed");
    return type == NCCL_INT64 ? sum_offers<i64>(&then, to, count) : sum_offers<float>(&then, to, count);
  };
  if (stream && stream->follows != counts.launches) fault("a sum does not wait for the kernels before it");
  (stream ? stream->queue : deferred).push_back(finish);
  return queued_aside += stream != nullptr, SUCCESS;
}

}  // extern "C"

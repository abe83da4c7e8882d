// Samples the neighbourhoods of some nodes, and sorts the edges as a Graph holds them. Python calls
// this itself, from a loader. graph/_walks.py makes the same draws in NumPy.
#include <algorithm>
#include <cstdint>
#include <new>
#include <numeric>
#include <vector>

namespace jsparse {
namespace {

// Mirrored in sampling.py. `table` has a -1 for each node of the whole graph, before and after.
struct Walk {
  const int32_t *offsets, *senders, *order, *fanouts, *seeds;
  int32_t *table, *out;
  uint64_t key;
  int64_t hops, n_seeds, num_nodes, capacity, found_nodes, found_edges;
};

struct Found {
  std::vector<int32_t> nodes, counts;   // `counts` has the number of edges that each node drew.
  std::vector<int32_t> senders, places;
};

// SplitMix64 of the draw's number, scaled to lie below `bound`.
int32_t Below(uint64_t key, uint64_t number, uint64_t bound) {
  uint64_t x = key + number * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  x ^= x >> 31;
  return ((x >> 32) * bound + ((x & 0xFFFFFFFF) * bound >> 32)) >> 32;
}

// Floyd's algorithm, which costs no more for a hub than for another node.
void Choose(uint64_t key, int32_t start, int32_t degree, int32_t fanout, int32_t* places) {
  for (int32_t turn = 0; turn < fanout; ++turn) {
    const int32_t top = degree - fanout + turn, pick = start + Below(key, start + turn, top + 1);
    int32_t is_taken = 0;
    for (int32_t earlier = 0; earlier < turn; ++earlier) is_taken |= places[earlier] == pick;
    places[turn] = is_taken ? start + top : pick;
  }
}

// The nodes that have not drawn yet do so. Each step is a loop of its own, so that the cache misses
// of a large graph overlap.
void Hop(const Walk& walk, int32_t fanout, Found& found) {
  const size_t first = found.counts.size(), last = found.nodes.size(), before = found.places.size();
  size_t after = before;
  found.counts.resize(last);
  for (size_t at = first; at < last; ++at) {
    const int32_t* offsets = walk.offsets + found.nodes[at];
    after += found.counts[at] = std::min(offsets[1] - offsets[0], fanout);
  }
  found.places.resize(after);
  found.senders.resize(after);
  int32_t* places = found.places.data() + before;
  for (size_t at = first; at < last; places += found.counts[at++]) {
    const int32_t* offsets = walk.offsets + found.nodes[at];
    if (const int32_t degree = offsets[1] - offsets[0]; degree > fanout) {
      Choose(walk.key, offsets[0], degree, fanout, places);
    } else {
      std::iota(places, places + degree, offsets[0]);
    }
  }
  for (size_t e = before; e < after; ++e) found.senders[e] = walk.senders[found.places[e]];
  found.nodes.resize(last + after - before);
  int32_t count = last;
  for (size_t e = before; e < after; ++e) {  // Without branches, which would be unpredictable.
    const int32_t node = found.nodes[count] = found.senders[e], known = walk.table[node];
    const int32_t is_new = known < 0;
    found.senders[e] = walk.table[node] = known + is_new * (count + 1);
    count += is_new;
  }
  found.nodes.resize(count);
}

void Write(const Walk& walk, const Found& found) {
  const int32_t n = walk.num_nodes, capacity = walk.capacity, count = found.places.size();
  int32_t* next = walk.out;
  auto buffer = [&](int64_t size, int64_t used, int32_t padding) {
    std::fill(next + used, next + size, padding);
    return (next += size) - size;
  };
  auto of_edges = [&](int32_t padding) { return buffer(capacity, count, padding); };
  int32_t *nodes = buffer(n, found.nodes.size(), -1), *edges = of_edges(-1);
  int32_t *senders = of_edges(n), *sender_offsets = buffer(n + int64_t{1}, 0, 0);
  int32_t *sender_others = of_edges(n), *sender_order = of_edges(-1);
  int32_t *receivers = of_edges(n), *offsets = buffer(n + int64_t{1}, 0, count);
  int32_t *others = of_edges(n), *order = of_edges(-1);

  std::copy(found.nodes.begin(), found.nodes.end(), nodes);
  std::copy(found.senders.begin(), found.senders.end(), senders);
  std::copy(found.senders.begin(), found.senders.end(), others);
  std::iota(order, order + count, 0);
  std::exclusive_scan(found.counts.begin(), found.counts.end(), offsets, 0);
  std::fill(receivers, receivers + count, 0);
  for (size_t node = 1; node < found.counts.size() && offsets[node] < count; ++node) {
    ++receivers[offsets[node]];
  }
  std::partial_sum(receivers, receivers + count, receivers);
  for (int32_t e = 0; e < count; ++e) {
    edges[e] = walk.order[found.places[e]];
    ++sender_offsets[senders[e]];
  }
  std::partial_sum(sender_offsets, sender_offsets + n + 1, sender_offsets);
  for (int32_t e = count; e-- > 0;) {
    const int32_t place = --sender_offsets[senders[e]];
    sender_others[place] = receivers[e];
    sender_order[place] = e;
  }
}

}  // namespace
}  // namespace jsparse

#pragma GCC visibility push(default)
extern "C" {

// Counts the nodes and edges, and writes them if they fit. False if memory runs out, which spoils
// the table.
bool jsparse_sample_neighbours(jsparse::Walk* walk) try {
  jsparse::Found found;
  found.nodes.assign(walk->seeds, walk->seeds + walk->n_seeds);
  for (int32_t at = 0; at < walk->n_seeds; ++at) walk->table[walk->seeds[at]] = at;
  for (int64_t hop = 0; hop < walk->hops; ++hop) jsparse::Hop(*walk, walk->fanouts[hop], found);
  for (const int32_t node : found.nodes) walk->table[node] = -1;
  walk->found_nodes = found.nodes.size();
  walk->found_edges = found.places.size();
  if (walk->found_nodes <= walk->num_nodes && walk->found_edges <= walk->capacity) {
    jsparse::Write(*walk, found);
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // extern "C"
#pragma GCC visibility pop

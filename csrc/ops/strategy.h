// How a reduction through an index goes about it. Nothing here touches an element.
#pragma once

#include <string>

#include "ops/tensors.h"

namespace paddle_ops {

struct Problem {
  Reduce reduce;
  bool is_integer, is_half, is_complex, is_widest;  // the result's type
  bool is_plain;                                    // the members are an array, and not computed
  bool has_alpha;
  bool is_sorted;
  bool is_sparse;  // see Groups, and `out` has all the cells
  bool shares_ids;
  int64_t row;           // the elements that each id stands for
  int64_t length, size;  // of the index, and of the axis that it points into
  int64_t longest_sum;   // a bound on the additions that a term goes through, for a floating sum
};

// Which cells get an accumulator, and in which order the members come.
enum class Visit {
  kAsGiven,       // every cell; the members as they lie
  kSortedGroups,  // every cell; a group at a time
  kNamedCells,    // only those that an id names, so that the cost follows the index
  kLastMembers,   // none: each cell reads only the member that would overwrite the others
};

enum class Accumulator {
  kOutput,  // the result's own elements
  kNarrow,  // float32, or else the result's type, but apart from the result
  kWide,    // the widest type of its kind
  kTally,   // a wide sum beside its count, where counting would be a second pass as long
};

struct Strategy {
  Visit visit;
  Accumulator accumulator;

  std::string name() const {
    constexpr const char* kVisits[] = {"as given", "sorted groups", "named cells", "last members"};
    constexpr const char* kAccumulators[] = {"output", "narrow", "wide", "tally"};
    return std::string(kVisits[int(visit)]) + ", " + kAccumulators[int(accumulator)];
  }
};

inline Accumulator choose_accumulator(const Problem& p) {
  constexpr int64_t kMembersToTally = 4;  // for each cell; with fewer, wide cells cost too much
  using enum Accumulator;
  if (p.reduce == Reduce::kMean) {
    if (p.is_sorted) return p.is_integer ? kWide : kNarrow;
    if (p.shares_ids && !p.is_integer && p.longest_sum <= kShortSum) return kNarrow;
    const bool tallies = p.is_plain && !p.is_integer && !p.is_complex && !p.shares_ids;
    return tallies && p.length >= kMembersToTally * p.size ? kTally : kWide;
  }
  if (p.reduce == Reduce::kMul) return p.is_half ? kNarrow : kOutput;  // until it leaves the range
  if (p.reduce != Reduce::kAdd || p.is_integer) return kOutput;
  if (p.has_alpha) return kWide;
  if (p.is_widest) return kOutput;
  if (p.is_sorted) return p.is_half ? kNarrow : kOutput;  // which widens long groups itself
  if (p.longest_sum > kShortSum) return kWide;
  // A single addition rounds once in any type.
  return p.is_half && (p.longest_sum > 1 || !p.is_plain) ? kNarrow : kOutput;
}

inline Strategy choose_strategy(const Problem& p) {
  // With so many members for each cell, the rows that would be overwritten outweigh a second pass.
  const int64_t members_to_skip = std::max<int64_t>(32 / p.row, 2);
  const Accumulator accumulator = choose_accumulator(p);
  if (p.reduce == Reduce::kAssign && p.shares_ids && p.length / members_to_skip >= p.size) {
    return {Visit::kLastMembers, accumulator};
  }
  if (p.is_sorted) return {Visit::kSortedGroups, accumulator};
  const bool only_named = p.is_sparse && accumulator != Accumulator::kOutput;
  return {only_named ? Visit::kNamedCells : Visit::kAsGiven, accumulator};
}

}  // namespace paddle_ops

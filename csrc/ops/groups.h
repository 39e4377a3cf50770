// An index sorts the members of one array into the cells of another. `Groups` owns all that a call
// knows of it: its shapes, its range, its order, and the sizes of its groups.
#pragma once

#include "ops/tensors.h"

namespace paddle_ops {

// `ids` has the rank of `array`, or lies along the axis if it is 1-D.
Index make_index(const Buffer& ids, int64_t axis, const Shape& array, bool signed_ids,
                 const char* name = "index");

// `source`, or a copy if most of its rows are about to be gathered, and each is spread over memory.
Buffer with_whole_rows(const Buffer& source, const Index& index);

// A contiguous copy of members whose cells lie along the last axis, if their own lines are spread
// over memory, as those of permuted points are.
std::optional<Buffer> as_lines(const Array& members, const Index& index);

// A bool for each member along the axis, as an array of this rank.
std::optional<Buffer> padding_of(const MaybeTensor& padding, int64_t dim, const Shape& members);
// Sets the members that are padding to 0.
void clear_padding(const Array& members, const std::optional<Buffer>& padding);

// Whether ids may count from the end, and whether some are padding, which names no cell.
enum class IdKind { kSigned, kUnsigned, kPadded };

inline IdKind unsigned_ids(const MaybeTensor& plan, const MaybeTensor& padding) {
  require(plan || !padding, "padding needs a plan");
  return padding ? IdKind::kPadded : IdKind::kUnsigned;
}

class Groups {
 public:
  // Off the axis, the ids and `others` broadcast against `array`; along it, `others` broadcast
  // against the ids.
  Groups(const Buffer& ids, int64_t axis, const Shape& array,
         std::initializer_list<Shape> others = {}, IdKind kind = IdKind::kSigned);

  // Takes the order from a plan, which is a result of the operator `sort_ids`.
  void adopt(const MaybeTensor& plan);
  // Sorts the ids if there is no order yet and that pays. `other` is an index through which the
  // members will be read, and `by_position` is the most elements of an array that is read without.
  void sort_if_it_pays(const Index* other = nullptr, int64_t by_position = 0);
  bool is_sorted() const { return sorted_.has_value(); }
  // Whether `sort_if_it_pays` would move members.
  bool wants_sort(bool gathers) const {
    return may_sort(gathers) && sorting_pays(index, row(), gathers);
  }

  // With members but no cells, the check of the ids has failed, if only on the device so far.
  bool is_empty() const { return numel(members) == 0 || index.size == 0; }
  // Whether a pass over all cells would cost far more than one over the members.
  bool is_sparse() const { return index.size / 4 > index.length(); }
  // Whether each id stands for several members, so that work on the ids alone is cheap.
  bool shares_ids() const { return numel(members) / 3 >= numel(index.ids.sizes); }

  // The shape of something known of each cell that depends on the ids alone.
  Shape id_cells() const { return resized(index.ids.sizes, index.dim, size_at(cells, index.dim)); }

  // How many members each cell has, as integers of this width.
  Buffer sizes(int64_t width) const;

  // Folds term(operands[1...]) into the cells in operands[0]. See `accumulate_groups` for
  // `if_empty`, which needs sorted groups.
  template <class C, class Term, class... Inputs>
  void fold(const Term& term, const Array& cells, const Array* if_empty,
            const Inputs&... inputs) const {
    if (!sorted_) return accumulate<C>(term, {through(cells, index), inputs...});
    accumulate_groups<C>(term, range(), {cells, inputs...},
                         if_empty ? reinterpret_cast<typename C::Acc*>(if_empty->data) : nullptr);
  }

  // `map` over the members. It may leave out the padding.
  template <class F>
  void map_members(const F& formula, Operands operands) const {
    sorted_ ? map_groups(formula, range(), operands) : map(formula, operands);
  }

  // Calls f(groups, cut) on slabs of sorted groups, or else once on the whole. cut(array) is the
  // slab's part of an array of cells. Members, and whatever is seen through the index, stay whole.
  using Work = std::function<void(const Groups&, const Slab&)>;
  void in_sorted_slabs(const Work& f) const;
  // The same off the axis, for groups that are not sorted. There `cut` serves for members too.
  void in_slabs(const Work& f) const;

  Index index;
  Shape members, cells;

 private:
  bool may_sort(bool gathers) const;
  // The elements side by side that each id stands for.
  int64_t row() const;
  GroupRange range() const { return {index, *sorted_, first_, size_at(cells, index.dim)}; }

  Tensor owner_;
  std::optional<Sorted> sorted_;
  std::optional<Tensor> plan_;
  int64_t first_ = 0;  // group of a slab
  bool is_slab_ = false;
};

}  // namespace paddle_ops

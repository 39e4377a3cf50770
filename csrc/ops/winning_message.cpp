// The max or min of messages with its ties, and sums over the edges whose messages won.
//
// Whether an edge won is worked out again wherever it is needed, so nothing is stored for it.
#include "ops/message.h"

namespace paddle_ops {
namespace {

// Terms that are 0 for an edge whose message `at(x, y)` does not tie with its group's best.

template <class T>
struct WinningCopy : OfWinner<T> {
  static constexpr bool kIsCommon = true;
};

template <class T>
struct WinningCount {
  static constexpr bool kIsCommon = true;
  ELEMENTWISE T operator()(T x, T best) const { return either(ties(x, best), T(1), T(0)); }
};

template <class T, class At>
struct IfWins {
  At at;
  ELEMENTWISE T operator()(T a, T x, T y, T best) const { return OfWinner<T>{}(a, at(x, y), best); }
};

template <class T, class At>
struct CountIfWins {
  At at;
  ELEMENTWISE T operator()(T x, T y, T best) const { return WinningCount<T>{}(at(x, y), best); }
};

template <class T, class Op, class At>
struct OpIfWins {
  ELEMENTWISE T operator()(T a, T b, T x, T y, T best) const {
    return OfWinner<T>{}(Op{}(a, b), At{}(x, y), best);
  }
};

// The gradient of the divisor, with no division after the sum.
template <class T>
struct DivisorSlope {
  bool selects;
  ELEMENTWISE T operator()(T grad, T x, T y, T best) const {
    const T message = x / y;
    return either(!selects | ties(message, best), -grad * (message / y), T{});
  }
};

// The result, in the arithmetic dtype, and how many messages tie with it (or 1).
std::tuple<Tensor, Tensor> extreme_message(const Tensor& x_, const MaybeTensor& x_index,
                                           const MaybeTensor& y_, const Tensor& out_index,
                                           int64_t axis, int64_t size, Text op_, Text reduce_,
                                           const MaybeTensor& plan, const MaybeTensor&,
                                           const MaybeTensor& padding) {
  const std::string op = take(op_), reduce = take(reduce_);
  const DeviceScope scope(x_);
  const ScalarType dtype = arithmetic_dtype(x_.scalar_type());
  const ScatterOptions extreme = scatter_options(reduce, false, dtype), count{Reduce::kAdd, false};
  require(reduce == "amax" || reduce == "amin", "the reduction is max or min");
  require(y_.has_value() == (op != "copy"), "y goes with every op but copy");
  require(!y_ || arithmetic_dtype(y_->scalar_type()) == dtype, "the operands' dtypes differ");
  Side x(x_, x_index, "x_index", axis, x_.dim());
  Side y = y_ ? Side(*y_, {}, "", axis, x_.dim()) : x;
  require(size >= 0, "a size is out of range");
  const Index index = make_index(input(out_index), axis, x.array.sizes, false);
  const Shape shape = resized(loop_shape({x, y, index.ids}), index.dim, size);
  const Edges edges(output(shape, dtype), {&x, &y}, out_index, axis, plan, padding);
  const Buffer counts = output(shape, dtype);
  dispatch_some(dtype, [&]<std::floating_point T>() {
    const Constant<T> one(1);
    if (edges.is_trivial()) return copy(counts, one);
    const Operand best = through(edges.out, edges.groups->index);
    const auto run = [&](const Members& messages, const Members& winners) {
      edges.groups->in_sorted_slabs([&](const Groups& slab, const Slab& cut) {
        scatter(dtype, cut(edges.out), Zero(sizeof(T)), slab, messages, extreme);
        scatter(dtype, cut(counts), one, slab, winners, count);
      });
    };
    const auto with = [&]<class At>(At at) {
      run(members_of<T>(at, x, y), members_of<T, Uses::kSums>(CountIfWins<T, At>{at}, x, y, best));
    };
    if (op == "copy")
      return run(members_of_array(dtype, x),
                 members_of<T, Uses::kSums>(WinningCount<T>{}, x, best));
    if (op == "add" || op == "sub") return with(Sum<T>{op == "sub"});
    if (op == "mul") return with(Product<T>{});
    require(op == "div", "the op is unknown");
    with(Quotient<T>{});
  });
  return {edges.out.tensor, counts.tensor};
}

// `message` with add, over the edges whose at_x[src] at_op at_y ties with best[dst]. `ends` has a
// letter for a, b and the result: "s" if it is seen through src, "d" through dst, and "e" for
// neither. Without `best`, which only divisor_slope allows, every edge counts.
Tensor winning_message(const Tensor& a_, const MaybeTensor& b_, const MaybeTensor& src,
                       const Tensor& dst, int64_t axis, const Ints& shape, Text op_, Text ends_,
                       ScalarType dtype, const MaybeTensor& src_plan, const MaybeTensor& dst_plan,
                       const MaybeTensor& padding, const Tensor& at_x, const MaybeTensor& at_y,
                       const MaybeTensor& best_, Text at_op_) {
  const std::string op = take(op_), ends = take(ends_), at_op = take(at_op_);
  const DeviceScope scope(a_);
  const bool is_slope = op == "divisor_slope";
  require(b_.has_value() == (op != "copy" && !is_slope) && at_y.has_value() == (at_op != "copy"),
          "y goes with every op but copy");
  require(best_ || is_slope, "best is missing");
  require(ends.size() == 3 && ends.find_first_not_of("sde") == ends.npos, "the ends are unknown");
  for (const MaybeTensor& t : {MaybeTensor(a_), b_, MaybeTensor(at_x), at_y, best_}) {
    require(!t || arithmetic_dtype(t->scalar_type()) == arithmetic_dtype(dtype),
            "the operands' dtypes differ");
  }
  const auto of_end = [](char end, const MaybeTensor& s, const MaybeTensor& d) {
    return end == 's' ? s : end == 'd' ? d : std::nullopt;
  };
  const auto side = [&](const MaybeTensor& t, char end, const Side* otherwise = nullptr) {
    return t ? Side(*t, of_end(end, src, dst), "index", axis, shape.size()) : *otherwise;
  };
  const Side a = side(a_, ends[0]), x = side(at_x, 's');
  const Side b = side(b_, ends[1], &a), y = side(at_y, 'e', &x), best = side(best_, 'd', &a);
  const Edges edges(output(shape, dtype), {&a, &b, &x, &y, &best}, of_end(ends[2], src, dst), axis,
                    of_end(ends[2], src_plan, dst_plan), padding);
  dispatch_some(arithmetic_dtype(dtype), [&]<std::floating_point T>() {
    const auto run = [&](const auto& term, const auto&... inputs) {
      edges.run<T, Uses::kSums, true>({Reduce::kAdd}, term, inputs...);
    };
    if (edges.is_trivial()) return;
    if (op == "copy" && at_op == "copy") return run(WinningCopy<T>{}, a, x, best);
    if (op == "copy" && (at_op == "add" || at_op == "sub")) {
      return run(IfWins<T, Sum<T>>{{at_op == "sub"}}, a, x, y, best);
    }
    if (op == "mul" && at_op == "mul")
      return run(OpIfWins<T, Product<T>, Product<T>>{}, a, b, x, y, best);
    require(at_op == "div", "the op does not go with that of the messages");
    if (op == "mul") return run(OpIfWins<T, Product<T>, Quotient<T>>{}, a, b, x, y, best);
    if (op == "div") return run(OpIfWins<T, Quotient<T>, Quotient<T>>{}, a, b, x, y, best);
    require(is_slope, "the op is unknown");
    run(DivisorSlope<T>{best_.has_value()}, a, x, y, best);
  });
  return edges.out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("extreme_message", TORCH_BOX(&extreme_message));
  m.impl("winning_message", TORCH_BOX(&winning_message));
}

}  // namespace paddle_ops

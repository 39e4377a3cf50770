// The operators. Saved programs hold these schemas, so one may only gain trailing arguments with
// defaults. They are in the CPU library because every program loads that, with or without Python.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <string>

namespace paddle_ops {
namespace {

// torch's own view, since only that can be edited in place under autograd.
void diagonal(StableIValue* stack, uint64_t, uint64_t) {
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::diagonal", "", stack, TORCH_ABI_VERSION));
}

}  // namespace

STABLE_TORCH_LIBRARY(paddle_ops, m) {
  using std::string;
  const auto define = [&](const string& name, const string& arguments, string results = "Tensor") {
    m.def((name + "(" + arguments + ") -> " + results).c_str());
  };
  // With a twin that writes the result to a tensor of the caller's.
  const auto define_with_into = [&](const string& name, const string& arguments) {
    define(name, arguments);
    define(name + "_into", "Tensor(a!) out, " + arguments, "()");
  };
  const string two = "(Tensor, Tensor)";

  // A plan holds an index's members in the order of their groups; see ops/groups.cpp. It saves a
  // sort, here or in a derivative. A member that `padding` flags is in no group.
  define("sort_ids",
         "Tensor ids, SymInt size, Tensor? others, Tensor? padding, ScalarType dtype, bool "
         "signed_ids=False");
  const string plan = ", Tensor? plan=None", padding = ", Tensor? padding=None";

  define_with_into("gather", "Tensor x, Tensor index, int axis" + plan);
  define("gather_vjp", "Tensor grad, Tensor index, int axis, SymInt[] shape" + plan);
  define("ravel", "Tensor points, SymInt[] sizes");

  // `signed_ids` lets ids count from the end, and `floor` rounds an integer mean down.
  define_with_into("scatter",
                   "Tensor x, Tensor index, Tensor values, int axis, str reduce, "
                   "bool include_self=True, float alpha=1.0, bool signed_ids=True, "
                   "bool floor=True, Tensor? scale=None" +
                       plan);
  const string at_scatter =
      "Tensor index, Tensor? x, Tensor? values, Tensor? result, int axis, str reduce, "
      "bool include_self, float alpha";
  define("scatter_jvp", "Tensor dx, Tensor dvalues, " + at_scatter + ", Tensor? scale=None" + plan);
  define(
      "scatter_vjp",
      "Tensor grad, " + at_scatter + ", bool need_x, bool need_values, Tensor? scale=None" + plan,
      two);
  const string factors =
      "Tensor x, Tensor values, Tensor? dx, Tensor? dvalues, Tensor index, int axis";
  define("scatter_product_jvp", factors);
  define("scatter_product_vjp", "Tensor grad, " + factors, two);

  define("reduce", "Tensor x, int[] axes, str reduce, bool keepdim=False, ScalarType? dtype=None");
  define("spread", "Tensor grad, SymInt[] shape, int[] axes, bool keepdim, bool mean");
  const string at_extremum = "Tensor x, Tensor result, int[] axes, bool keepdim";
  define("extremum_jvp", "Tensor dx, " + at_extremum);
  define("extremum_vjp", "Tensor grad, " + at_extremum);

  const string at_maximum = "Tensor x, Tensor y, bool largest";
  define_with_into("maximum", at_maximum);
  define("maximum_jvp", "Tensor dx, Tensor dy, " + at_maximum);
  define("maximum_vjp", "Tensor grad, " + at_maximum + ", bool need_x, bool need_y", two);
  define("checked_cast", "Tensor x, ScalarType dtype");

  const string place = "int offset=0, int axis1=0, int axis2=1";
  define("diagonal", "Tensor(a) x, " + place, "Tensor(a)");
  define("diagonal_scatter", "Tensor x, Tensor y, " + place);

  // `plan` is that of `out_index`.
  define("message",
         "Tensor x, Tensor? x_index, Tensor? y, Tensor? y_index, Tensor? out_index, int axis, "
         "SymInt[] shape, str op, str reduce, ScalarType? dtype=None, Tensor? plan=None, "
         "Tensor? x_plan=None, Tensor? y_plan=None, Tensor? padding=None");
  define("extreme_message",
         "Tensor x, Tensor? x_index, Tensor? y, Tensor out_index, int axis, SymInt size, str op, "
         "str reduce, Tensor? plan, Tensor? x_plan, Tensor? padding",
         two);
  define(
      "winning_message",
      "Tensor x, Tensor? y, Tensor? src, Tensor dst, int axis, SymInt[] shape, str op, str ends, "
      "ScalarType dtype, Tensor? src_plan, Tensor? dst_plan, Tensor? padding, Tensor at_x, "
      "Tensor? at_y, Tensor? best, str at_op");
  const string groups = "Tensor x, Tensor index, int axis, SymInt size";
  define("segment_winner", groups + ", str reduce" + plan + padding);
  define("segment_softmax", groups + plan + padding);
  define("segment_logsumexp", groups + plan + padding);
  define("softmax_gradient", "Tensor grad, " + groups + ", Tensor? plan, Tensor? padding, str at");

  // Only saved programs call these.
  define("winners", "Tensor x, Tensor x_index, Tensor result, Tensor index, int axis", two);
  define("first_winner", "Tensor x, Tensor result, Tensor index, int axis");

  // Questions about a call, which no graph holds.
  define("_would_sort", "Tensor ids, int size, int row, bool gathers", "bool");
  define("_strategy", "Tensor x, Tensor index, Tensor values, int axis, str reduce", "str");
}

STABLE_TORCH_LIBRARY_IMPL(paddle_ops, CompositeImplicitAutograd, m) {
  m.impl("diagonal", &diagonal);
}

}  // namespace paddle_ops

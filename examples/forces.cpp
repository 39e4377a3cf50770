// Prints the energy and forces of a copper cluster, from the force field's package, without Python.
// docs/integration.md has the commands that build and run it.
#include <ATen/ATen.h>
#include <dlfcn.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <cstdio>
#include <iostream>
#include <iterator>
#include <vector>

constexpr double kCutoff = 4.0;  // Å, as in force_field.py

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: forces LIBRARY PACKAGE < positions, as x y z in Å\n");
    return 2;
  }
  // Loading the library registers the operators that the package calls.
  if (!dlopen(argv[1], RTLD_NOW)) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  torch::inductor::AOTIModelPackageLoader model(argv[2]);

  const std::vector<float> numbers(std::istream_iterator<float>(std::cin), {});
  const at::Tensor positions = at::tensor(numbers).view({-1, 3});
  const at::Tensor pairs =
      (at::cdist(positions, positions) < kCutoff).fill_diagonal_(false).nonzero();
  const auto results =
      model.run({positions, pairs.select(1, 1).contiguous(), pairs.select(1, 0).contiguous()});

  std::printf("%.6f\n", results[0].item<float>());
  const auto forces = results[1].accessor<float, 2>();
  for (int64_t atom = 0; atom < forces.size(0); ++atom) {
    std::printf("%.6f %.6f %.6f\n", forces[atom][0], forces[atom][1], forces[atom][2]);
  }
}

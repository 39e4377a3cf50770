"""The examples run and learn, and layers on our functions agree with PyTorch Geometric's."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from cases import assert_close

from paddle_ops import geometric

EXAMPLES = Path(__file__).parent.parent / "examples"
PRECISIONS = pytest.mark.parametrize("flags", [[], ["--bfloat16"]], ids=["float32", "bfloat16"])


def run(script, *args):
    return subprocess.check_output([sys.executable, EXAMPLES / script, *args], text=True)


def test_gradcheck_example():
    assert run("gradcheck.py").count("True") == 2


@PRECISIONS
def test_force_field_learns(flags, tmp_path):
    output = run("force_field.py", "--epochs=10", "--plot", tmp_path / "plot.png", *flags)
    before, after = map(float, re.findall(r"training: ([\d.]+)", output))
    assert after < before / 5
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_forces_without_python(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import force_field

    program, package, root = tmp_path / "forces", tmp_path / "model.pt2", torch.__path__[0]
    libraries = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-ltorch_cpu", "-lc10"]
    if sys.platform == "linux":  # so that the model's own library finds libtorch too
        libraries.append("-Wl,--disable-new-dtags")
    build = ["c++", "-std=c++20", f"-I{root}/include", EXAMPLES / "forces.cpp", *libraries]
    subprocess.run([*build, "-o", program], check=True)
    model, clusters = (
        force_field.Potential(),
        force_field.rattled_clusters(3, np.random.default_rng(0)),
    )
    force_field.save_package(model, force_field.make_batch(clusters[:2]), package)

    report = subprocess.check_output([sys.executable, "-m", "paddle_ops"], text=True)
    library = re.search(r"CPU library: (.*)", report)[1]
    batch = force_field.make_batch(clusters[2:])
    positions = " ".join(map(str, batch.positions.flatten().tolist()))
    output = subprocess.check_output([program, library, package], input=positions, text=True)
    expected = torch.cat([t.detach().flatten() for t in force_field.predict(model, batch)])
    assert_close(torch.tensor([*map(float, output.split())]), expected, rtol=1e-4, atol=1e-4)


@PRECISIONS
def test_graph_network_learns(flags):
    pytest.importorskip("torch_geometric")
    output = run("graph_network.py", "--steps=40", *flags)
    builtin, ours = map(float, re.findall(r"accuracy ([\d.]+)", output))
    before, after = map(int, re.findall(r"peak (\d+)", output))
    assert after < before / 2
    assert ours > 85
    assert abs(ours - builtin) < 3


def convolve(x, src, dst, weight, bias):
    """A graph convolution with symmetric normalisation."""
    degrees = geometric.segment_sum(x.new_ones(len(dst)), dst, out_size=len(x)).rsqrt()
    norm = geometric.send_uv(degrees, degrees, src, dst, "mul")
    return geometric.send_ue_recv(x @ weight.T, norm, src, dst, "mul") + bias


def attend(x, src, dst, layer):
    x = layer.lin(x).unflatten(1, (layer.heads, -1))
    scores = geometric.send_uv((x * layer.att_src).sum(2), (x * layer.att_dst).sum(2), src, dst)
    weights = geometric.segment_softmax(torch.nn.functional.leaky_relu(scores, 0.2), dst)
    return geometric.send_ue_recv(x, weights.unsqueeze(2), src, dst, "mul").flatten(1)


@pytest.mark.parametrize("layer", ["mean", "max", "gcn", "gat"])
def test_layers_match_pytorch_geometric(layer):
    layers = pytest.importorskip("torch_geometric.nn")
    x = torch.randn(30, 6, dtype=torch.float64, requires_grad=True)
    edges = ((torch.rand(30, 30) < 0.15) | torch.eye(30, dtype=torch.bool)).nonzero().T
    if layer == "gcn":
        theirs = layers.GCNConv(6, 8).double()
        result = convolve(x, *edges, theirs.lin.weight, theirs.bias)
    elif layer == "gat":
        theirs = layers.GATConv(6, 4, heads=2, bias=False).double()
        result = attend(x, *edges, theirs)
    else:
        theirs = layers.SAGEConv(6, 8, aggr=layer).double()
        result = theirs.lin_l(geometric.send_u_recv(x, *edges, layer)) + theirs.lin_r(x)

    expected, leaves = theirs(x, edges), [x, *theirs.parameters()]
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), leaves) for y in (result, expected)))

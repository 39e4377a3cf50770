"""Every convolution, aggregation and pooling layer of PyTorch Geometric, on our back end."""

from types import SimpleNamespace

import pytest
import torch
from compiling import assert_as_eager, fused, fusing
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

pyg = pytest.importorskip("torch_geometric.nn")
Data = pytest.importorskip("torch_geometric.data").Data

C = 4  # channels
METADATA = ["a"], [("a", "to", "a")]
DEGREES = torch.tensor([0, 2, 5, 3, 1])


def mlp(inputs=C, outputs=C):
    return nn.Sequential(nn.Linear(inputs, 6), nn.Tanh(), nn.Linear(6, outputs))


def example(nodes, edges):
    def data(*shape):
        return torch.randn(shape, requires_grad=True)

    x, edge_index = data(nodes, C), torch.randint(nodes, (2, edges))
    # Dynamo takes a number of self-loops that it meets twice for a constant.
    edge_index[1] = (edge_index[0] + torch.randint(1, nodes, [edges])) % nodes
    edge_index[1, : nodes // 3] = edge_index[0, : nodes // 3]
    g = SimpleNamespace(x=x, edges=edge_index, x0=data(nodes, C), attr=data(edges, C), none=None)
    g.pos, g.normal, g.layers = data(nodes, 3), data(nodes, 3), data(nodes, 2, C)
    g.weights = torch.rand(edges, requires_grad=True)
    g.types, g.node_types = torch.randint(2, [edges]), torch.randint(2, [nodes])
    g.batch, g.cluster = torch.arange(nodes) * 3 // nodes, torch.arange(nodes) // 2
    g.xs, g.edge_dict = {"a": x}, {METADATA[1][0]: edge_index}
    g.colours, g.mesh = torch.randint(3, [nodes]), torch.randint(nodes, (2, 4 * nodes))
    g.mesh[1] = torch.arange(4 * nodes) // 4
    return g


LAYERS = {}


def rows(names, *args, inputs="x edges", **kwargs):
    """Arguments that are functions make modules, anew for each test."""
    for name in names.split():
        LAYERS[name] = args, kwargs, inputs.split()


rows("SimpleConv AGNNConv LGConv WLConvContinuous")
rows("GCNConv GraphConv TAGConv ARMAConv SGConv LEConv MixHopConv", C, C, inputs="x edges weights")
rows("SAGEConv ResGatedGraphConv MFConv ClusterGCNConv FiLMConv GeneralConv", C, C)
rows("GATConv GATv2Conv TransformerConv", C, 3, heads=2, edge_dim=C, inputs="x edges attr")
rows("FeaStConv SuperGATConv", C, 3, heads=2)
rows("HypergraphConv", C, C)
rows("GENConv", C, C, inputs="x edges attr")
rows("EGConv", C, 8, ["symnorm", "max", "std"])
rows("ChebConv", C, C, 2)
rows("GatedGraphConv", C, 2)
rows("GINConv", mlp)
rows("GINEConv", mlp, inputs="x edges attr")
rows("SSGConv", C, C, 0.1)
rows("APPNP", 3, 0.1)
rows("RGCNConv FastRGCNConv RGATConv", C, C, 2, inputs="x edges types")
rows("SignedConv", C, C, True, inputs="x edges edges")
rows("DNAConv", C, inputs="layers edges")
rows("PointNetConv", lambda: mlp(C + 3), inputs="x pos edges")
rows("PPFConv", lambda: mlp(C + 4), inputs="x pos normal edges")
rows("PointTransformerConv", C, C, inputs="x pos edges")
rows("PointGNNConv", lambda: mlp(C, 3), lambda: mlp(C + 3), mlp, inputs="x pos edges")
rows("GMMConv", C, C, C, 2, inputs="x edges attr")
rows("NNConv", C, C, lambda: mlp(C, C * C), inputs="x edges attr")
rows("CGConv", C, C, inputs="x edges attr")
rows("EdgeConv", lambda: mlp(2 * C))
rows("PNAConv", C, C, ["mean", "min", "max", "std"], ["identity", "amplification"], DEGREES)
rows("GCN2Conv", C, 0.1, inputs="x x0 edges")
rows("FAConv", C, inputs="x x0 edges")
rows("WLConv", inputs="colours edges")
rows("PDNConv", C, C, C, C, inputs="x edges attr")
rows("HGTConv HANConv", C, C, METADATA, inputs="xs edge_dict")
rows("HeteroConv", lambda: {METADATA[1][0]: pyg.SAGEConv(C, C)}, inputs="xs edge_dict")
rows("HEATConv", C, C, 2, 2, 2, C, 2, inputs="x edges node_types types attr")
rows("GPSConv", C, lambda: pyg.SAGEConv(C, C))
rows("DirGNNConv", lambda: pyg.SAGEConv(C, C))
rows("AntiSymmetricConv", C)
rows("MeshCNNConv", C, C, inputs="x mesh")

PLAIN = "Sum Mean Max Min Mul Var Std Softmax PowerMean Median DeepSets VariancePreserving"
rows(" ".join(f"{name}Aggregation" for name in PLAIN.split()), inputs="x batch")
rows("MultiAggregation", ["sum", "mean", "max", "std"], inputs="x batch")
rows("QuantileAggregation", 0.3, inputs="x batch")
rows("LSTMAggregation GRUAggregation", C, C, inputs="x batch")
rows("LCMAggregation", C, C, inputs="x cluster")
rows("Set2Set GraphMultisetTransformer", C, 2, inputs="x batch")
rows("DegreeScalerAggregation", "mean", "amplification", DEGREES, inputs="x batch")
rows("SortAggregation", 2, inputs="x batch")
rows("AttentionalAggregation", lambda: mlp(C, 1), inputs="x batch")
rows("EquilibriumAggregation", C, C, [4], grad_iter=1, inputs="x batch")
rows("MLPAggregation", C, C, 12, num_layers=1, inputs="x batch")
rows("SetTransformerAggregation", C, inputs="x batch")
rows("PatchTransformerAggregation", C, C, 2, C, inputs="x batch")

rows("TopKPooling SAGPooling ASAPooling", C, inputs="x edges none batch")
rows("EdgePooling ClusterPooling", C, inputs="x edges batch")
rows("MemPooling", C, C, 2, 2, inputs="x batch")
rows("global_add_pool global_mean_pool global_max_pool", inputs="x batch")
rows("max_pool_x avg_pool_x", inputs="cluster x batch")
rows("max_pool avg_pool", inputs="cluster x edges")
rows("max_pool_neighbor_x avg_pool_neighbor_x", inputs="x edges")

NEED_EXTENSIONS = """CuGraphSAGEConv CuGraphGATConv CuGraphRGCNConv FusedGATConv GravNetConv
SplineConv DynamicEdgeConv XConv PANConv PANPooling KNNIndex L2KNNIndex MIPSKNNIndex
ApproxL2KNNIndex ApproxMIPSKNNIndex graclus voxel_grid fps knn knn_graph approx_knn
approx_knn_graph radius radius_graph nearest"""
# These have no floating gather or scatter of whole rows.
UNFUSED = """WLConv LSTMAggregation GRUAggregation SortAggregation MLPAggregation LCMAggregation
GraphMultisetTransformer SetTransformerAggregation PatchTransformerAggregation MemPooling"""
# With any back end, Dynamo compiles these anew for further sizes.
UNSTABLE = """SuperGATConv WLConv MedianAggregation QuantileAggregation max_pool
avg_pool ASAPooling ClusterPooling MemPooling"""


@pytest.fixture(autouse=True)
def _twice_differentiable_in_float64():
    torch.set_default_dtype(torch.float64)
    with sdpa_kernel(SDPBackend.MATH):
        yield
    torch.set_default_dtype(torch.float32)


def make(name):
    args, kwargs, inputs = LAYERS[name]
    layer = getattr(pyg, name)
    if isinstance(layer, type):
        return layer(*(a() if callable(a) else a for a in args), **kwargs)
    if inputs[-1] == "edges":
        return lambda *t: layer(*t[:-2], Data(*t[-2:])).x
    return layer


def test_the_table_is_complete():
    names = {*pyg.conv.__all__, *pyg.aggr.__all__, *pyg.pool.__all__}
    assert names - {"MessagePassing", "Aggregation"} == {*LAYERS, *NEED_EXTENSIONS.split()}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    layer = make(name)
    parameters = list(layer.parameters()) if isinstance(layer, nn.Module) else []
    orders = 1 if name == "MemPooling" else 2  # torch's cdist has one derivative
    sizes = {(14, 61): "default", (23, 97): "default"}
    if name not in UNSTABLE.split():
        sizes |= {(26, 103): "default", (29, 113): "fail_on_recompile"}
    with fusing() as log:
        compiled = torch.compile(layer, backend="paddle_ops")
        for size, stance in sizes.items():
            g = example(*size)
            args = [getattr(g, each) for each in LAYERS[name][2]]
            with torch.compiler.set_stance(stance):
                assert_as_eager(compiled, layer, args, parameters, orders)
    assert bool(fused(log)) == (name not in UNFUSED.split()), log

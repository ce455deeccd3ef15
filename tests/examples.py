"""Random distributions of every kind, each with its table of probabilities from the oracle."""

import numpy as np
import torch
from hypothesis import strategies

from mlchain.distributions import Chain, Factorized, HiddenLayer, Mixture, Powerset
from mlchain.distributions.bernoulli_mixture import BernoulliMixture
from mlchain.distributions.markov import MarkovChain
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.queried_chain import QueriedChain
from mlchain.distributions.rarely_empty import RarelyEmpty
from tests import oracle

seeds = strategies.integers(0, 2**32 - 1)
label_counts = strategies.integers(1, 6)


def factorized(rng, rows, count, tensor, scale):
    logits = rng.normal(size=(rows, count)) * scale
    return Factorized(tensor(logits)), oracle.chain_table(logits, np.zeros((count, count)))


def chain(rng, rows, count, tensor, scale):
    logits, weights = (rng.normal(size=(n, count)) * scale for n in (rows, count))
    return Chain(tensor(logits), tensor(weights)), oracle.chain_table(logits, weights)


def ordered_hidden_chain(rng, rows, count, tensor, scale):
    logits, weights = (rng.normal(size=(n, count)) * scale for n in (rows, count))
    hidden = [rng.normal(size=shape) for shape in [(rows, 3), (count, 3), (3, count)]]
    order = rng.permutation(count)
    layer = HiddenLayer(*map(tensor, hidden))
    dist = Chain(tensor(logits), tensor(weights), tensor(order).long(), layer)
    return dist, oracle.chain_table(logits, weights, order, hidden)


def markov_chain(rng, rows, count, tensor, scale):
    logits, weights = (rng.normal(size=(n, count)) * scale for n in (rows, count))
    order, memory = rng.permutation(count), int(rng.integers(1, 4))
    dist = MarkovChain(tensor(logits), tensor(weights), tensor(order).long(), memory)
    return dist, oracle.chain_table(logits, np.tril(weights, memory), order)


def powerset(rng, rows, count, tensor, scale):
    chosen = rng.permutation(2**count)[: rng.integers(1, min(2**count, 200) + 1)]
    logits = rng.normal(size=(rows, len(chosen))) * scale
    table = np.zeros((rows, 2**count))
    table[:, chosen] = oracle.softmax(logits)
    return Powerset(tensor(logits), tensor(oracle.label_sets(count)[chosen])), table


def mixture(rng, rows, count, tensor, scale):
    parts = [make(rng, rows, count, tensor, scale) for make in (factorized, chain, powerset)]
    logits = rng.normal(size=(rows, len(parts)))
    table = np.einsum("bm,mbs->bs", oracle.softmax(logits), [table for _, table in parts])
    return Mixture([dist for dist, _ in parts], tensor(logits)), table


def bernoulli_mixture(rng, rows, count, tensor, scale):
    parts = [factorized(rng, rows, count, tensor, scale) for _ in range(3)]
    gates = rng.normal(size=(rows, len(parts))) * scale
    table = np.einsum("bm,mbs->bs", oracle.softmax(gates), [table for _, table in parts])
    logits = torch.stack([dist.logits for dist, _ in parts], 1)
    return BernoulliMixture(logits, tensor(gates)), table


def queried_chain(rng, rows, count, tensor, scale):
    logits, weights = (rng.normal(size=(n, count)) * scale for n in (rows, count))
    order, unary, links = rng.permutation(count), tensor(logits), tensor(weights)

    def conditional(some, prefixes):
        place = prefixes.shape[1]
        return unary[some, place] + (prefixes * links[:place, place]).sum(1)

    dist = QueriedChain(unary[:, 0], conditional, tensor(order).long())
    return dist, oracle.chain_table(logits, weights, order)


def conditioned_chain(rng, rows, count, tensor, scale):
    dist, table = chain(rng, rows, count, tensor, scale)
    known = np.where(
        rng.random((rows, count)) < 0.3, oracle.sets_of(table)[table.argmax(1)], np.nan
    )
    table = table * oracle.matches(table, known)
    return dist.condition(tensor(known)), table / table.sum(1, keepdims=True)


def pairwise(rng, rows, count, tensor, scale, edges=1):
    unary, weights = (rng.normal(size=(n, count)) * scale for n in (rows, count))
    weights, sets = np.triu(weights * edges, 1), oracle.label_sets(count)
    table = oracle.softmax(unary @ sets.T + ((sets @ weights) * sets).sum(1))
    return Pairwise(tensor(unary), tensor(weights)), table


def pairwise_forest(rng, rows, count, tensor, scale):
    edges, order = np.zeros((count, count)), rng.permutation(count)
    for place in range(1, count):
        edges[order[rng.integers(place)], order[place]] = rng.random() < 0.85
    return pairwise(rng, rows, count, tensor, scale, edges + edges.T)


def rarely_empty(rng, rows, count, tensor, scale):
    dist, table = chain(rng, rows, count, tensor, scale)
    table[:, 0] *= 0.05
    return RarelyEmpty(dist, 0.05), table / table.sum(1, keepdims=True)


KINDS = [
    pairwise,
    pairwise_forest,
    factorized,
    chain,
    ordered_hidden_chain,
    markov_chain,
    powerset,
    mixture,
    bernoulli_mixture,
    queried_chain,
    conditioned_chain,
    rarely_empty,
]


def example(kind, seed, count, rows=5, scale=1.5, dtype=torch.float64, device="cpu"):
    def tensor(array):
        return torch.tensor(array, dtype=dtype, device=device)

    return kind(np.random.default_rng(seed), rows, count, tensor, scale)


def chain_of(probabilities, count):
    """A chain with one hidden unit a prefix, which can hold any table `{"010": p, ...}`."""
    table = np.full(2**count, 1e-12)
    for bits, probability in probabilities.items():
        table[int(bits, 2)] = probability
    context, into, out = [], [], []
    for j in range(count):
        for prefix in oracle.label_sets(j).astype(int).tolist():
            odds = [oracle.prefix_probability(table, [*prefix, bit]) for bit in (0, 1)]
            context.append(1 - sum(prefix))
            into.append([2 * bit - 1 for bit in prefix] + [0] * (count - j))
            out.append(np.eye(count)[j] * np.log(odds[1] / odds[0]))
    layer = HiddenLayer(
        *(torch.tensor(np.array(a, float)) for a in ([context], np.transpose(into), out))
    )
    zeros = torch.zeros(count, count, dtype=torch.float64)
    return Chain(zeros[:1], zeros, hidden=layer)


def powerset_of(probabilities, count):
    sets = torch.tensor([[int(bit) for bit in bits] for bits in probabilities])
    return Powerset(torch.tensor([list(probabilities.values())], dtype=torch.float64).log(), sets)

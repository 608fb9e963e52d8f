"""One step of a stack on fixed strings, by which a GPU is checked."""

from collections.abc import Sequence

from torch import Tensor

from experiments.common.seeding import generator
from experiments.grammars import load_grammar
from experiments.grammars.sampling import draw_stimuli
from modeling.grammar._lesson import material_for
from modeling.grammar.learners._network import Network


def one_step(networks: Sequence[Network], activation: str, device: str) -> dict[str, Tensor]:
    grammar, found = load_grammar("B"), {}
    trials = draw_stimuli(grammar, 2 * Network.batch_size, generator(0, "parity"))
    setting = {"parameters": 31_000, "layers": 3, "activation": activation}
    for network in networks:
        shape, kind = network.shape(material_for(grammar), setting), network.stack
        initial = [kind.initial_weights(shape, generator(seed, "parity")) for seed in range(3)]
        stack = kind(shape, initial, network.learning_rates(len(initial)), device)
        batch = stack.encode([trial.string for trial in trials])
        before = stack.learn(batch, stack.tensor([trial.grammatical for trial in trials]))
        found[f"{network.name}'s output"] = before
        for layer, memory in enumerate(stack.optimizer.memory, start=1):
            found[f"the gradient in {network.name}'s layer {layer}"] = memory
        found[f"the change in {network.name}'s output"] = stack.logits(batch) - before
    return found

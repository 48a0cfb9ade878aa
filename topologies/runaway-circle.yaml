# A runaway: three agents pass one task round in a circle, each sure that it belongs to the next.
#
#   remuda run topologies/runaway-circle.yaml "Who pays for my missed train?"
#
# The hop limit is set too high to help, and the loop check is left at its default. Look for the notes
# that the agents get after five laps, and for the stop by `limits.repeats` after ten, which names the
# circle. It exits with 3, with about 1% of the budget spent. The model is simulated. The cycle is
# meant, and `check` warns of it.
version: 1
name: runaway-circle
entry: captain

agents:
  captain: {prompt: Questions from passengers are for the desk.}
  desk: {prompt: Questions about money are for the purser.}
  purser: {prompt: Questions about delays are for the captain.}

edges:
  - {from: captain, to: desk, kind: handoff}
  - {from: desk, to: purser, kind: handoff}
  - {from: purser, to: captain, kind: handoff}

budget: {tokens: 1M}
limits: {max_hops: 500}

# With no script, the simulated model takes an agent's first handoff.
models:
  default: {provider: sim, latency: 10ms, max_output_tokens: 128}
